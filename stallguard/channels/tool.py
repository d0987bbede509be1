"""The shape of one row in the tables of tools."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

from stallguard.channels.arguments import Arguments, Style
from stallguard.channels.step import Role


class Verdict(NamedTuple):
    role: Role
    verb: str = ""
    runs: bool = False
    url: str | None = None


class Pattern(NamedTuple):
    words: tuple[str, ...]
    options: tuple[str, ...]
    column: str

    @property
    def verb(self) -> str:
        return " ".join(word for word in self.words if word != "*")

    def fits(self, arguments: Arguments) -> bool:
        operands = arguments.operands
        if len(operands) < len(self.words) or (operands and not self.words):
            return False
        return all(word in ("*", given) for word, given in zip(self.words, operands, strict=False))


@dataclass(frozen=True)
class Tool:
    """How one program's arguments tell what it does.

    The six columns of verbs hold patterns, separated by commas. `mod download` fits arguments
    whose operands begin so, `*` stands for any operand, `.` for none at all, and
    `remote add -f|--fetch` needs one of those options too. The most exact pattern wins.
    """

    names: str
    downloads: str = ""
    runs: str = ""  # Downloads a program and runs it.
    builds: str = ""
    launches: str = ""  # As builds, but the words that follow are a command, which may say more.
    writes: str = ""
    local: str = ""  # Exceptions to a shorter pattern.
    valued: str = ""  # Options that take a value.
    idle: str = "-h"  # Options with which it stays off the network, besides --help and --version.
    offline: str = ""  # Variables that do the same: NAME if set to true, or NAME=value.
    source: str = ""  # Options and variables that name where it downloads from, first one first.
    extra: str = ""  # Options that name further sources.
    style: Style = "getopt"
    # For what verbs cannot tell. It is given the arguments after the verb.
    refine: Callable[[Verdict, Arguments], Verdict] | None = None

    def but(self, names: str, **changes: str) -> "Tool":
        """A row for a close relative."""
        return replace(self, names=names, **changes)  # type: ignore[arg-type]

    @functools.cached_property
    def valued_options(self) -> frozenset[str]:
        words = f"{self.valued} {self.source} {self.extra}".split()
        return frozenset(word for word in words if word.startswith("-"))

    @functools.cached_property
    def patterns(self) -> list[Pattern]:
        patterns = []
        for column in ("local", "writes", "downloads", "runs", "launches", "builds"):
            for words in filter(None, map(str.split, getattr(self, column).split(","))):
                options = words.pop().split("|") if words[-1].startswith("-") else ()
                patterns.append(Pattern(tuple(w for w in words if w != "."), (*options,), column))
        return sorted(
            patterns,
            key=lambda p: (p.words.count("*") - len(p.words), not p.options, -len(p.words)),
        )
