"""Split a command's arguments into options and operands, the way its tool would."""

from collections.abc import Collection, Sequence
from typing import Literal, NamedTuple

# getopt: -abc is three options. long: -abc is one. cmdlet: -Abc is one, in any case, and may be
# cut short.
Style = Literal["getopt", "long", "cmdlet"]


class Option(NamedTuple):
    name: str
    value: str | None
    span: range  # Of the words that spell it.


class Arguments(NamedTuple):
    options: tuple[Option, ...] = ()
    operands: tuple[str, ...] = ()
    positions: tuple[int, ...] = ()  # Of the operands.

    def has(self, *names: str) -> bool:
        return any(name in names and value != "false" for name, value, _ in self.options)

    def values(self, *names: str) -> list[str]:
        return [value for name, value, _ in self.options if name in names and value is not None]

    def up_to(self, count: int) -> "Arguments":
        """Without what follows the first `count` operands, which is another program's business."""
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
) -> Arguments:
    """Read argv from `start`, up to `limit` operands. The `valued` options take a value."""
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
            for name, value in _options_in(word, valued, style):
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
