"""A trial of whether a model calls a client's tool as we ask. `lingxi doctor --live` runs it."""

import re

from .. import Result, say
from .answer import ContentWriter
from .call_syntax import MARKER
from .client_tools import ClientTools, Tool

NUMBER = {"type": "object", "properties": {"number": {"type": "integer"}}, "required": ["number"]}
SHOWN_CHARACTERS = 200


class ToolTrial:
    """Send `system` as the system message, and end the prompt with `request`."""

    request = "Last, show that number on my screen."

    def __init__(self) -> None:
        tool = Tool("show_number", "Shows a number on the user's screen.", NUMBER)
        self._tools = ClientTools([tool])
        [self.system] = self._tools.instructions()

    def passed(self, result: Result) -> bool:
        return bool(self._read(result).calls)

    def finding(self, result: Result) -> str:
        """What the model did with the tool, in words that follow the model's name."""
        writer = self._read(result)
        if syntaxes := ", ".join(dict.fromkeys(writer.syntaxes)):
            return say(
                f"calls a client's tool, in the {syntaxes} syntax",
                f"能调用客户端工具，使用 {syntaxes} 语法",
            )
        found = re.search(MARKER, result.text)
        if not found:
            # It may have written a syntax that we have never seen, so show what it wrote.
            ending = repr(result.text[-SHOWN_CHARACTERS:])
            return say(
                f"did not call a client's tool in a known syntax; its answer ends with {ending}",
                f"没有用已知的语法调用客户端工具，回答的结尾是 {ending}",
            )
        written = repr(result.text[found.start() :][:SHOWN_CHARACTERS])
        cause = writer.problem or say("it is inside a sentence or code", "位于句子或代码之中")
        return say(
            f"wrote a call of a client's tool that cannot be used ({cause}): {written}",
            f"写出的客户端工具调用无法使用（{cause}）：{written}",
        )

    def _read(self, result: Result) -> ContentWriter:
        writer = ContentWriter(self._tools)
        writer.write_all(result)
        return writer
