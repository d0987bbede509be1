"""The syntaxes in which models write a tool call, and the reader of one call. No I/O.

We ask for `<tool_call>{"name": …, "arguments": {…}}</tool_call>`, but a model drifts to the syntax
of its own chat template, and mixes closing tags. Every syntax is an opening that names the tool,
then the arguments as JSON or as elements, then a closing tag.
"""

import re
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from .. import parse_json, read_json

OPENING_TAG, CLOSING_TAG = "<tool_call>", "</tool_call>"
MINIMAX = "]<]minimax[>["
"""MiniMax M3 writes this before each of its tags."""
MARKERS = (
    *(OPENING_TAG, "<tool_calls>", "<function_calls>", "<function=", "<invoke name="),
    *("<seed:tool_call>", "<minimax:tool_call>", f"{MINIMAX}{OPENING_TAG}", f"{MINIMAX}<invoke"),
    *("<｜DSML", "<｜｜DSML", "<|DSML", "<｜tool▁call▁begin", "<｜tool▁calls▁begin"),
    *("<|tool_call_begin", "<|tool_calls_section_begin", "<|open|>tools", "<|open|>call"),
    "<|close|>response<|sep|><|open|>tools",
)
"""How a call, or a section of calls, begins. Plain text, so that a stream can hold back a part."""
MARKER = "|".join(map(re.escape, MARKERS))

_DSML, _M3 = r"[｜|]+DSML[｜|]+[ ]?", re.escape(MINIMAX)
_SECTION_NAME = rf"(?:seed:|minimax:|{_DSML})?(?:tool_|function_)?calls?"
SECTION_START = re.compile(
    rf"\s*(?:(?:{_M3})?<{_SECTION_NAME}>|<｜tool▁calls▁begin｜>|<\|tool_calls_section_begin\|>"
    r"|(?:<\|close\|>response<\|sep\|>)?<\|open\|>tools<\|sep\|>)"
)
CLOSING = (
    rf"(?:{_M3})?</(?:{_SECTION_NAME}|function|(?:{_DSML})?invoke)>"
    r"|<｜tool▁calls?▁end｜>|<｜end▁of▁sentence｜>"
    r"|<\|(?:tool_call_end|tool_calls_section_end|end_of_msg)\|>"
    r"|<\|close\|>(?:json|call|tools|message)<\|sep\|>"
)
CLOSINGS = re.compile(rf"(?:\s*(?:{CLOSING}))+")
RESULT_MARKUP = (
    r"<(?:tool_(?:result|response|output)|function_result)s?\b|<｜tool▁output|<\|observation\|>"
    r'|<message\d*[ ]role="(?:tool|user)"|\#\#[ ]Return[ ]of[ ]'
)
"""How a result begins in our prompt or in a chat template. In an answer, it is invented."""
RESULT_LABEL = (
    r"(?<![^\n])(?:Observation|Tool[ ](?:result|output|response)|工具(?:结果|返回|输出))[:：]"
)
"""After a call, it starts an invented result. Before one, it repeats the last round's result."""
TOOL_RESULT = f"{RESULT_MARKUP}|{RESULT_LABEL}"

JSON_START = re.compile(r"\s*(?:(?P<fence>```(?:json)?)|<\|open\|>json[^<]*<\|sep\|>)?\s*(?=\{)")
FENCE_END = re.compile(r"\s*```")
NEXT_RESULT = re.compile(rf"\s*(?:{TOOL_RESULT})")
PROSE_ON_NEXT_LINE = re.compile(r"[ \t\r]*\n\s*\w")
END_OF_TEXT = re.compile(r"\s*\Z")
ARGUMENT_KEYS = ("arguments", "parameters", "args", "params", "input")
ENVELOPE_KEYS = ("id", "type", "index")
MAX_ELEMENT_DEPTH = 50

Members = list[tuple[str, Any]]
ReadMembers = Callable[[str, int], tuple[Members, int]]


class WrittenCall(NamedTuple):
    syntax: str
    name: str
    arguments: dict[str, Any] | str
    """A string if the model wrote one there that is no JSON object."""
    end: int
    may_be_cut: bool
    """The text ends inside the call, between two arguments. More might have followed."""


class Elements:
    """Reads arguments that each stand between two tags, as raw text."""

    def __init__(self, opening: str, closing: str) -> None:
        """`opening` has the group `key`, and matches the group `json` if the value is JSON."""
        self._opening = re.compile(rf"\s*{opening}")
        self._inner_opening = re.compile(opening)
        # A closing tag that is followed by other text is part of the value.
        follows = rf"\s*(?:{opening}|{CLOSING}|{MARKER}|{TOOL_RESULT}|\Z)"
        self._closing = re.compile(rf"{closing}(?={follows})")

    def __call__(self, text: str, position: int) -> tuple[Members, int]:
        members: Members = []
        while opening := self._opening.match(text, position):
            closing = self._closing.search(text, opening.end())
            if not closing or self._inner_opening.search(text, opening.end(), closing.start()):
                raise ValueError(f"the argument {opening['key']!r} is not closed")
            value = text[opening.end() : closing.start()]
            is_json = opening.groupdict().get("json") is not None
            members.append((opening["key"], _json_or_text(value) if is_json else value))
            position = closing.end()
        return members, position


M3_OPENING = re.compile(rf"\s*{_M3}<(?P<key>[^/<>\s]+)>")
M3_CLOSING = re.compile(rf"\s*{_M3}</(?P<key>[^<>\s]+)>")


def _nested_elements(text: str, position: int, depth: int = 0) -> tuple[Members, int]:
    """MiniMax M3 names each tag after its key, nests them, and calls a list's entries `item`."""
    members: Members = []
    while depth < MAX_ELEMENT_DEPTH and (opening := M3_OPENING.match(text, position)):
        value: Any
        inner, position = _nested_elements(text, opening.end(), depth + 1)
        if not inner:
            position = max(position, text.find(MINIMAX, position))
            value = text[opening.end() : position]
        elif all(key == "item" for key, _ in inner):
            value = [item for _, item in inner]
        else:
            value = _as_object(inner)
        closing = M3_CLOSING.match(text, position)
        if not closing or closing["key"] != opening["key"]:
            raise ValueError(f"the argument {opening['key']!r} is not closed")
        members.append((opening["key"], value))
        position = closing.end()
    return members, position


class Syntax(NamedTuple):
    name: str
    opening: re.Pattern[str]
    """Its group `name` is the tool's name. Without one, the name is in the JSON."""
    read_elements: ReadMembers | None


def _syntax(name: str, opening: str, read_elements: ReadMembers | None = None) -> Syntax:
    opening = opening.replace("NAME", r"(?P<name>[\w.:/-]+?)")
    return Syntax(name, re.compile(rf"\s*{opening}"), read_elements)


_KEY = r'(?P<key>[^<>"\n]+)'
SYNTAXES = (
    _syntax("JSON", rf"{OPENING_TAG}(?=\s*[{{`])"),
    _syntax(  # MiMo and Doubao use it too. One line break on each side of a value is layout.
        "Qwen",
        "<function=NAME>",
        Elements(rf"<parameter={_KEY}>(?:\r?\n)?", r"(?:\r?\n)?</parameter>"),
    ),
    _syntax(
        "GLM",
        rf"{OPENING_TAG}\s*NAME(?=\s*[<{{])",
        Elements(rf"<arg_key>{_KEY}</arg_key>\s*<arg_value>", "</arg_value>"),
    ),
    _syntax(
        "DeepSeek DSML",
        f'<{_DSML}invoke name="NAME">',
        Elements(
            rf'<{_DSML}parameter name="{_KEY}"(?: string="(?:true|(?P<json>false))")?>',
            f"</{_DSML}parameter>",
        ),
    ),
    _syntax("DeepSeek V3", r"<｜tool▁call▁begin｜>function<｜tool▁sep｜>NAME(?=\s*```)"),
    _syntax("DeepSeek V3.1", r"<｜tool▁call▁begin｜>\s*NAME\s*<｜tool▁sep｜>"),
    _syntax("Kimi K2", r"<\|tool_call_begin\|>\s*NAME(?::\d+)?\s*<\|tool_call_argument_begin\|>"),
    _syntax(
        "Kimi K3",
        r'<\|open\|>call tool="NAME"[^<]*<\|sep\|>',
        Elements(
            rf'<\|open\|>argument key="{_KEY}"(?: type="(?:string|(?P<json>\w+))")?<\|sep\|>',
            r"<\|close\|>argument<\|sep\|>",
        ),
    ),
    _syntax(
        "MiniMax M2",
        '<invoke name="NAME">',
        Elements(f'<parameter name="{_KEY}">', "</parameter>"),
    ),
    _syntax("MiniMax M3", f'{_M3}<invoke name="NAME">', _nested_elements),
)


def read_call(text: str, position: int) -> WrittenCall:
    """The call at `position`. Raises ValueError, with the cause, if it is unreadable."""
    syntax, opening = _find_opening(text, position)
    name, end = opening.groupdict().get("name"), opening.end()
    arguments: dict[str, Any] | str
    if start := JSON_START.match(text, end):
        arguments, end = read_json(text, start.end())
        assert isinstance(arguments, dict)
        # `read_json` adds a missing last brace. That loses nothing if the arguments are nested.
        is_nested = name is None and "arguments" in arguments
        is_complete = is_nested or _has_all_braces(text, start.end(), end)
        if start["fence"] and (fence := FENCE_END.match(text, end)):
            end = fence.end()
        if name is None:
            name, arguments = _open_envelope(arguments)
    elif name is None:
        raise ValueError("the tag holds no JSON object")
    else:
        members, end = syntax.read_elements(text, end) if syntax.read_elements else ([], end)
        arguments, is_complete = _as_object(members), False
    if closing := CLOSINGS.match(text, end):
        return WrittenCall(syntax.name, name, arguments, closing.end(), may_be_cut=False)
    if END_OF_TEXT.match(text, end):
        return WrittenCall(syntax.name, name, arguments, end, may_be_cut=not is_complete)
    next_starts = NEXT_RESULT, SECTION_START, *(one.opening for one in SYNTAXES)
    if any(start.match(text, end) for start in next_starts) or (
        is_complete and _prose_follows(text, end)
    ):
        return WrittenCall(syntax.name, name, arguments, end, may_be_cut=False)
    raise ValueError(f"other text follows the arguments of {name!r}")


def _find_opening(text: str, position: int) -> tuple[Syntax, re.Match[str]]:
    while True:
        for syntax in SYNTAXES:
            if opening := syntax.opening.match(text, position):
                return syntax, opening
        if not (section := SECTION_START.match(text, position)):
            raise ValueError("it is cut off, or in no known syntax")
        position = section.end()


def _has_all_braces(text: str, start: int, end: int) -> bool:
    if CLOSINGS.match(text, end):
        return True  # The tag settles it, so a large value need not be read again.
    try:
        read_json(f"{text[start:end]}.")
    except ValueError:
        return False
    return True


def _prose_follows(text: str, end: int) -> bool:
    """If a closing tag comes later, the "prose" is the rest of a badly quoted value."""
    later = re.compile(f"(?P<closing>{CLOSING})|{MARKER}").search(text, end)
    return bool(PROSE_ON_NEXT_LINE.match(text, end)) and not (later and later["closing"])


def _open_envelope(call: dict[str, Any]) -> tuple[str, dict[str, Any] | str]:
    """The name and the arguments in a call's JSON, wherever in it the model put them."""
    if "name" not in call and isinstance(call.get("function"), dict):  # As in OpenAI's replies.
        call = {key: call[key] for key in call.keys() - {"function"}} | call["function"]
    if not isinstance(name := call.pop("name", None), str):
        raise ValueError("it names no tool")
    if isinstance(given := call.get("arguments"), str):
        call["arguments"] = _json_or_text(given.strip() or "{}")
        if not isinstance(call["arguments"], dict):
            return name, given
    nested = [key for key in ARGUMENT_KEYS if key in call and isinstance(call[key], dict | None)]
    members = [member for key in nested for member in (call[key] or {}).items()]
    skipped = (*nested, *ENVELOPE_KEYS) if nested else ()
    if "arguments" in call and "arguments" not in nested:
        raise ValueError(f"the arguments of {name!r} are not an object")
    return name, _as_object([*members, *(item for item in call.items() if item[0] not in skipped)])


def _as_object(members: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    value: dict[str, Any] = {}
    for key, member in members:
        if value.setdefault(key, member) != member:
            raise ValueError(f"it gives two values for {key!r}")
    return value


def _json_or_text(text: str) -> Any:
    try:
        return parse_json(text)
    except ValueError:
        return text
