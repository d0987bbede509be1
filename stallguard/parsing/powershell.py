"""The commands in a PowerShell line, in the order in which they would start."""

import itertools
import re
from collections.abc import Iterator, Mapping

from tree_sitter import Node

from stallguard.parsing.step import Word
from stallguard.parsing.syntax import (
    MAX_VARIABLES,
    UNKNOWN,
    Command,
    LineVariables,
    Place,
    encode,
    parse,
)

# Arguments for native programs that PowerShell accepts but the grammar rejects: `--a=b`, a
# lone `--`, `-Da.b=c`, `@variables/name`, `a,b`. The parser gets letters in their place.
_AWKWARD = re.compile(
    rb"""(?<=[ \t])(?:--|-\w[\w.]*[=.:]|@[\w-]+/|[\w.%][\w.:/\\=@%<>-]*,(?=\w)"""
    rb"""|\d+[a-z.:-]|[.*+%](?=\s|[a-z]+\b))"""
    rb"""[^\s"'`$(){}|;&<>#]*(?<!,)"""
)
_VARIABLE = re.compile(r"`(.)|\$\{([\w:]+)\}|\$((?:env:)?\w+)|\$\([^)]*\)?", re.IGNORECASE)
_QUOTED = re.compile(r"""@?'((?:[^']|'')*)'@?|@?"((?:[^"`]|""|`.)*)"@?|([^'"]+)""", re.DOTALL)
_BLOCK = re.compile(rb"\s*\{")  # A script block in a variable runs only when it is called.
_METHOD_CALL = "invokation_expression"  # The grammar spells it so.
_JOBS = ("start-job", "start-threadjob", "sajb")
_WEB_CLIENT = {"downloadfile": "GET", "downloadstring": "GET", "downloaddata": "GET"}
_WEB_CLIENT |= {"uploadfile": "POST", "uploadstring": "POST", "uploaddata": "POST"}


def commands(script: str, env: Mapping[str, str]) -> Iterator[Command]:
    return _Reader(script, env).commands()


class _Reader:
    def __init__(self, script: str, env: Mapping[str, str]) -> None:
        self.source = encode(script)
        self.variables = LineVariables({})
        self.env = env
        self.functions: dict[str, Node] = {}
        self.tables: dict[str, list[str]] = {}  # Hash tables, as the arguments that @name gives.

    def commands(self) -> Iterator[Command]:
        readable = _AWKWARD.sub(lambda match: b"x" * len(match[0]), self.source)
        stack = [(parse("powershell", readable), Place(), False)]
        while stack:
            node, place, entered = stack.pop()
            kind, children = node.type, node.named_children
            if kind == "function_statement":
                self.functions[self.text(children[0]).lower()] = children[-1]
            elif kind == "assignment_expression" and _BLOCK.match(
                self.source, children[-1].start_byte
            ):
                self.functions[self.text(children[0]).strip().lower()] = children[-1]
            elif not entered:
                if kind in ("command", "assignment_expression", _METHOD_CALL, "ERROR"):
                    stack.append((node, place, True))
                if kind in ("command_elements", "assignment_expression", "command_name_expr"):
                    place = place.substituted()
                elif kind == "command" and self.text(children[0]).lower() in _JOBS:
                    place = place.within(background=True)
                for child in reversed(children):
                    feeds = kind == "pipeline_chain" and child != children[-1]
                    stack.append((child, place.within(feeds), False))
            elif kind == "assignment_expression":
                self.assign(children[0], children[-1])
            elif argv := self.call(children) if kind == _METHOD_CALL else self.argv(children):
                yield Command(
                    argv, {**self.env, **self.variables.exported}, None, place, self.output(node)
                )
                # It may call a function, or a block as in `Invoke-Command -ScriptBlock $block`.
                for word in (argv[0], *(word for word in argv if word.startswith("$"))):
                    if body := self.functions.pop(word.lower(), None):
                        stack.append((body, place, False))

    def argv(self, children: list[Node]) -> tuple[str, ...]:
        """Words are the runs of tokens that have no space between them."""
        names = ("command_name", "command_name_expr")
        children = list(itertools.dropwhile(lambda child: child.type not in names, children))
        spans: list[list[int]] = []
        for child in children:
            for part in child.children if child.type == "command_elements" else [child]:
                start, end = part.byte_range
                if part.type in ("redirection", "comment") or start == end:
                    continue
                if part.type == "command_argument_sep" and self.text(part) != ":":
                    continue
                if spans and spans[-1][1] == start:
                    spans[-1][1] = end
                else:
                    spans.append([start, end])
        typed = [self.source[start:end].decode(errors="replace") for start, end in spans]
        return tuple(word for each in typed for word in self.words(each.strip()))

    def output(self, command: Node) -> tuple[str, str] | None:
        parts = (part for child in command.children for part in child.children)
        redirections = (self.text(part) for part in parts if part.type == "redirection")
        found = (re.fullmatch(r"\s*[1*]?(>>?)\s*([^&>].*)", each) for each in redirections)
        return next(((each[1], Word(each[2].strip())) for each in found if each), None)

    def words(self, typed: str) -> list[str]:
        if re.fullmatch(r"@\w+", typed):
            return self.tables.get(typed[1:].upper(), [Word(UNKNOWN, typed)])
        return [] if typed == "--%" else [Word(self.value(typed), typed)]

    def call(self, children: list[Node]) -> tuple[str, ...]:
        """A call of a WebClient's method, rewritten as the equivalent cmdlet."""
        method = _WEB_CLIENT.get(self.text(children[-2]).lower()) if len(children) > 2 else None
        if method is None:
            return ()
        address = self.value(self.text(children[-1]).strip("() ").partition(",")[0].strip())
        return ("Invoke-WebRequest", address, "-Method", method)

    def assign(self, left: Node, right: Node) -> None:
        name, typed = self.text(left).strip().lstrip("$").upper(), self.text(right).strip()
        while right.type != "hash_literal_body" and right.named_child_count == 1:
            right = right.named_children[0]
        if right.type == "hash_literal_body":
            entries = [entry.named_children for entry in right.named_children[:MAX_VARIABLES]]
            self.tables[name] = [
                word
                for entry in filter(None, entries)
                for word in (
                    f"-{self.text(entry[0]).strip()}",
                    self.value(self.text(entry[-1]).strip()),
                )
            ]
        value = self.value(typed) if typed[:1] in "'\"" else UNKNOWN
        self.variables.set(name.removeprefix("ENV:"), value, export=name.startswith("ENV:"))

    def value(self, typed: str) -> str:
        if typed.startswith("{"):
            return UNKNOWN
        if typed.startswith(("(", "@(")):  # Only a list of plain strings has a known value.
            inner = typed.lstrip("@(").rstrip(")").strip()
            return self.value(inner) if inner[:1] in ("'", '"') else UNKNOWN
        return "".join(
            single.replace("''", "'")
            or _VARIABLE.sub(self.expand, double.replace('""', '"') or bare)
            for single, double, bare in _QUOTED.findall(typed)
        )

    def expand(self, match: re.Match[str]) -> str:
        escaped, name = match[1], match[2] or match[3]
        if name:
            return self.variables.values.get(name.upper().removeprefix("ENV:"), match[0])
        return {"n": "\n", "t": "\t"}.get(escaped, escaped) if escaped else UNKNOWN

    def text(self, node: Node) -> str:
        return self.source[node.start_byte : node.end_byte].decode(errors="replace")
