"""What lingxi.mjs asks for: a running gateway, and the provider settings that lead DSH to it.

Each DSH process has its own gateway, on a free port and with a key of its own.
"""

import logging
import secrets
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

from cachetools import TTLCache
from flask import request

from stallguard.dsh.pipe import Ask, Pipe

from .. import (
    DEFAULT_OUTPUT_DIR,
    KNOWN_MODELS,
    REASONING_EFFORTS,
    History,
    Lingxi,
    LingxiError,
    Model,
)
from .app import IDLE_SECONDS, create_app
from .run_reader import log
from .server import create_server

FOLDER_HEADER = "X-Lingxi-Output-Dir"
MODEL_LIST_SECONDS = 600
KNOWN = [Model(key, key, None, None, REASONING_EFFORTS) for key in KNOWN_MODELS]


class DshGateway:
    def __init__(self) -> None:
        self._key = secrets.token_urlsafe()
        self._running: tuple[Lingxi, str] | None = None
        self._live_models: TTLCache[None, list[Model]] = TTLCache(1, MODEL_LIST_SECONDS)
        self._lock = threading.Lock()

    def handle(self, asked: dict[str, Any], _: Ask) -> dict[str, Any]:
        """The settings for a session that works in `asked["folder"]`."""
        with self._lock:
            # With no cookie this raises, and tells the user to log in. A later request tries again.
            self._running = self._running or self._start(asked["clientTools"], asked["maxCredits"])
            lingxi, url = self._running
            models = self._models(lingxi)
        provider = {
            "api": "openai-completions",
            "baseURL": url,
            "apiKeyEnv": "LINGXI_API_KEY",
            "headers": {FOLDER_HEADER: quote(asked["folder"])},
            "models": [_dsh_model(model) for model in models],
        }
        return {"provider": provider, "key": self._key}

    def _start(self, client_tools: bool, max_credits: float | None) -> tuple[Lingxi, str]:
        lingxi = Lingxi(idle_timeout=IDLE_SECONDS)
        app = create_app(
            self._key,
            lingxi,
            output_dir=_output_dir,
            client_tools=client_tools,
            max_credits=max_credits,
            history=History(),
        )
        server = create_server(app, port=0)
        threading.Thread(target=server.run, name="lingxi-gateway", daemon=True).start()
        return lingxi, f"http://127.0.0.1:{server.effective_port}/v1"

    def _models(self, lingxi: Lingxi) -> Sequence[Model]:
        if models := self._live_models.get(None):
            return models
        try:
            models = self._live_models[None] = lingxi.models()
        except LingxiError as error:
            # DSH can still offer the models. A prompt then reports what is wrong.
            log.warning("the model list failed: %s", error)
        return models or KNOWN


def _output_dir() -> Path:
    """A dot folder, because tools that search a project would load AGENTS.md or conftest.py."""
    return Path(unquote(request.headers[FOLDER_HEADER]), DEFAULT_OUTPUT_DIR, ".sandbox")


def _dsh_model(model: Model) -> dict[str, Any]:
    efforts = {name: name for name in model.reasoning_efforts if name in REASONING_EFFORTS}
    entry = {"id": model.key, "name": model.name, "reasoningEfforts": efforts or False}
    return entry | ({"contextWindow": model.max_input_tokens} if model.max_input_tokens else {})


if __name__ == "__main__":
    logging.basicConfig(level=logging.INFO)
    Pipe(DshGateway().handle).serve()
