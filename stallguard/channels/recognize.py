"""Match one command's words against the tools' syntax. No I/O."""

import functools
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from stallguard.channels.registry import find_tool, tool_of, tools
from stallguard.channels.spec import Intent, Syntax
from stallguard.parsing.arguments import Arguments, split
from stallguard.parsing.hosts import URL, scheme_of
from stallguard.parsing.step import FED_OPERAND, Role, Step
from stallguard.parsing.wrappers import FEEDERS, find_program, name_of

MAX_LAUNCHERS = 8  # Commands that launch other commands, one inside another.
SHORTEST_OPTION = len("--reg")  # Shorter abbreviations are ambiguous, and the tools refuse them.

# The role for each field of patterns. Of two equally exact patterns, the earlier field wins.
_ROLES = {
    "local": Role.OTHER,
    "scripts": Role.OTHER,
    "writes": Role.PROTECTED,
    "downloads": Role.DOWNLOAD,
    "runs": Role.DOWNLOAD,
    "launches": Role.BUILD,
    "builds": Role.BUILD,
}
_TRUE = ("1", "true", "yes", "on")


class Pattern(NamedTuple):
    words: tuple[str, ...]
    options: tuple[str, ...]
    field: str

    @property
    def verb(self) -> str:
        return " ".join(word for word in self.words if word != "*")

    @property
    def verb_length(self) -> int:
        """The operands that it takes up. A `*` at its end is left as an operand."""
        return len(self.words) - 1 if self.words[-1:] == ("*",) else len(self.words)

    def matches(self, operands: Sequence[str]) -> bool:
        if len(operands) < len(self.words) or (operands and not self.words):
            return False
        if self.words and self.words[0] not in ("*", operands[0]):  # Most end here, and cheaply.
            return False
        return all(word in ("*", given) for word, given in zip(self.words, operands, strict=False))


def identify(
    argv: Sequence[str], env: Mapping[str, str] | None = None, saved: bool = False
) -> Step:
    """What one command does, given its words, its variables and whether its output is kept."""
    if not argv:
        return Step(Role.OTHER, "")
    if " " in argv[0] and not any(argv[1:]):
        found = find_tool(argv[0].partition(" ")[0])
        if found and found[1].has_title:
            argv = argv[0].split()
    return _identify(tuple(argv), 0, env or {}, saved, 0)


def script_of(step: Step) -> str | None:
    """The shell script that follows a verb such as `submodule foreach`."""
    if not step.verb or not step.arguments.positions or not (found := find_tool(step.tool)):
        return None
    if any(p.field == "scripts" and p.verb == step.verb for p in patterns(found[1].syntax)):
        return " ".join(step.argv[step.arguments.positions[0] :])
    return None


def download_verbs() -> dict[str, frozenset[str] | None]:
    """For each program that can download, phrases of which every such call has at least one.

    In a phrase, a lone dash stands for some option. An empty phrase means that the program needs
    no verb, and None that any call may be a download.
    """
    verbs: dict[str, frozenset[str] | None] = {}
    for name, tool in tools().items():
        fetching = [
            p for p in patterns(tool.syntax) if _ROLES[p.field] in (Role.DOWNLOAD, Role.BUILD)
        ]
        if fetching and tool.syntax.style != "cmdlet":
            is_open = any(pattern.words[:1] == ("*",) for pattern in fetching)
            phrases = (f"{p.verb} -".strip() if p.options else p.verb for p in fetching)
            verbs[name] = None if is_open else frozenset(phrases)
    return verbs


def _identify(
    argv: tuple[str, ...], first: int, env: Mapping[str, str], saved: bool, depth: int
) -> Step:
    name, at, start, assigned = find_program(argv, first, _is_program)
    env = {**env, **assigned} if assigned else env
    found = find_tool(name)
    if found and found[1].stands_for and (other := found[1].stands_for(argv[start:])):
        found = find_tool(other)
    if not found:
        return Step(Role.OTHER, name, wrapped=at > 0, argv=argv, env=env, program=at, start=start)

    name, tool, channel = found
    syntax = tool.syntax
    if syntax.selector and start < len(argv) and argv[start].startswith(syntax.selector):
        start += 1
    is_fed = any(name_of(word) in FEEDERS for word in argv[:at])
    words = (*argv, FED_OPERAND) if is_fed else argv
    given = split(words, start, _valued(syntax), syntax.style, full_names=_full_names(syntax))
    pattern, arguments = _match(syntax, given)
    arguments = arguments.after(pattern.verb_length)
    intent = Intent(_ROLES[pattern.field], pattern.verb, pattern.field == "runs", saved=saved)
    if _stays_offline(syntax, arguments, env):
        intent = Intent(Role.OTHER, intent.verb)
    elif syntax.refine and intent.role is not Role.OTHER:
        intent = syntax.refine(intent, arguments)

    if pattern.field in ("launches", "runs") and depth < MAX_LAUNCHERS:
        for position in arguments.positions[-1:]:
            if position < len(argv):
                inner = _identify(argv, position, env, saved, depth + 1)
                is_known = not intent.runs or tool_of(inner).via_runner
                if is_known and inner.role in (Role.DOWNLOAD, Role.PROTECTED):
                    return inner

    fetches = intent.role in (Role.DOWNLOAD, Role.BUILD)
    return Step(
        role=intent.role,
        tool=name,
        verb=intent.verb,
        channel=channel.name if intent.role is not Role.OTHER else None,
        runs=intent.runs,
        wrapped=at > 0,
        saved=saved,
        argv=argv,
        env=env,
        program=at,
        start=start,
        arguments=arguments,
        url=(intent.url or _named_source(syntax, arguments, env)) if fetches else None,
    )


def _is_program(name: str) -> bool:
    """The process of a tool that is shell code is just a shell, running a script."""
    found = find_tool(name)
    return found is not None and not found[1].is_shell_code


@functools.cache
def _valued(syntax: Syntax) -> frozenset[str]:
    words = f"{syntax.valued} {syntax.source} {syntax.extra}".split()
    return frozenset(word for word in words if word.startswith("-"))


@functools.cache
def _full_names(syntax: Syntax) -> dict[str, str]:
    names = syntax.abbreviated.split()
    return {name[:end]: name for name in names for end in range(SHORTEST_OPTION, len(name))}


@functools.cache
def patterns(syntax: Syntax) -> list[Pattern]:
    """The most exact first."""
    found = []
    for field in _ROLES:
        for words in filter(None, map(str.split, getattr(syntax, field).split(","))):
            options = words.pop().split("|") if words[-1].startswith("-") else ()
            found.append(Pattern(tuple(w for w in words if w != "."), (*options,), field))
    return sorted(
        found, key=lambda p: (p.words.count("*") - len(p.words), not p.options, -len(p.words))
    )


def _match(syntax: Syntax, arguments: Arguments) -> tuple[Pattern, Arguments]:
    """The pattern that matches, and those of the arguments that are the tool's own."""
    for pattern in patterns(syntax):
        if pattern.matches(arguments.operands):
            own = arguments
            # The tool's own arguments end with the name of the program to run.
            if pattern.field == "launches" and pattern.verb:
                own = arguments.up_to(len(pattern.words) + 1)
            elif pattern.field in ("runs", "launches") and pattern.words:
                own = arguments.up_to(pattern.verb_length + 1)
            if not pattern.options or own.has(*pattern.options):
                return pattern, own
    return Pattern((), (), "local"), arguments


def _stays_offline(syntax: Syntax, arguments: Arguments, env: Mapping[str, str]) -> bool:
    if arguments.has(*{"--help", "--version", *syntax.idle.split()} - _valued(syntax)):
        return True
    for setting in syntax.offline.split():
        name, _, value = setting.partition("=")
        if _variable(env, name).lower() in ((value,) if value else _TRUE):
            return True
    return False


def _named_source(syntax: Syntax, arguments: Arguments, env: Mapping[str, str]) -> str | None:
    """The first URL among the source's options and variables, the operands and further sources."""
    named = [
        *reversed(arguments.values(*syntax.source.split())),
        *(_variable(env, name) for name in syntax.source.split() if not name.startswith("-")),
        *arguments.operands,
        *arguments.values(*syntax.extra.split()),
    ]
    for text in named:
        if "://" in text and (match := re.search(URL, text)) and scheme_of(match[0]) != "file":
            return match[0]
        if text.startswith("git@"):
            return text
    return None


def _variable(env: Mapping[str, str], name: str) -> str:
    """Some tools read their variables in either case, and Windows keeps all in upper case."""
    return env.get(name) or env.get(name.upper()) or ""
