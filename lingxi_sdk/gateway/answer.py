"""A run's events and result, as the text and tool calls that a client gets. No I/O."""

import json
from dataclasses import dataclass
from typing import Any

from .. import (
    Event,
    MarkdownWriter,
    Notice,
    Reasoning,
    Result,
    SchemaMismatchError,
    Text,
    ToolCall,
    ToolStarted,
    Usage,
    tool_title,
)
from .client_tools import ClientCall, ClientTools
from .errors import failed_after_sending, wrong_format
from .job import Job
from .tool_call_tags import TagFilter


@dataclass(frozen=True)
class Answer:
    content: str
    reasoning: str
    calls: list[ClientCall]
    usage: Usage
    credits: float | None


class ContentWriter:
    """Gives the content to append for each event, and collects the calls of client tools."""

    def __init__(self, tools: ClientTools) -> None:
        self.calls: list[ClientCall] = []
        self._tools = tools
        self._markdown = MarkdownWriter()
        self._tags = TagFilter(self._take_call)

    def write(self, event: Event) -> str:
        match event:
            case Text(text) if self._tools.by_name:
                return self._markdown.write(Text(self._tags.feed(text)))
            case Text():
                return self._markdown.write(event)
            case ToolCall():
                return self.block(_quoted(MarkdownWriter().write(event)))
            case Notice(text, "revised"):
                return self.block(text)
        return ""

    def write_all(self, result: Result) -> str:
        return "".join([*map(self.write, result.parts), self.block(result.file_summary)])

    def block(self, markdown: str) -> str:
        """End the passage of text, and add `markdown` after it."""
        return self._markdown.write(Text(self._tags.flush())) + self._markdown.block(markdown)

    def _take_call(self, value: Any) -> bool:
        if self.calls and not self._tools.parallel:
            return False
        if call := self._tools.checked_call(value):
            self.calls.append(call)
        return call is not None


class LiveAnswer:
    """The pieces of a streamed answer.

    Tool calls and JSON are sent only at the end. A client acts on them, so they must not come from
    a run that fails later.
    """

    def __init__(self, job: Job) -> None:
        self._json_only = job.wants_json_only
        self._content = ContentWriter(job.tools)

    def piece(self, event: Event) -> Text | Reasoning | None:
        match event:
            case Reasoning():
                return event
            case ToolStarted(name, brief):
                return Reasoning(f"\n[{tool_title(name, brief)}]\n")
            case Notice(text, kind) if kind != "revised":
                return Reasoning(f"\n[{text}]\n")
        text = "" if self._json_only else self._content.write(event)
        return Text(text) if text else None

    def last_pieces(self, result: Result, answer: Answer) -> list[Text | Reasoning]:
        if self._json_only:
            return [Reasoning(_files_note(result)), Text(answer.content)]
        return [Text(self._content.block(result.file_summary))]


def complete_answer(job: Job, result: Result) -> Answer:
    """Raises ApiError if the answer is empty, or is not in the form that the client requires."""
    writer, reasoning = ContentWriter(job.tools), result.reasoning
    content, calls = writer.write_all(result), writer.calls
    if job.wants_json_only:
        content, reasoning = "", reasoning + _files_note(result)
        if not calls:
            content, calls = _typed_answer(job, result)
    if not content.strip():
        if not calls:
            raise failed_after_sending()
        content = ""
    return Answer(content, reasoning, calls, result.usage or Usage(0, 0), result.credits)


def _typed_answer(job: Job, result: Result) -> tuple[str, list[ClientCall]]:
    if job.schema and not job.tools.required:
        try:
            return json.dumps(job.schema.parse(result.final_text), ensure_ascii=False), []
        except SchemaMismatchError:
            raise wrong_format(result.text) from None
    if call := job.tools.call_in_plain_json(result.final_text):
        return "", [call]
    raise wrong_format(result.text)


def _files_note(result: Result) -> str:
    """When the content is JSON only, the saved files are named in the reasoning."""
    return f"\n{result.file_summary}" if result.file_summary else ""


def _quoted(markdown: str) -> str:
    """Quote a sandbox tool's block, so that none of its code fences starts a line.

    aider and `llm -x` take such a fence for the answer's code, and aider writes it over the user's
    file. They split lines with `splitlines`, which also breaks at a lone CR or a form feed.
    """
    lines = markdown.removeprefix("> ").rstrip("\n").splitlines()
    return "".join(f"> {line}\n" for line in lines) + "\n"
