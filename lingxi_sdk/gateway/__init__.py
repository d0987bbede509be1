"""Lingxi as an OpenAI-compatible provider. Needs the `web` extra."""

from .app import IDLE_SECONDS, create_app, create_server

__all__ = ["IDLE_SECONDS", "create_app", "create_server"]
