"""The gateway's routes, and the server that `lingxi serve` runs them on."""

import hashlib
import hmac
import os
import time
import uuid
from pathlib import Path
from typing import Any

from flask import Flask, Response, jsonify, request
from waitress.server import create_server as create_waitress
from werkzeug.exceptions import HTTPException

from .. import DEFAULT_MODEL, DEFAULT_OUTPUT_DIR, BadRequestError, Lingxi, LingxiError, say
from .completion import Completion, log
from .ledger import Ledger, Ticket
from .parsing import parse_chat
from .refusals import Refusal, after_spending, before_spending

IDLE_SECONDS = 240  # Under the 300 s after which DSH gives up and asks again.
MAX_BODY_BYTES = 16 * 2**20
MAX_STREAMS = 128
OPENING_CHECK_SECONDS = 0.05
SPARE_THREADS = 8  # So that a full gateway can still refuse at once.


def create_app(
    api_key: str,
    lingxi: Lingxi | None = None,
    *,
    output_dir: str | os.PathLike[str] | None = None,
    max_streams: int = MAX_STREAMS,
) -> Flask:
    """A WSGI app. Run it in one process: what it knows of spent requests is in memory."""
    if not api_key.strip():
        raise BadRequestError(say("The gateway needs an API key.", "网关需要 API 密钥。"))
    client, ledger = lingxi or Lingxi(idle_timeout=IDLE_SECONDS), Ledger(max_streams)
    app = Flask(__name__, static_folder=None)
    app.config["MAX_CONTENT_LENGTH"] = MAX_BODY_BYTES

    @app.before_request
    def require_key() -> None:
        given = request.headers.get("Authorization", "").partition(" ")[2].strip()
        if not hmac.compare_digest(given.encode(), api_key.strip().encode()):
            message = say(
                "Send the gateway's key as a Bearer token.", "请用 Bearer 方式提供网关密钥。"
            )
            raise Refusal(401, "invalid_api_key", message)

    @app.get("/v1/models")
    def models() -> Response:
        entry = {"object": "model", "created": 0, "owned_by": "lingxi"}
        return jsonify(object="list", data=[{"id": m.key} | entry for m in client.models()])

    @app.post("/v1/chat/completions")
    def complete() -> Response:
        body = request.get_data()
        chat = parse_chat(body)
        name = f"chatcmpl-{time.strftime('%Y%m%d-%H%M%S')}-{uuid.uuid4().hex[:8]}"
        stream = client.stream(
            chat.messages,
            model=chat.model,
            reasoning_effort=chat.reasoning_effort,
            output_dir=output_dir or Path(DEFAULT_OUTPUT_DIR, name),
        )
        ticket = Ticket(
            key=(request.remote_addr, hashlib.sha256(body).digest()),
            client_left=request.environ.get("waitress.client_disconnected", lambda: False),
        )
        ledger.admit(ticket, request.headers.get("x-stainless-retry-count", "0") != "0")

        def end() -> None:
            stream.close()
            ledger.release(ticket)

        completion = Completion(name, chat.model or DEFAULT_MODEL, stream, ticket, end)
        try:
            while not stream.start(OPENING_CHECK_SECONDS):
                if ticket.client_left():
                    stream.close()  # While it is still free.
            whole = None if chat.stream else completion.whole()
        except BaseException as error:
            ticket.spent = not isinstance(error, LingxiError) or error.partial is not None
            end()
            raise
        if whole:
            end()
            return jsonify(whole)
        response = Response(completion.chunks(chat.include_usage), mimetype="text/event-stream")
        response.headers.update({"Cache-Control": "no-cache", "X-Accel-Buffering": "no"})
        response.call_on_close(end)
        return response

    app.register_error_handler(Exception, _refuse)
    app.after_request(_forbid_retries)
    return app


def create_server(app: Flask, port: int, max_streams: int = MAX_STREAMS) -> Any:
    """A waitress server on loopback, listening but not yet running."""
    return create_waitress(
        app,
        host="127.0.0.1",
        port=port,
        threads=max_streams + SPARE_THREADS,
        connection_limit=max(500, 2 * max_streams),
        channel_request_lookahead=1,  # Lets waitress see that a client has left.
        max_request_body_size=8 * MAX_BODY_BYTES,  # Below this, our own JSON 413 answers.
        asyncore_use_poll=True,
    )


def _refuse(error: Exception) -> tuple[Response, int, dict[str, str]]:
    if isinstance(error, Refusal):
        refusal = error
    elif isinstance(error, LingxiError):
        log.warning("refused: %s", error)
        refusal = after_spending(error.state) if error.partial else before_spending(error)
    elif isinstance(error, HTTPException):
        over = say(
            f"The body is over {MAX_BODY_BYTES:,} bytes.", f"请求体超过 {MAX_BODY_BYTES:,} 字节。"
        )
        message = over if error.code == 413 else f"{error.name}: {request.method} {request.path}"
        refusal = Refusal(error.code or 400, "bad_request", message)
    else:
        log.exception("unexpected failure")
        refusal = after_spending()
    return jsonify(refusal.body), refusal.status, refusal.headers


def _forbid_retries(response: Response) -> Response:
    response.headers["x-should-retry"] = "false"
    return response
