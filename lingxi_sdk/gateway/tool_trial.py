"""A trial of whether a model calls a client's tool as we ask. `lingxi doctor --live` runs it."""

from .. import Result
from .answer import ContentWriter
from .client_tools import ClientTools, Tool

NUMBER = {"type": "object", "properties": {"number": {"type": "integer"}}, "required": ["number"]}


class ToolTrial:
    """Send `system` as the system message, and end the prompt with `request`."""

    request = "Last, show that number on my screen."

    def __init__(self) -> None:
        tool = Tool("show_number", "Shows a number on the user's screen.", NUMBER)
        self._tools = ClientTools([tool])
        [self.system] = self._tools.instructions()

    def passed(self, result: Result) -> bool:
        writer = ContentWriter(self._tools)
        writer.write_all(result)
        return bool(writer.calls)
