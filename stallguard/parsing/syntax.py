"""What the readers of both shells share."""

import functools
import importlib
import itertools
import re
import shlex
from collections.abc import Mapping
from typing import NamedTuple

from tree_sitter import Language, Node, Parser

from stallguard.parsing.step import Word

# Stands for a substitution's output, and is harmless if a nested shell reads it again.
UNKNOWN = "$(…)"

# Past these, a variable's value counts as unknown: `A=$A$A` must not fill the memory.
MAX_VARIABLES = 256
MAX_VALUE = 2048
MAX_DEPTH = 64

_CHUNK = 1024  # Bytes that the parser is given at a time.
_SHORT = 8 * _CHUNK  # Input up to this size is quick to parse, however broken it is.
_REREADS = 50  # Sound input is read only a few times.


class Place(NamedTuple):
    """Where in a line a command stands."""

    piped: bool = False
    background: bool = False
    depth: int = 0  # How many substitutions enclose it.

    def within(self, piped: bool = False, background: bool = False) -> "Place":
        return Place(self.piped or piped, self.background or background, self.depth)

    def substituted(self) -> "Place":
        if self.depth >= MAX_DEPTH:
            raise ValueError(f"the command nests more than the limit of {MAX_DEPTH} substitutions")
        return Place(True, self.background, self.depth + 1)


class Command(NamedTuple):
    argv: tuple[str, ...]
    env: Mapping[str, str]
    stdin: str | None = None  # Text that the line itself feeds it.
    place: Place = Place()
    output: tuple[str, str] | None = None  # Its stdout's redirection: the operator and the file.


class LineVariables:
    """The variables that a line has set so far."""

    def __init__(self, exported: Mapping[str, str]) -> None:
        self.values = dict(exported)
        self.exported = exported  # Replaced and never changed, since commands share it.

    def set(self, name: str, value: str, export: bool = False) -> None:
        if name in self.values or len(self.values) < MAX_VARIABLES:
            self.values[name] = value = value if len(value) <= MAX_VALUE else UNKNOWN
            if export or name in self.exported:
                self.exported = {**self.exported, name: value}


def parse(grammar: str, source: bytes | bytearray) -> Node:
    # A parser is cheap to make, and cannot be shared between threads.
    parser = Parser(_language(grammar))
    if len(source) > _SHORT:
        # After some syntax errors, a grammar rereads the input so often that it takes minutes.
        # A first parse counts the reads, and cuts the input off if there are too many.
        reads, limit = itertools.count(), _REREADS * len(source) // _CHUNK
        parser.parse(lambda at, _: bytes(source[at : at + _CHUNK]) if next(reads) < limit else b"")
        if next(reads) > limit:
            raise ValueError("the command has more syntax errors than the limit on parsing allows")
    return parser.parse(source).root_node


def encode(script: str) -> bytes:
    """With Unix line endings, and a final one, which the grammars need."""
    return script.removeprefix("\ufeff").replace("\r\n", "\n").encode(errors="replace") + b"\n"


def spell(word: str, shell: str, quoted: bool = False) -> str:
    """A word as it was typed, or else quoted so that `shell` reads it back unchanged."""
    if isinstance(word, Word) and not quoted:
        return word.typed
    if shell == "posix":
        if "'" in word and not set(word) & set('"$`!\\'):
            return f'"{word}"'  # Easier to read than an escaped single quote.
        return shlex.quote(word)
    plain = not quoted and re.fullmatch(r"-\w+|(--|[^\W\d])[\w:/\\.=+-]*", word)
    return word if plain else "'" + re.sub("['‘’‚‛]", r"\g<0>\g<0>", word) + "'"


@functools.cache
def _language(grammar: str) -> Language:
    return Language(importlib.import_module(f"tree_sitter_{grammar}").language())
