"""Lingxi as an OpenAI-compatible provider. Needs the `web` extra.

A request goes through these modules:

    app                              checks the key, and picks the API
    chat_completions or responses    turns the body into a ClientRequest
    relay, ledger                    find the run that it retries, or admit a new one
    paid_run, run_reader             send the prompt once, and yield the answer
    answer, call_finder              take the client's tool calls out of the text
    chat_completions or responses    turns the answer into that API's reply
"""

from .app import IDLE_SECONDS, create_app
from .server import create_server
from .tool_trial import ToolTrial

__all__ = ["IDLE_SECONDS", "ToolTrial", "create_app", "create_server"]
