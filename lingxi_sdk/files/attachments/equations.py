"""Office's equations as LaTeX, through pandoc.

The pure Python converters that we tried change values: they read [0, 1) as 01, or drop a term.
"""

import io
import json
import subprocess
import zipfile
from collections.abc import Iterator, Sequence
from typing import Any
from xml.etree.ElementTree import Element, SubElement, tostring

from .formatting import not_included
from .office_xml import attribute, is_on, tag_of

MATH = "{http://schemas.openxmlformats.org/officeDocument/2006/math}"
WORD = "{http://schemas.openxmlformats.org/wordprocessingml/2006/main}"
MAIN_PART = """<Relationships xmlns="http://schemas.openxmlformats.org/package/2006/relationships">
<Relationship Id="main" Target="word/document.xml"
Type="http://schemas.openxmlformats.org/officeDocument/2006/relationships/officeDocument"/>
</Relationships>"""
DOCUMENT = (
    f'<w:document xmlns:w="{WORD[1:-1]}" xmlns:m="{MATH[1:-1]}"><w:body>{{}}</w:body></w:document>'
)
PANDOC_SECONDS = 60
STRIKES = ("strike", "dstrike", "strikeH", "strikeV", "strikeBLTR", "strikeTLBR")
NOT_READ = not_included("equation")


def to_latex(equations: Sequence[Element]) -> list[str]:
    """For each `oMath` element, `$LaTeX$` or a mark that it was not read."""
    if not equations:
        return []
    try:
        paragraphs = _convert(_as_document(equations))
    except (ImportError, OSError, subprocess.SubprocessError):  # Some systems have no pandoc.
        return [NOT_READ] * len(equations)
    return [
        NOT_READ if _is_struck(equation) or not latex else f"${latex}$"
        for equation, latex in zip(equations, paragraphs, strict=True)
    ]


def _convert(document: bytes) -> list[str]:
    import pypandoc  # type: ignore[import-untyped]

    command = [pypandoc.get_pandoc_path(), "--sandbox", "--from=docx", "--to=json"]
    done = subprocess.run(
        command, input=document, capture_output=True, check=True, timeout=PANDOC_SECONDS
    )
    return [_latex_in(block["c"]) for block in json.loads(done.stdout)["blocks"]]


def _latex_in(paragraph: list[dict[str, Any]]) -> str:
    """On one line, and without a final `\\ `, whose backslash would escape the closing `$`."""
    latex = " ".join(inline["c"][1] for inline in paragraph if inline["t"] == "Math")
    return " ".join(latex.split()).rstrip("\\ ")


def _as_document(equations: Sequence[Element]) -> bytes:
    """One paragraph for each. It starts with a letter, since pandoc drops an empty paragraph."""
    paragraphs = []
    for equation in equations:
        math = Element("m:oMath")
        _copy_content(equation, math)
        paragraphs.append(f"<w:p><w:r><w:t>x</w:t></w:r>{tostring(math, 'unicode')}</w:p>")
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("_rels/.rels", MAIN_PART)
        archive.writestr("word/document.xml", DOCUMENT.format("".join(paragraphs)))
    return file.getvalue()


def _copy_content(source: Element, target: Element) -> None:
    for child in _visible_children(source):
        copy = SubElement(target, f"m:{tag_of(child)}")
        if any(name.endswith("val") for name in child.keys()):  # noqa: SIM118
            copy.set("m:val", attribute(child, "val"))
        copy.text = child.text if tag_of(child) == "t" else None
        _copy_content(child, copy)


def _visible_children(parent: Element) -> Iterator[Element]:
    """With tracked changes accepted, and ordinary text as part of the equation."""
    for child in parent:
        tag = tag_of(child)
        if tag in ("del", "moveFrom") or is_on(child, "rPr/vanish"):
            continue
        if "/math}" in child.tag or tag in ("r", "t"):
            yield child
        elif tag != "rPr":
            yield from _visible_children(child)


def _is_struck(equation: Element) -> bool:
    """pandoc would drop the line. Word sets it in a child element, and a slide in an attribute."""
    formats = [*equation.iterfind(".//{*}rPr"), *equation.iterfind(".//{*}borderBoxPr")]
    return any(
        one.get("strike", "noStrike") != "noStrike" or any(is_on(one, line) for line in STRIKES)
        for one in formats
    )
