"""A run, live in one output cell."""

import sys
import time
from typing import Any

from IPython.display import display

from .. import (
    Done,
    Event,
    LingxiError,
    MarkdownWriter,
    Notice,
    QuestionError,
    Reasoning,
    Result,
    SchemaMismatchError,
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
    for notice in stream.notices:
        print(notice, file=sys.stderr)  # Not in the draft, which is replaced.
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
        outcome = stream.outcome()
        output.update(_Failed(outcome) if isinstance(outcome, LingxiError) else outcome)
    return stream.result


class _Failed:
    """What arrived before the error."""

    def __init__(self, error: LingxiError) -> None:
        self._partial = error.partial or Result("")
        self._warning = ""
        if error.partial and not isinstance(error, QuestionError | SchemaMismatchError):
            self._warning = say("⚠️ The answer is cut off.", "⚠️ 回答不完整。")

    def __repr__(self) -> str:
        return f"{self._partial.markdown}\n\n{self._warning}".strip()

    def _repr_html_(self) -> str:
        return self._partial._repr_html_() + to_html(self._warning)


class _Draft:
    """The run so far."""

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
            case Notice(text, kind) if kind != "attachment":
                self._status = text
            case ToolCall():
                self._status = ""

    def __repr__(self) -> str:
        return self._markdown

    def _repr_html_(self) -> str:
        return to_html(self._markdown, self._reasoning) + to_html(f"⏳ {self._status}")
