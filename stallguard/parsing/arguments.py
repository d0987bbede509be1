"""Split a command's arguments into options and operands, the way its tool would."""

from collections.abc import Collection, Mapping, Sequence
from typing import Literal, NamedTuple

# How `-abc` is read. getopt: as three options. long: as one. cmdlet: as one, in any letter case,
# and perhaps abbreviated.
Style = Literal["getopt", "long", "cmdlet"]


class Option(NamedTuple):
    name: str
    value: str | None
    span: range  # The indexes in argv of its words.


class Arguments(NamedTuple):
    options: tuple[Option, ...] = ()
    operands: tuple[str, ...] = ()
    positions: tuple[int, ...] = ()  # The index in argv of each operand.

    def has(self, *names: str) -> bool:
        return any(name in names and value != "false" for name, value, _ in self.options)

    def values(self, *names: str) -> list[str]:
        return [value for name, value, _ in self.options if name in names and value is not None]

    def up_to(self, count: int) -> "Arguments":
        """Drop everything after the first `count` operands, as it is meant for another program."""
        if count > len(self.operands):
            return self
        options = tuple(o for o in self.options if o.span.start < self.positions[count - 1])
        return Arguments(options, self.operands[:count], self.positions[:count])

    def after(self, count: int) -> "Arguments":
        return Arguments(self.options, self.operands[count:], self.positions[count:])


def split(
    argv: Sequence[str],
    start: int,
    valued: Collection[str],
    style: Style = "getopt",
    limit: int | None = None,
    full_names: Mapping[str, str] = {},
) -> Arguments:
    """Read argv from `start`, up to `limit` operands.

    The `valued` options take a value. `full_names` gives the option for each abbreviation.
    """
    options: list[Option] = []
    positions: list[int] = []
    index, only_operands = start, False
    while index < len(argv) and len(positions) != limit:
        word, end = argv[index], index + 1
        if only_operands or len(word) < 2 or word[0] != "-":
            positions.append(index)
        elif word == "--":
            only_operands = True
        else:
            for typed, value in _options_in(word, valued, style):
                name = full_names.get(typed, typed)
                if value is None and name in valued and end < len(argv):
                    value, end = argv[end], end + 1
                options.append(Option(name, value, range(index, end)))
        index = end
    return Arguments(tuple(options), tuple(argv[i] for i in positions), tuple(positions))


def _options_in(word: str, valued: Collection[str], style: Style) -> list[tuple[str, str | None]]:
    if style == "cmdlet":
        name, _, value = word.partition(":")
        name = name.lower()
        fitting = [known for known in valued if known.startswith(name)]
        return [(min(fitting, key=len, default=name), value or None)]
    if style == "long" or word[1] == "-":
        name, equals, value = word.partition("=")
        return [(name, value if equals else None)]
    found: list[tuple[str, str | None]] = []
    for index, letter in enumerate(word[1:], 2):
        if f"-{letter}" in valued:
            return [*found, (f"-{letter}", word[index:].removeprefix("=") or None)]
        found.append((f"-{letter}", None))
    return found
