"""Adding rows to a DSH patch file, and removing them.

The file is a YAML list that belongs to the user, with comments and `!!js` values. No YAML library
writes all of that back unchanged. So the parser only tells us where each row is, and we edit the
text.
"""

import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import yaml

from stallguard.config.save import replace_file
from stallguard.locales import text as message

Row = dict[str, Any]

NOTE = "# Added by `{} dsh install`. To undo it, run `{} dsh remove`, or delete this row."
NOTE_BEFORE_ROW = re.compile(r"[ ]*# Added by `\w+ dsh install`.*\n\Z")
EMPTY_LIST_NOTE = "# (empty list)"
"""Stands for the file's `[]` while it has our rows, so that `remove` can put it back."""
NOT_UTF8 = re.compile("[\udc80-\udcff]")


class PatchError(Exception):
    """A problem that the user can fix. No file is left half-edited."""


class PatchFile:
    """Changes stay in memory until `save`."""

    def __init__(self, path: Path, lang: str | None = None) -> None:
        self.path, self._lang = path, lang
        data = path.read_bytes() if path.exists() else b""
        self._text = self._saved = data.decode("utf-8", "surrogateescape")
        self._newline = "\r\n" if "\r\n" in self._text else "\n"

    @property
    def rows(self) -> list[Row]:
        """Every value is read as a string, so `!!js` is never run."""
        sequence = self._sequence()
        rows = yaml.BaseLoader("").construct_object(sequence, deep=True) if sequence else []
        return [row if isinstance(row, dict) else {} for row in rows]

    def append(self, row: Row, program: str) -> None:
        before, sequence = self.rows, self._sequence()
        if sequence and sequence.flow_style and sequence.value:  # As in [{…}, {…}].
            end = _end(sequence.value[-1])
            self._splice(end, end, ", " + json.dumps(row, ensure_ascii=False))
        else:
            if sequence and sequence.flow_style:
                self._splice(sequence.start_mark.index, sequence.end_mark.index, EMPTY_LIST_NOTE)
            self._append_lines([NOTE.format(program, program), *_as_yaml(row)])
        self._check([*before, row])

    def remove(self, matches: Callable[[Row], bool]) -> None:
        for index in reversed([i for i, row in enumerate(self.rows) if matches(row)]):
            expected, sequence = self.rows, self._sequence()
            assert sequence, "it has the row"
            del expected[index]
            find = self._flow_span if sequence.flow_style else self._block_span
            self._splice(*find(sequence.value, index), "")
            if not expected and not sequence.flow_style:
                self._restore_empty_list()
            self._check(expected)

    def save(self) -> bool:
        """False if nothing changed."""
        if self._text == self._saved:
            return False
        if self._text or self.path.is_symlink():
            self.path.parent.mkdir(parents=True, exist_ok=True)
            data = (self._text or "[]").encode("utf-8", "surrogateescape")
            replace_file(str(self.path.resolve()), data)
        else:
            self.path.unlink()  # We created it.
        return True

    def _sequence(self) -> yaml.SequenceNode | None:
        try:
            # A comment may be in GBK. One "?" for each such byte keeps all positions right.
            root = yaml.compose(NOT_UTF8.sub("?", self._text), yaml.BaseLoader)
        except (yaml.YAMLError, RecursionError) as error:
            raise self._error("dsh.notYaml", problem=" ".join(str(error).split())) from None
        if isinstance(root, yaml.SequenceNode):
            return root
        if root is None or root.value == "":  # Only comments, perhaps after "---".
            return None
        raise self._error("dsh.notList")

    def _append_lines(self, lines: list[str]) -> None:
        sequence = self._sequence()
        end = sequence.end_mark.index if sequence else len(self._text)
        indent = " " * sequence.start_mark.column if sequence else ""
        is_line_start = self._text[:end].lstrip("\ufeff")[-1:] in ("", "\n")
        block = "".join(indent + line + self._newline for line in lines)
        self._splice(end, end, block if is_line_start else self._newline + block)

    def _block_span(self, nodes: list[yaml.Node], index: int) -> tuple[int, int]:
        """The row's lines, with our note above them."""
        dash = self._text.rfind("-", 0, nodes[index].start_mark.index)
        start = len(self._text[:dash].rstrip(" "))
        note = NOTE_BEFORE_ROW.search(self._text, 0, start)
        line_end = self._text.find("\n", _end(nodes[index]) - 1)
        return note.start() if note else start, len(self._text) if line_end < 0 else line_end + 1

    def _flow_span(self, nodes: list[yaml.Node], index: int) -> tuple[int, int]:
        """The row, with the comma on one side of it."""
        if index > 0:
            return _end(nodes[index - 1]), _end(nodes[index])
        end = nodes[1].start_mark.index if len(nodes) > 1 else _end(nodes[0])
        return nodes[0].start_mark.index, end

    def _restore_empty_list(self) -> None:
        """DSH refuses a file that has only comments."""
        if EMPTY_LIST_NOTE in self._text:
            self._text = self._text.replace(EMPTY_LIST_NOTE, "[]", 1)
        elif self._text:
            self._text += "[]" + self._newline

    def _splice(self, start: int, end: int, new: str) -> None:
        self._text = self._text[:start] + new + self._text[end:]

    def _check(self, expected: list[Row]) -> None:
        """YAML has many forms. Refuse a file in which our edit would change anything else."""
        if self.rows != expected:
            raise self._error("dsh.cannotEdit")

    def _error(self, key: str, **values: str) -> PatchError:
        return PatchError(message(key, self._lang, path=self.path, **values))


def _as_yaml(row: Row) -> list[str]:
    return yaml.safe_dump([row], sort_keys=False, allow_unicode=True).splitlines()


def _end(node: yaml.Node) -> int:
    """Where a node's own text ends. A block's end mark lies after the comments that follow it."""
    if isinstance(node, yaml.CollectionNode) and not node.flow_style:
        last = node.value[-1]
        return _end(last[1] if isinstance(node, yaml.MappingNode) else last)
    return int(node.end_mark.index)
