"""Lingxi as an OpenAI-compatible provider. Needs the `web` extra.

A request goes through these modules:

    app                              checks the key, and picks the API
    chat_completions or responses    turns the request into a Job
    relay                            sends its prompt once (see ledger), and yields the answer
    chat_completions or responses    turns the answer into that API's reply
"""

from .app import IDLE_SECONDS, create_app
from .server import create_server
from .tool_trial import ToolTrial

__all__ = ["IDLE_SECONDS", "ToolTrial", "create_app", "create_server"]
