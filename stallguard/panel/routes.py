"""The panel's HTTP routes, and the checks that every request passes first."""

import html
import secrets
from collections.abc import Iterable
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import msgspec
from flask import Blueprint, Flask, Response, request, send_from_directory
from werkzeug.exceptions import BadRequest, Forbidden, HTTPException

from stallguard import config, hints, locales
from stallguard.panel import settings
from stallguard.panel.board import Board

STATIC = Path(__file__).with_name("static")
LOOPBACK = ("127.0.0.1", "localhost", "::1")
MAX_BODY = 1 << 20
# The Windows registry may give a script the type text/plain, which browsers refuse to run.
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
ERROR_PAGE = (
    '<!doctype html><meta charset="utf-8"><meta name="color-scheme" content="light dark">'
    "<title>stallguard</title><h1>stallguard</h1><p>{}</p>"
)

Json = dict[str, Any]


class _Rows(msgspec.Struct):
    overrides: list[tuple[str, Any]]
    mirrors: list[tuple[str, str]]


def create_app(board: Board, token: str, hosts: Iterable[str]) -> Flask:
    app = Flask(__name__, static_folder=None)
    app.config["MAX_CONTENT_LENGTH"] = MAX_BODY
    app.json.sort_keys = False  # type: ignore[attr-defined]
    app.register_blueprint(_routes(board), url_prefix=f"/{token}")
    allowed = {*LOOPBACK, *map(str.lower, hosts)}

    @app.before_request
    def admit() -> None:
        if not secrets.compare_digest(request.path.split("/")[1].encode(), token.encode()):
            raise Forbidden(locales.text("panel.no_token", _language()))
        if urlsplit(f"//{request.host}").hostname not in allowed:
            raise Forbidden(locales.text("panel.wrong_host", _language()))
        if request.origin and request.origin.partition("://")[2] != request.host:
            raise Forbidden(locales.text("panel.wrong_origin", _language()))

    @app.after_request
    def protect(response: Response) -> Response:
        response.headers.update(HEADERS)
        return response

    @app.errorhandler(HTTPException)
    def refuse(error: HTTPException) -> tuple[Json | str, int]:
        if "text/html" in request.accept_mimetypes.values():  # A person has opened an address.
            return ERROR_PAGE.format(html.escape(error.description or "")), error.code or 500
        return {"ok": False, "error": error.description}, error.code or 500

    @app.errorhandler(config.ConfigError)
    def explain(error: config.ConfigError) -> tuple[Json, int]:
        problem = error.problem
        return {"ok": False, "error": problem.text(_language()), "key": problem.key}, 400

    @app.errorhandler(settings.ConflictError)
    def ask(error: settings.ConflictError) -> tuple[Json, int]:
        theirs = [{"key": key, "value": value} for key, value in error.theirs.items()]
        return {"ok": False, "conflicts": theirs, "seen": error.seen}, 409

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
        return {"ok": True, **board.state(), **settings.summary(_language())}

    @routes.post("/ack")
    def acknowledge() -> Json:
        board.acknowledge(request.args.get("seen", type=int))
        return state()

    @routes.get("/config.json")
    def read_settings() -> Json:
        return {"ok": True, **settings.form(config.load(), _language())}

    @routes.post("/config.json")
    def save_settings() -> Json:
        return {"ok": True, **settings.form(settings.save_changes(_body()), _language())}

    @routes.post("/form")
    def save_form() -> Json:
        body = _body()
        try:
            draft = body["draft"]
            msgspec.convert(draft, _Rows)
            seen = msgspec.convert(body["seen"], Json)
        except (KeyError, msgspec.ValidationError):
            raise BadRequest("seen and draft are needed, as the page sends them") from None
        return {"ok": True, **settings.save_form(seen, draft, _language())}

    @routes.post("/preview")
    def preview() -> Json:
        match _body():
            case {"scene": str(scene), "lang": str(lang), "template": str(template)} if (
                scene in config.PLACEHOLDERS and lang in locales.LANGUAGES
            ):
                return {"ok": True, "text": hints.preview(scene, lang, template)}
        raise BadRequest("scene, lang and template are needed")

    return routes


def _language() -> str | None:
    """The page's language, or else the browser's."""
    return request.accept_languages.best_match(locales.LANGUAGES)


def _body() -> Json:
    try:
        body = request.get_json()
    except RecursionError:
        body = None
    if not isinstance(body, dict):
        raise BadRequest("the body must be a JSON object")
    return body
