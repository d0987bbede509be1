"""The panel's HTTP routes, and the checks that every request passes first."""

import secrets
from collections.abc import Iterable
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from flask import Blueprint, Flask, Response, request, send_from_directory
from werkzeug.exceptions import BadRequest, Forbidden, HTTPException

from stallguard import config, hints, locales
from stallguard.panel import settings
from stallguard.panel.board import Board

STATIC = Path(__file__).with_name("static")
LOOPBACK = ("127.0.0.1", "localhost", "::1")
MAX_BODY = 1 << 20
# Named here because Windows' registry may call a script text/plain, which browsers refuse to run.
MEDIA = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; frame-ancestors 'self'",
    "Referrer-Policy": "same-origin",  # The token is in the page's address.
    "X-Content-Type-Options": "nosniff",
}

Json = dict[str, Any]


def create_app(board: Board, token: str, hosts: Iterable[str]) -> Flask:
    app = Flask(__name__, static_folder=None)
    app.config["MAX_CONTENT_LENGTH"] = MAX_BODY
    app.json.sort_keys = False  # type: ignore[attr-defined]
    app.register_blueprint(_routes(board), url_prefix=f"/{token}")
    allowed = {*LOOPBACK, *map(str.lower, hosts)}

    @app.before_request
    def admit() -> None:
        if not secrets.compare_digest(request.path.split("/")[1].encode(), token.encode()):
            raise Forbidden(locales.text("panel.no_token"))
        if urlsplit(f"//{request.host}").hostname not in allowed:
            raise Forbidden(locales.text("panel.wrong_host"))
        if request.origin and request.origin.partition("://")[2] != request.host:
            raise Forbidden(locales.text("panel.wrong_origin"))

    @app.after_request
    def protect(response: Response) -> Response:
        response.headers.update(HEADERS)
        return response

    @app.errorhandler(HTTPException)
    def refuse(error: HTTPException) -> tuple[Json, int]:
        return {"ok": False, "error": error.description}, error.code or 500

    @app.errorhandler(config.ConfigError)
    def explain(error: config.ConfigError) -> tuple[Json, int]:
        return {"ok": False, "error": str(error)}, 400

    return app


def _routes(board: Board) -> Blueprint:
    routes = Blueprint("panel", __name__)

    @routes.get("/")
    @routes.get("/<any({}):name>".format(",".join(repr(file.name) for file in STATIC.iterdir())))
    def page(name: str = "index.html") -> Response:
        return send_from_directory(STATIC, name, mimetype=MEDIA.get(Path(name).suffix))

    @routes.get("/words.json")
    def words() -> Response:
        return send_from_directory(Path(locales.__file__).parent, "panel.json")

    @routes.get("/state.json")
    def state() -> Json:
        return {"ok": True, **board.state(), **settings.summary()}

    @routes.post("/ack")
    def acknowledge() -> Json:
        board.acknowledge(request.args.get("seen", type=int))
        return state()

    @routes.get("/config.json")
    def read_settings() -> Json:
        return {"ok": True, **settings.form(config.load())}

    @routes.post("/config.json")
    def save_settings() -> Json:
        return {"ok": True, **settings.form(settings.save(_body()))}

    @routes.post("/preview")
    def preview() -> Json:
        match _body():
            case {"scene": str(scene), "lang": str(lang), "template": str(template)} if (
                scene in config.PLACEHOLDERS and lang in locales.LANGUAGES
            ):
                return {"ok": True, "text": hints.preview(scene, lang, template)}
        raise BadRequest("scene, lang and template are needed")

    return routes


def _body() -> Json:
    try:
        body = request.get_json()
    except RecursionError:
        body = None
    if not isinstance(body, dict):
        raise BadRequest("the body must be a JSON object")
    return body
