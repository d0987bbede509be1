"""The commands in a POSIX line, in the order in which they would start."""

import itertools
import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from tree_sitter import Node

from stallguard.parsing.step import Word
from stallguard.parsing.syntax import UNKNOWN, Command, LineVariables, Place, encode, parse
from stallguard.parsing.wrappers import find_program

_SUBSTITUTIONS = ("command_substitution", "process_substitution")
_LOOKUP = re.compile(rb" ?(?:\$\(|`) *(?:which|command -v|type -[pP]) +([\w.-]+) *[)`]")
_AS_ASCII = bytes(range(128)) + b"x" * 128
_LEAVES = {"word", "raw_string", "number", "comment", "string_content", "simple_expansion"}


class _Visit(NamedTuple):
    node: Node
    place: Place = Place()
    redirects: tuple[Node, ...] = ()  # The grammar attaches them to the enclosing statement.
    entered: bool = False  # Its children have been visited already.


def tree_of(source: bytes) -> Node:
    # The grammar's scanner reads out of bounds on a high code point after `{`, and can crash the
    # process. So it is shown ASCII, and the nodes then take their text from the restored buffer.
    buffer = bytearray(source.translate(_AS_ASCII))
    root = parse("bash", buffer)
    buffer[:] = source
    return root


def commands(script: str, env: Mapping[str, str]) -> Iterator[Command]:
    root, variables = tree_of(encode(script)), LineVariables(env)
    functions: dict[str, Node] = {}
    printed = None  # The text that the previous command pipes on, as with `echo TEXT |`.
    # A long chain is a deep tree, so the walk keeps a stack of its own.
    stack = [_Visit(root)]
    while stack:
        node, place, redirects, entered = visit = stack.pop()
        kind = node.type
        if kind == "function_definition":
            functions[_text(node.named_children[0])] = node.named_children[-1]
        elif not entered:
            if kind in ("command", "variable_assignment", "declaration_command"):
                stack.append(visit._replace(entered=True))
            elif kind == "for_statement":
                variables.values.pop(_text(node.named_children[0]), None)
            stack += reversed(_inside(visit))
        elif kind == "command":
            command = _read_command(node, redirects, variables)
            if command.argv:
                yield command._replace(stdin=command.stdin or printed, place=place)
                printed = _printed(command) if place.piped else None
                # A function's body counts once, where it is first called.
                program = command.argv[find_program(command.argv, 0).at] if functions else ""
                if body := functions.pop(program, None):
                    stack.append(_Visit(body, place))
        elif kind == "variable_assignment":
            variables.set(*_assignment(node, variables))
        elif node.children[0].type == "export":
            for part in node.named_children:
                name = _text(part).partition("=")[0]
                variables.set(name, variables.values.get(name, UNKNOWN), export=True)


def _inside(visit: _Visit) -> list[_Visit]:
    node, place, redirects, _ = visit
    kind, children = node.type, node.named_children
    if kind == "command":  # Its assignments do not change the shell's variables.
        children = [c.children[-1] if c.type == "variable_assignment" else c for c in children]
    children = [child for child in children if child.type not in _LEAVES]
    if not children:
        return []
    if kind == "redirected_statement" and (body := node.child_by_field_name("body")):
        own = tuple(child for child in children if child != body)
        # In `cat <<EOF | sh`, the pipe is part of the here-document.
        feeds = any(part.type == "pipeline" for child in own for part in child.named_children)
        return [
            _Visit(body, place.within(feeds), own + redirects),
            *(_Visit(c, place) for c in own),
        ]
    detached = {a.id for a, b in itertools.pairwise(node.children) if b.type == "&"}
    inner = place.substituted() if kind in _SUBSTITUTIONS else place.within(kind == "pipeline")
    visits = [_Visit(child, inner.within(background=child.id in detached)) for child in children]
    if kind in ("pipeline", "list", "negated_command"):
        visits[-1] = _Visit(children[-1], place, redirects)
    return visits


def _read_command(node: Node, redirects: tuple[Node, ...], variables: LineVariables) -> Command:
    words: list[Node] = []
    assigned: dict[str, str] = {}
    stdin = output = None
    for child in (*node.named_children, *redirects):
        kind = child.type
        if kind == "variable_assignment":
            assigned.update([_assignment(child, variables)])
        elif kind == "herestring_redirect":
            stdin = _value(child.children[-1], variables)
        elif kind == "heredoc_redirect":
            words += child.children_by_field_name("argument")
            stdin = "".join(_text(part) for part in child.children if part.type == "heredoc_body")
        elif kind == "file_redirect":  # The grammar counts later arguments as more files.
            destinations = child.children_by_field_name("destination")
            words += destinations[1:]
            operator = re.match(r"[1&]?(>>?)(?!&)", _text(child).lstrip())
            if destinations and operator:
                output = operator[1], _word(destinations[0], _value(destinations[0], variables))
        elif kind != "comment":
            words.append(child)
    argv = tuple(word for part in words for word in _words(part, variables))
    env = {**variables.exported, **assigned} if assigned else variables.exported
    return Command(argv, env, stdin, output=output)


def _text(node: Node) -> str:
    return (node.text or b"").decode(errors="replace")


def _words(node: Node, variables: LineVariables) -> list[str]:
    if node.type == "command_name" and node.child_count:
        node = node.children[0]
    value = _value(node, variables)
    if node.type in ("simple_expansion", "expansion"):  # Unquoted, so the shell splits it.
        return [Word(value, _text(node))] if "$" in value else value.split()
    return [_word(node, value)]


def _word(node: Node, value: str) -> str:
    typed = _text(node)
    # The typed form works in another shell only if it uses no variable that this line set.
    return value if "$" in typed and "$" not in value else Word(value, typed)


def _assignment(node: Node, variables: LineVariables) -> tuple[str, str]:
    value = node.child_by_field_name("value")
    name = _text(node.children[0])
    if node.children[1].type == "+=":
        return name, UNKNOWN
    if value is None:
        return name, ""
    text = _value(value, variables)
    # The shell expands a tilde here, but would not where the variable is used.
    return name, _word(value, "$HOME" + text[1:] if _text(value).startswith("~") else text)


def _value(node: Node, variables: LineVariables) -> str:
    """A word without its quoting. A variable that the line has not set stays as it is typed."""
    kind = node.type
    if kind == "command_substitution" and (found := _LOOKUP.fullmatch(node.text or b"")):
        return f"{UNKNOWN}/{found[1].decode()}"
    if kind in _SUBSTITUTIONS or kind == "array":
        return UNKNOWN
    if kind == "concatenation":
        return "".join(_value(part, variables) for part in node.children)
    if kind == "string":
        return _string(node, variables)
    if kind == "expansion" and node.children[2:-1]:  # More than a name stands in the braces.
        # ${NAME:-default} is taken as its default. With other operators, the value is unknown.
        name, operator, *default = node.children[1:-1]
        if operator.type in (":-", "-", ":=") and all(part.type == "word" for part in default):
            return variables.values.get(_text(name)) or "".join(map(_text, default))
        return UNKNOWN
    text = _text(node)
    if kind == "raw_string":
        return text[1:-1]
    if kind == "ansi_c_string":
        return text[2:-1].replace("\\n", "\n")
    if kind in ("simple_expansion", "expansion"):
        return variables.values.get(text.strip(" ${}"), text.strip())
    return re.sub(r"\\\n|\\(.)", r"\1", text) if "\\" in text else text


def _string(node: Node, variables: LineVariables) -> str:
    source, offset = node.text or b"", node.start_byte
    pieces, position = [], 1
    for part in [*(p for p in node.named_children if p.type != "string_content"), None]:
        end = part.start_byte - offset if part else len(source) - 1
        literal = source[position:end].decode(errors="replace")
        pieces.append(re.sub(r'\\\n|\\([$`"\\])', r"\1", literal))
        if part:
            # The grammar counts the space before an expansion as part of it.
            space = " " if source[end : end + 1].isspace() else ""
            pieces.append(space + _value(part, variables))
            position = part.end_byte - offset
    return "".join(pieces)


def _printed(command: Command) -> str | None:
    if command.argv[0] in ("echo", "printf"):
        words = [word for word in command.argv[1:] if word not in ("-e", "-n", "%s", "%s\\n")]
        return " ".join(words).replace("\\n", "\n")
    return command.stdin if command.argv == ("cat",) else None
