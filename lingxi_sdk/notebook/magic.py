"""The `%%lingxi` cell magic."""

import argparse
import io
import json
import shlex
import sys
from typing import Any, NoReturn

from IPython.core.error import UsageError

from .. import (
    BadRequestError,
    Conversation,
    History,
    Lingxi,
    LingxiError,
    read_attachments,
    read_schema,
    say,
)
from .display import show

RESULT, CONVERSATION = "lingxi_result", "lingxi_conversation"
CONVERSATION_OPTIONS = ("system", "model", "reasoning_effort", "output_dir")
"""These also hold for later cells that use -c. The others are for one cell."""

Namespace = dict[str, Any]


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}\n{self.format_usage()}")


parser = _Parser("%%lingxi", add_help=False, argument_default=argparse.SUPPRESS)
parser.add_argument("-c", "--continue", dest="resume", action="store_true")
parser.add_argument("-f", "--file", metavar="PATH", action="extend", nargs="+")
parser.add_argument("-v", "--var", "--variable", metavar="NAME", action="extend", nargs="+")
parser.add_argument("--sample-rows", metavar="N", type=int)
parser.add_argument("--encoding", metavar="NAME")
parser.add_argument("-s", "--system")
parser.add_argument("--schema", metavar="NAME|FILE")
parser.add_argument("-m", "--model")
parser.add_argument("-e", "--reasoning-effort", "--effort", metavar="EFFORT")
parser.add_argument("--timeout", metavar="SECONDS", type=float)
parser.add_argument("-o", "--output-dir", metavar="FOLDER")
parser.add_argument("--no-files", action="store_true")
parser.add_argument("--history", action="store_true")


def load_ipython_extension(ipython: Any) -> None:
    def lingxi(line: str, cell: str) -> None:
        ipython.user_ns[RESULT] = None  # If this cell fails, no later one may use the old answer.
        try:
            _ask(cell, _parse(line), ipython.user_ns)
        except LingxiError as error:
            # IPython shows this in place of a traceback, which would only list our own code.
            lines = [f"{type(error).__name__}: {error}", *vars(error).get("__notes__", ())]
            vars(error)["_render_traceback_"] = lambda: lines
            raise

    summary = f"Ask Lingxi the cell's text. The result is left in `{RESULT}`."
    lingxi.__doc__ = f"{summary}\n\n{parser.format_usage()}"
    ipython.register_magic_function(lingxi, "cell")


def _parse(line: str) -> dict[str, Any]:
    words = shlex.shlex(line, posix=True)
    words.whitespace_split = True
    words.escape = words.commenters = ""  # A Windows path keeps its backslashes.
    try:
        return vars(parser.parse_args(list(words)))
    except ValueError as error:  # An unclosed quote.
        parser.error(str(error))


def _ask(prompt: str, options: dict[str, Any], namespace: Namespace) -> None:
    lasting = {name: options.pop(name) for name in CONVERSATION_OPTIONS if name in options}
    if options.pop("resume", False):
        conversation = Conversation.from_json(_last_json(namespace), Lingxi(), **lasting)
    else:
        conversation = Lingxi().conversation(**lasting)
    # Also if this cell fails, or the next -c would continue an older, unrelated conversation.
    namespace[CONVERSATION] = conversation
    recording = options.pop("history", False)
    stream = conversation.stream(prompt, **_turn_options(options, namespace))
    try:
        namespace[RESULT] = show(stream)
    finally:
        stream.close()
        if recording:
            try:
                History().record(prompt, stream.outcome(), conversation, stream.attachments)
            except OSError as error:
                print(error, file=sys.stderr)


def _last_json(namespace: Namespace) -> str:
    conversation = namespace.get(CONVERSATION)
    if not (isinstance(conversation, Conversation) and conversation.has_answer):
        raise BadRequestError(
            say(
                "-c needs an earlier cell that got an answer. The last conversation has none.",
                "-c 需要先有一个已得到回答的单元格，而上一个对话还没有回答。",
            )
        )
    return conversation.to_json()


def _turn_options(options: dict[str, Any], namespace: Namespace) -> dict[str, Any]:
    reading = options.pop("sample_rows", None), options.pop("encoding", None)
    variables = {name: _attachable(name, namespace) for name in options.pop("var", ())}
    sources = options.pop("file", ()), variables
    options["attachments"] = [read_attachments(source, *reading) for source in sources]
    if (schema := options.get("schema")) is not None:
        options["schema"] = namespace[schema] if schema in namespace else read_schema(schema)
    if options.pop("no_files", False):
        options["output_dir"] = None
    return options


def _attachable(name: str, namespace: Namespace) -> Any:
    """A variable's value is what is sent. So a string is text here, and never a path."""
    if name not in namespace:
        raise BadRequestError(say(f"There is no variable {name}.", f"没有名为 {name} 的变量。"))
    value = namespace[name]
    if isinstance(value, bytes):
        return io.BytesIO(value)
    if isinstance(value, str):
        return io.StringIO(value)
    if isinstance(value, dict | list | tuple | set | int | float) or _is_array(value):
        try:
            return io.StringIO(json.dumps(value, ensure_ascii=False, default=_json_value))
        except (TypeError, ValueError):  # Such as a dict whose keys are dates.
            return io.StringIO(repr(value))
    return value


def _is_array(value: Any) -> bool:
    return type(value).__module__ == "numpy"


def _json_value(value: Any) -> Any:
    """In full: `str` of a big array or DataFrame would leave out its middle."""
    if hasattr(value, "shape") and not _is_array(value):
        return read_attachments(value).texts[0][1]
    if isinstance(value, set):
        return list(value)
    return value.tolist() if _is_array(value) else str(value)
