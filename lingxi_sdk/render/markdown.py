"""Turns events into Markdown."""

import json
import re
from typing import Any

from ..events import Event, Text, ToolCall
from ..i18n import say
from ..protocol.quoting import fenced
from ..protocol.sandbox_tools import tool_title

MAIN_ARGUMENTS = ("code", "content", "command", "path", "query", "url")
FENCE_LINE = re.compile(r"^( {0,3}(?:`{3,}(?![^`\n]*`)|~{3,}))(.*)$", re.MULTILINE)


class MarkdownWriter:
    """Gives, for each event of a run, the Markdown to append: text and tools, in order."""

    def __init__(self) -> None:
        self._passage: list[str] = []
        """The text since the last block that we added."""

    def write(self, event: Event) -> str:
        if isinstance(event, Text):
            text = event.text if self._passage else event.text.lstrip("\n")
            if text:
                self._passage.append(text)
            return text
        return self.block(_tool(event)) + "\n" if isinstance(event, ToolCall) else ""

    def block(self, markdown: str) -> str:
        """Set `markdown` apart from the text before it, closing a fence that the text left open."""
        passage = "".join(self._passage)
        if not markdown or not passage:
            return markdown
        self._passage.clear()
        line_end = "" if passage.endswith("\n") else "\n"
        left_open = open_fence(passage)
        return line_end + (left_open and left_open + "\n") + "\n" + markdown


def open_fence(markdown: str, fence: str = "") -> str:
    """The code fence left open at the end of `markdown`, given the one open at its start."""
    if "```" in markdown or "~~~" in markdown:
        for marker, info in FENCE_LINE.findall(markdown):
            if not fence:
                fence = marker
            elif marker.lstrip().startswith(fence.lstrip()) and not info.strip():
                fence = ""
    return fence


def _tool(call: ToolCall) -> str:
    blocks = [f"> 🔧 **{escape(tool_title(call.name, call.brief))}**\n"]
    arguments = call.arguments
    if isinstance(arguments, dict):
        arguments = {key: value for key, value in arguments.items() if key != "brief"}
        for key in MAIN_ARGUMENTS:
            if isinstance(arguments.get(key), str) and arguments[key]:
                language = "python" if call.name == "c_execute_code" else ""
                blocks.append(fenced(arguments.pop(key), language))
                break
    if arguments:
        blocks.append(_value(arguments))
    if call.output not in (None, ""):
        blocks += [say("**Output:**\n", "**输出：**\n"), _value(call.output)]
    if call.error:
        blocks += [say("**Error:**\n", "**错误：**\n"), fenced(call.error)]
    return "\n".join(blocks)


def _value(value: Any) -> str:
    if isinstance(value, str):
        return fenced(value)
    return fenced(json.dumps(value, ensure_ascii=False, indent=2), "json")


def escape(text: str) -> str:
    # An underscore inside a word is not emphasis, and is common in names.
    return re.sub(r"([\\`*\[\]<&~]|(?<![^\W_])_|_(?![^\W_]))", r"\\\1", text)
