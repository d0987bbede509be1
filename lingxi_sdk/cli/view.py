"""A run, live in the terminal. Finished paragraphs print once; only the tail is redrawn."""

import time

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.progress import BarColumn, DownloadColumn, Progress
from rich.segment import SegmentLines
from rich.spinner import Spinner
from rich.text import Text as Styled

from .. import (
    Done,
    Event,
    MarkdownWriter,
    Notice,
    Reasoning,
    Result,
    Stream,
    Text,
    ToolCall,
    ToolStarted,
    open_fence,
    say,
    tool_title,
)
from .output import harmless, result_so_far
from .terminal_markdown import TerminalMarkdown

FRAME_SECONDS = 0.08
TAIL_CHARACTERS = 2000
"""Of an unfinished paragraph, only this much is drawn at each frame, so drawing stays quick."""
SPARE_LINES = 3
"""For the status and the cursor. rich cannot erase a live area that is taller than the screen."""


class Passage:
    """Markdown or reasoning that is still arriving, split into finished paragraphs and the rest."""

    def __init__(self, is_reasoning: bool) -> None:
        self.is_reasoning = is_reasoning
        self.pieces: list[str] = []
        """The unfinished line, and all that has come since the last `settle`."""
        self._lines: list[str] = []
        self._fence = ""

    def settle(self) -> str:
        """Remove and return the paragraphs that are finished: a later one has begun."""
        *whole, unfinished = "".join(self.pieces).split("\n")
        self.pieces, settled = [unfinished], 0
        for line in whole:
            after_gap = self._lines and not self._lines[-1].strip()
            if after_gap and not self._fence and line[:1].strip():
                settled = len(self._lines)
            self._lines.append(line)
            self._fence = open_fence(line, self._fence)
        taken = "\n".join(self._lines[:settled])
        del self._lines[:settled]
        return taken

    def rest(self) -> str:
        return "\n".join([*self._lines, "".join(self.pieces)])

    def tail(self, height: int) -> str:
        tail = "\n".join([*self._lines[-height:], self.pieces[0][-TAIL_CHARACTERS:]])
        tail = tail[-TAIL_CHARACTERS:]
        opener_is_cut_off = self._fence and not open_fence(tail) and not self.is_reasoning
        return f"{self._fence}\n{tail}" if opener_is_cut_off else tail


class View:
    def __init__(self, console: Console | None = None) -> None:
        self._console = console or Console(highlight=False)
        self._passage = Passage(is_reasoning=False)
        self._spinners: dict[tuple[str, str], Spinner] = {}
        self._waiting = Spinner("dots", style="cyan")
        self._bar = Progress(say("Downloading", "正在下载"), BarColumn(), DownloadColumn())
        self._download = self._bar.add_task("", visible=False)

    def progress(self, received: int, total: int) -> None:
        self._bar.update(self._download, completed=received, total=total or None, visible=True)

    def show(self, stream: Stream) -> Result:
        console = self._console
        with Live(self._waiting, console=console, auto_refresh=False, transient=True) as live:
            try:
                with stream:
                    self._follow(stream, live)
            finally:
                live.update("")
                self._begin(is_reasoning=False)
                stream.close()
                if so_far := result_so_far(stream.outcome()):  # Also after an error or Ctrl-C.
                    self.print(so_far.file_summary)
        result = stream.result
        if result.credits is not None:
            spent = f"{result.credits:g}"
            console.print(say(f"Credits spent: {spent}", f"消耗智点：{spent}"), style="dim")
        return result

    def print(self, text: str, is_reasoning: bool = False) -> None:
        if text.strip():
            self._console.print(Group(_styled(text, is_reasoning), ""))

    def _follow(self, stream: Stream, live: Live) -> None:
        redraw_at = 0.0
        while not isinstance(event := stream.next_event(FRAME_SECONDS), Done):
            if event:
                self._take(event, live)
            if time.monotonic() >= redraw_at:
                settled = self._passage.settle()
                live.update(self._moving_parts(), refresh=not settled)
                self.print(settled, self._passage.is_reasoning)
                redraw_at = time.monotonic() + FRAME_SECONDS

    def _take(self, event: Event, live: Live) -> None:
        if isinstance(event, Text | Reasoning):
            if self._passage.is_reasoning != isinstance(event, Reasoning):
                live.update("")
                self._begin(isinstance(event, Reasoning))
            self._passage.pieces.append(event.text)
        elif isinstance(event, ToolStarted):
            title = Styled(harmless(tool_title(event.name, event.brief)))
            self._spinners[event.name, event.id] = Spinner("dots", title, style="cyan")
        elif isinstance(event, ToolCall):
            self._spinners.pop((event.name, event.id), None)
            live.update("")
            self._begin(is_reasoning=False)
            self.print(MarkdownWriter().write(event))
        elif isinstance(event, Notice) and event.kind != "attachment":  # Those came first.
            self._console.print(Styled(harmless(event.text), "yellow"))

    def _begin(self, is_reasoning: bool) -> None:
        ended, self._passage = self._passage, Passage(is_reasoning)
        self.print(ended.rest(), ended.is_reasoning)

    def _moving_parts(self) -> RenderableType:
        height = max(1, self._console.height - len(self._spinners) - SPARE_LINES)
        tail = _styled(self._passage.tail(height), self._passage.is_reasoning)
        lines = SegmentLines(self._console.render_lines(tail, pad=False)[-height:], new_lines=True)
        downloading = self._bar.tasks[0].visible
        status = self._spinners.values() or [self._bar if downloading else self._waiting]
        return Group(lines, *status)


def _styled(text: str, is_reasoning: bool) -> RenderableType:
    if is_reasoning:
        return Styled(harmless(text).strip("\n"), "dim")
    return TerminalMarkdown(text)
