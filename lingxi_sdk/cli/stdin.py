"""Input that is piped into a command."""

import sys
import threading

from .. import read_text, say
from .output import note

QUIET_SECONDS = 2
"""A pipe may be slow or may never close, and the two look the same. So we say so, and wait on."""


def piped_text(encoding: str | None) -> str:
    if not sys.stdin or sys.stdin.isatty():
        return ""
    waiting = say(
        "Waiting for the end of piped input (stdin). If there is none, use `ask --no-stdin`.",
        "正在等待管道输入（stdin）结束。如果没有输入，请使用 `ask --no-stdin`。",
    )
    timer = threading.Timer(QUIET_SECONDS, note, [waiting])
    timer.start()
    try:
        return read_text(sys.stdin.buffer, "stdin", note, encoding)
    finally:
        timer.cancel()
