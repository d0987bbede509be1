"""Rewriting the cells of an xlsx file that calamine would give a wrong value for."""

import re
from xml.etree.ElementTree import fromstring
from xml.sax.saxutils import escape

from .formatting import formatted, written_out
from .office_xml import find_all, is_on, setting

# XlsxWriter marks its workbooks like this, and saves 0 for each formula that it has no value for.
ZERO_MEANS_UNKNOWN = re.compile(rb'<calcPr calcId="124519"[^>]* fullCalcOnLoad="1"')
NOT_CALCULATED = b"[formula, not calculated]"

# Some libraries give each tag a prefix, as in <x:c>.
END_OF_FORMULA = re.compile(
    rb"f>\s*(?:<(?:\w+:)?v ?/>|<(?:\w+:)?v>(?P<zero>0)?</(?:\w+:)?v>)?\s*</(?:\w+:)?c>"
)
FORMULA_CELL = re.compile(
    rb"<(?P<x>(?:\w+:)?)c(?P<attributes>(?: [^<>/]*)?)>\s*"
    rb"<(?P=x)f(?: [^<>]*?)?(?:/>|>(?P<formula>[^<]*)</(?P=x)f>)\s*"
    rb"(?:<(?P=x)v ?/>|<(?P=x)v>(?P<zero>0)?</(?P=x)v>)?\s*</(?P=x)c>"
)
CELL_TYPE = re.compile(rb' t="\w+"')
SCRIPT_OR_STRIKE = re.compile(rb'vertAlign val="su|strike(?: val="(?:1|true)")? ?/>')
RICH_TEXT = re.compile(
    rb"<(?P<x>(?:\w+:)?)(?P<tag>si|is)>(?P<runs>(?=[^<]*<(?P=x)[rt][ >]).*?)</(?P=x)(?P=tag)>",
    re.DOTALL,
)


def may_be_misread(xml: bytes, zero_means_unknown: bool) -> bool:
    """A quick test on a piece of a sheet or of the shared strings."""
    has_runs = b"rPr>" in xml
    return bool(has_runs and SCRIPT_OR_STRIKE.search(xml)) or any(
        zero_means_unknown or not formula["zero"] for formula in END_OF_FORMULA.finditer(xml)
    )


def rewritten(xml: bytes, zero_means_unknown: bool) -> bytes:
    """A formula that was never calculated says so, and raised or struck text is marked."""

    def formula_cell(cell: re.Match[bytes]) -> bytes:
        is_empty_text = b't="str"' in cell["attributes"] and not cell["zero"]
        if is_empty_text or (cell["zero"] and not zero_means_unknown):
            return cell[0]
        text = NOT_CALCULATED + (b" =" + cell["formula"] if cell["formula"] else b"")
        x, attributes = cell["x"], CELL_TYPE.sub(b"", cell["attributes"])
        return b'<%bc%b t="str"><%bv>%b</%bv></%bc>' % (x, attributes, x, text, x, x)

    xml = FORMULA_CELL.sub(formula_cell, xml)
    return RICH_TEXT.sub(_rich_text, xml) if SCRIPT_OR_STRIKE.search(xml) else xml


def _rich_text(found: re.Match[bytes]) -> bytes:
    if not SCRIPT_OR_STRIKE.search(found[0]):
        return found[0]
    x, tag = found["x"], found["tag"]
    whole = fromstring(b'<all xmlns:%b="x">%b</all>' % (x.rstrip(b":") or b"x", found["runs"]))
    runs = (
        formatted(
            run.findtext("{*}t", ""),
            is_raised=setting(run, "rPr/vertAlign") == "superscript",
            is_lowered=setting(run, "rPr/vertAlign") == "subscript",
            is_struck=is_on(run, "rPr/strike"),
        )
        for run in find_all(whole, "r")
    )
    text = escape(whole.findtext("{*}t", "") + written_out("".join(runs))).encode()
    return b'<%b%b><%bt xml:space="preserve">%b</%bt></%b%b>' % (x, tag, x, text, x, x, tag)
