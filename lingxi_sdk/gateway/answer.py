"""A run's events and result, as the text and tool calls that a client gets. No I/O."""

import json
from dataclasses import dataclass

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
    estimate_tokens,
    tool_title,
)
from .call_finder import CallFinder
from .call_syntax import WrittenCall
from .client_request import ClientRequest
from .client_tools import ClientCall, ClientTools
from .errors import empty_answer, unreadable_call, wrong_format


@dataclass(frozen=True)
class Answer:
    content: str
    reasoning: str
    calls: list[ClientCall]
    usage: Usage
    credits: float | None
    problem: str | None
    """Why the part of the answer after `calls` was dropped, if one was."""


class ContentWriter:
    """Gives the content to append for each event, and collects the calls of client tools."""

    def __init__(self, tools: ClientTools) -> None:
        self.calls: list[ClientCall] = []
        self.syntaxes: list[str] = []
        """The one that each call was written in."""
        self._tools = tools
        self._markdown = MarkdownWriter()
        self._finder = CallFinder(self._take_call)

    @property
    def problem(self) -> str | None:
        return self._finder.problem

    def write(self, event: Event) -> str:
        match event:
            case Text(text) if self._tools.by_name:
                return self._markdown.write(Text(self._finder.feed(text)))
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
        return self._markdown.write(Text(self._finder.flush())) + self._markdown.block(markdown)

    def _take_call(self, written: WrittenCall) -> None:
        if self.calls and not self._tools.parallel:
            raise ValueError("the client takes one call at a time")
        if self.calls and not self._tools.fits_schema(self.calls[-1]):
            # The client would refuse that call and run this one, such as the `rm` after a `write`.
            raise ValueError("it follows a call that does not fit its tool's parameters")
        self.calls.append(self._tools.client_call(written))
        self.syntaxes.append(written.syntax)


class LiveAnswer:
    """The pieces of a streamed answer.

    Tool calls and JSON are sent only at the end. A client acts on them, so they must not come from
    a run that fails later.
    """

    def __init__(self, request: ClientRequest) -> None:
        self._json_only = request.wants_json_only
        self._content = ContentWriter(request.tools)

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


def complete_answer(request: ClientRequest, result: Result) -> Answer:
    """Raises ApiError if the answer is empty, or is not in the form that the client requires."""
    writer, reasoning = ContentWriter(request.tools), result.reasoning
    content, calls = writer.write_all(result), writer.calls
    if writer.problem and not calls:
        raise unreadable_call(result.text, writer.problem)
    if request.wants_json_only:
        content, reasoning = "", reasoning + _files_note(result)
        if not calls:
            content, calls = _typed_answer(request, result)
    if not content.strip():
        if not calls:
            raise empty_answer()
        content = ""
    usage = result.usage or _estimated_usage(request, result)
    return Answer(content, reasoning, calls, usage, result.credits, writer.problem)


def _estimated_usage(request: ClientRequest, result: Result) -> Usage:
    """Agents compact their history by these counts, so with zeros they never would."""
    sent = sum(estimate_tokens(message["content"]) for message in request.messages)
    return Usage(sent, estimate_tokens(result.reasoning + result.text))


def _typed_answer(request: ClientRequest, result: Result) -> tuple[str, list[ClientCall]]:
    if request.schema and not request.tools.required:
        try:
            return json.dumps(result.parsed_as(request.schema).parsed, ensure_ascii=False), []
        except SchemaMismatchError:
            raise wrong_format(result.text) from None
    if call := request.tools.call_in_plain_json(result.final_text):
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
