"""Runs in Jupyter: `show(stream)` and the `%%lingxi` magic. Needs IPython."""

import argparse
import shlex
import time
from typing import Any

from IPython.core.error import UsageError
from IPython.display import display

from . import (
    Done,
    Event,
    Lingxi,
    LingxiError,
    MarkdownWriter,
    Notice,
    Reasoning,
    Result,
    Stream,
    ToolCall,
    ToolStarted,
    open_fence,
    say,
    to_html,
    tool_title,
)

FRAME_SECONDS = 0.1
TAIL_CHARACTERS = 6000
"""Each update resends the whole display, so a growing answer shows only its end."""

_display: Any = display  # IPython leaves it untyped.


def show(stream: Stream) -> Result:
    """Follow a stream in one output that updates in place. Interrupting the kernel closes it."""
    draft, redraw_at = _Draft(), 0.0
    output = _display(draft, display_id=True)
    try:
        with stream:
            while not isinstance(event := stream.next_event(FRAME_SECONDS), Done):
                if event:
                    draft.take(event)
                if draft.changed and time.monotonic() >= redraw_at:
                    output.update(draft)
                    draft.changed, redraw_at = False, time.monotonic() + FRAME_SECONDS
    finally:
        stream.close()
        output.update(_final(stream))
    return stream.result


def _final(stream: Stream) -> object:
    try:
        return stream.result
    except LingxiError as error:
        partial = error.partial or Result("")
        warning = say("⚠️ The answer is cut off.", "⚠️ 回答不完整。") if error.partial else ""
        return _Page(to_html(partial.markdown, partial.reasoning) + to_html(warning))


class _Page(str):
    def _repr_html_(self) -> str:
        return str(self)


class _Draft:
    def __init__(self) -> None:
        self.changed = False
        self._writer = MarkdownWriter()
        self._markdown = self._reasoning = self._status = ""

    def take(self, event: Event) -> None:
        self.changed = True
        self._markdown += self._writer.write(event)
        if len(self._markdown) > 2 * TAIL_CHARACTERS:
            head, tail = self._markdown[:-TAIL_CHARACTERS], self._markdown[-TAIL_CHARACTERS:]
            self._markdown = f"{open_fence(head)}\n…{tail}"
        match event:
            case Reasoning(text):
                self._reasoning = (self._reasoning + text)[-TAIL_CHARACTERS:]
            case ToolStarted(name, brief):
                self._status = tool_title(name, brief)
            case Notice(text):
                self._status = text
            case ToolCall():
                self._status = ""

    def __repr__(self) -> str:
        return self._markdown

    def _repr_html_(self) -> str:
        return to_html(self._markdown, self._reasoning) + to_html(f"⏳ {self._status}")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> Any:
        raise UsageError(f"{message}\n{self.format_usage()}")


def load_ipython_extension(ipython: Any) -> None:
    parser = _Parser("%%lingxi", add_help=False, argument_default=argparse.SUPPRESS)
    parser.add_argument("-m", "--model")
    parser.add_argument("-e", "--reasoning-effort", "--effort")
    parser.add_argument("-o", "--output-dir")
    parser.add_argument("-f", "--file", dest="attachments", action="append")

    def lingxi(line: str, cell: str) -> None:
        """Ask Lingxi the cell's text. The result is left in `lingxi_result`."""
        # Not POSIX splitting, which would eat the backslashes of a Windows path.
        words = [word.strip("\"'") for word in shlex.split(line, posix=False)]
        stream = Lingxi().stream(cell, **vars(parser.parse_args(words)))
        ipython.user_ns["lingxi_result"] = show(stream)

    ipython.register_magic_function(lingxi, "cell")
