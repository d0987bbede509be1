"""What python-calamine 0.8, the last release for Python 3.10, needs done to an xlsx file first."""

import io
import re
import zipfile

from .problems import too_many_cells

MAX_CELLS = 50_000_000
"""It reserves 32 bytes for every cell up to the farthest value, and aborts the process if that
much memory is not there."""
LETTERS = 26
# A cell with no value closes itself: <c r="A1" s="2"/>.
WIDE_COLUMN = re.compile(rb'<c r="([A-Z]{2,3})\d+"[^>]*(?<!/)>')
LAST_ROW = re.compile(rb'.*<c r="[A-Z]+(\d+)"[^>]*(?<!/)>', re.DOTALL)
CHINESE_DATE_FORMAT = re.compile(rb'numFmtId="(2[7-9]|3[0-6]|5[0-8])"(?! formatCode)')
PLAIN_DATE_FORMAT = b'numFmtId="22"'


def prepared(xlsx: bytes, label: str) -> bytes:
    """A copy whose Chinese date formats are known ones. A sheet too big for memory is refused."""
    copy = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(xlsx)) as original, zipfile.ZipFile(copy, "w") as archive:
        for name in original.namelist():
            part = original.read(name)
            if name == "xl/styles.xml":
                part = CHINESE_DATE_FORMAT.sub(PLAIN_DATE_FORMAT, part)
            elif name.startswith("xl/worksheets/") and _cells_spanned(part) > MAX_CELLS:
                raise too_many_cells(label)
            archive.writestr(name, part)
    return copy.getvalue()


def _cells_spanned(sheet: bytes) -> int:
    width = max(map(_column_number, set(WIDE_COLUMN.findall(sheet))), default=LETTERS)
    last_row = LAST_ROW.match(sheet)
    return width * int(last_row[1]) if last_row else 0


def _column_number(letters: bytes) -> int:
    number = 0
    for letter in letters:
        number = number * LETTERS + letter - ord("A") + 1
    return number
