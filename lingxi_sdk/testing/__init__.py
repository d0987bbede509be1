"""A scripted stand-in for the service, for the demo and for your own tests.

Nothing falls back to it: a client reaches it only when given its address.
"""

from .script import (
    Close,
    Cut,
    Pause,
    Ping,
    deliver,
    error,
    frame,
    question,
    reasoning,
    text,
    tool,
    usage,
)
from .server import StandIn

__all__ = [
    "Close",
    "Cut",
    "Pause",
    "Ping",
    "StandIn",
    "deliver",
    "error",
    "frame",
    "question",
    "reasoning",
    "text",
    "tool",
    "usage",
]
