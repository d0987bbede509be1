"""The gateway's routes."""

import hmac
import os
import time
import uuid
from collections.abc import Callable
from http import HTTPStatus
from pathlib import Path
from typing import Any

from flask import Flask, Response, jsonify, request
from werkzeug.exceptions import HTTPException, RequestEntityTooLarge

from .. import DEFAULT_OUTPUT_DIR, BadRequestError, History, Lingxi, LingxiError, Model, say
from .answer import Answer
from .chat_completions import ChatCompletion
from .client_request import read_body
from .errors import ApiError, failed_after_sending, failed_before_sending
from .ledger import Ledger
from .paid_run import Caller
from .relay import Relay
from .response_input import ResponseStore
from .responses import ModelResponse
from .run_reader import log

IDLE_SECONDS = 240
"""Less than the 300 s after which DSH gives up and asks again."""
MAX_BODY_BYTES = 16 * 2**20
MAX_STREAMS = 128

Folder = str | os.PathLike[str]


def create_app(
    api_key: str,
    lingxi: Lingxi | None = None,
    *,
    output_dir: Folder | Callable[[], Folder] | None = None,
    max_streams: int = MAX_STREAMS,
    client_tools: bool = True,
    max_credits: float | None = None,
    history: History | None = None,
) -> Flask:
    """A WSGI app. Run it in one process, because its record of sent prompts is in memory.

    `output_dir` may be a function. It is called for each request, and can read `flask.request`.
    Each run is recorded in `history`, if one is given and it is on. The other options are those of
    `lingxi serve`. Give it a thread for each stream. Only the server of `create_server` tells the
    app that a client has left; under another, an abandoned request without a stream counts as
    answered, so its retry is known only if its headers mark it as one.
    """
    if not api_key.strip():
        raise BadRequestError(say("The gateway needs an API key.", "网关需要 API 密钥。"))
    client = lingxi or Lingxi(idle_timeout=IDLE_SECONDS)
    relay, store = Relay(client, Ledger(max_streams, max_credits), history), ResponseStore()
    app = Flask(__name__, static_folder=None)
    app.config["MAX_CONTENT_LENGTH"] = MAX_BODY_BYTES
    app.before_request(lambda: _check_key(api_key.strip()))
    app.after_request(_add_headers)
    app.register_error_handler(Exception, _error_response)

    @app.get("/v1/models")
    def list_models() -> Response:
        return jsonify(object="list", data=[_model_object(model) for model in client.models()])

    @app.get("/v1/models/<path:key>")
    def get_model(key: str) -> Response:
        for model in client.models():
            if model.key == key:
                return jsonify(_model_object(model))
        message = say(f"Lingxi has no model {key!r}.", f"灵犀没有 {key!r} 这个模型。")
        raise ApiError(HTTPStatus.NOT_FOUND, "no_such_model", message)

    @app.post("/v1/chat/completions")
    def create_chat_completion() -> Response:
        return reply_to(ChatCompletion(_new_name(), read_body(request.get_data()), client_tools))

    @app.post("/v1/responses")
    def create_response() -> Response:
        fields = read_body(request.get_data())
        return reply_to(ModelResponse(_new_name(), fields, client_tools, store))

    def reply_to(exchange: ChatCompletion | ModelResponse) -> Response:
        chosen = output_dir() if callable(output_dir) else output_dir
        folder = Path(chosen) if chosen else Path(DEFAULT_OUTPUT_DIR, exchange.id)
        origin = request.remote_addr, request.path, str(chosen)
        caller = _caller(exchange.request.stream)
        pieces = relay.pieces(exchange.id, exchange.request, caller, origin, folder)
        next(pieces)  # Sends the prompt. An error up to here becomes the HTTP status.
        if not exchange.request.stream:
            [answer] = pieces
            assert isinstance(answer, Answer)
            return jsonify(exchange.as_object(answer))
        response = Response(exchange.as_events(pieces), mimetype="text/event-stream")
        response.headers.update({"Cache-Control": "no-cache", "X-Accel-Buffering": "no"})
        response.call_on_close(pieces.close)
        return response

    return app


def _new_name() -> str:
    """It also names the folder for the request's files, so it starts with the time."""
    return f"{time.strftime('%Y%m%d-%H%M%S')}-{uuid.uuid4().hex[:8]}"


def _caller(wants_stream: bool) -> Caller:
    return Caller(
        says_retry=request.headers.get("x-stainless-retry-count", "0") != "0",
        wants_stream=wants_stream,
        is_disconnected=request.environ.get("waitress.client_disconnected", lambda: False),
    )


def _model_object(model: Model) -> dict[str, Any]:
    return {"id": model.key, "object": "model", "created": 0, "owned_by": "lingxi"}


def _check_key(api_key: str) -> None:
    if request.method == "OPTIONS":
        return  # A browser never sends the key with its preflight, which spends nothing.
    given = request.headers.get("Authorization", "").partition(" ")[2].strip()
    if not hmac.compare_digest(given.encode(), api_key.encode()):
        message = say("Send the gateway's key as a Bearer token.", "请用 Bearer 方式提供网关密钥。")
        raise ApiError(HTTPStatus.UNAUTHORIZED, "invalid_api_key", message)


def _add_headers(response: Response) -> Response:
    headers = response.headers
    headers["x-should-retry"] = "false"
    # Any web page may call the gateway, because a browser never adds the key by itself.
    headers["Access-Control-Allow-Origin"] = "*"
    headers["Access-Control-Expose-Headers"] = "x-should-retry, Retry-After"
    if request.method == "OPTIONS":
        wanted = request.headers.get("Access-Control-Request-Headers")
        headers["Access-Control-Allow-Headers"] = wanted or "Authorization, Content-Type"
        headers["Access-Control-Allow-Methods"] = "GET, POST"
        headers["Access-Control-Allow-Private-Network"] = "true"
    return response


def _error_response(error: Exception) -> tuple[Response, int, dict[str, str]]:
    match error:
        case ApiError():
            reported = error
        case LingxiError():
            log.warning("refused: %s", error)
            reported = failed_before_sending(error)
        case RequestEntityTooLarge():
            limit = f"{MAX_BODY_BYTES:,}"
            message = say(f"The body is over {limit} bytes.", f"请求体超过 {limit} 字节。")
            reported = ApiError(error.code, "bad_request", message)
        case HTTPException():
            message = f"{error.name}: {request.method} {request.path}"
            reported = ApiError(error.code or HTTPStatus.BAD_REQUEST, "bad_request", message)
        case _:
            log.exception("unexpected failure")
            reported = failed_after_sending()
    return jsonify(error=reported.details), reported.status, reported.headers
