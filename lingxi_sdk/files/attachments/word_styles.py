"""What a Word document's styles do to a paragraph or a run of text."""

from collections.abc import Iterator
from typing import NamedTuple
from xml.etree.ElementTree import Element

from .office_xml import attribute, by_attribute, find_all, is_on, setting

MAX_STYLE_DEPTH = 10
SCRIPT_HALF_POINTS = 7
"""Text that is raised or lowered by less is only being aligned."""


class Around(NamedTuple):
    """The ids of the styles around a run."""

    table: str = ""
    paragraph: str = ""


class Look(NamedTuple):
    """Only the formatting that changes the meaning."""

    is_hidden: bool
    is_struck: bool
    is_raised: bool
    is_lowered: bool
    font: str


class Styles:
    def __init__(self, styles: Element) -> None:
        self._by_id = by_attribute(styles, "style", "styleId")
        self._defaults = find_all(styles, "docDefaults/rPrDefault/rPr")
        self._default_for = {
            attribute(style, "type"): style_id
            for style_id, style in self._by_id.items()
            if attribute(style, "default") in ("1", "true", "on")
        }
        self._looks: dict[object, Look] = {}
        """A document has many runs, but few ways to format them."""

    def of_paragraph(self, paragraph: Element) -> str:
        return setting(paragraph, "pPr/pStyle") or self._default_for.get("paragraph", "")

    def lineage(self, style_id: str) -> Iterator[Element]:
        """The style, then the one that it is based on, and so on."""
        for _ in range(MAX_STYLE_DEPTH):
            if style_id not in self._by_id:
                return
            yield (style := self._by_id[style_id])
            style_id = setting(style, "basedOn")

    def look(self, own: list[Element], around: Around) -> Look:
        """`own` holds the run's `rPr`, if it has one."""
        key = around, *((one.tag, *one.items()) for formatting in own for one in formatting)
        if key not in self._looks:
            self._looks[key] = self._resolve(own, around)
        return self._looks[key]

    def _resolve(self, own: list[Element], around: Around) -> Look:
        character_style = setting(own[0], "rStyle") if own else ""
        levels = [
            [found for style in self.lineage(style_id) for found in find_all(style, "rPr")]
            for style_id in (character_style, around.paragraph, around.table)
        ]
        nearest_first = [*own, *(one for level in levels for one in level), *self._defaults]

        def value(tag: str, name: str = "val") -> str:
            found = (one for source in nearest_first for one in find_all(source, tag))
            return next(filter(None, (attribute(one, name) for one in found)), "")

        def is_set(tag: str) -> bool:
            """Styles toggle it: two that both hide a text show it (ECMA-376, 17.7.3)."""
            if own and find_all(own[0], tag):
                return is_on(own[0], tag)
            toggles = [level for level in levels if _first_switch(level, tag)]
            return _first_switch(self._defaults, tag) or len(toggles) % 2 == 1

        position, align = value("position"), value("vertAlign")
        height = int(position) if position.removeprefix("-").isdecimal() else 0
        return Look(
            is_hidden=is_set("vanish"),
            is_struck=is_set("strike") or _first_switch(nearest_first, "dstrike"),
            is_raised=align == "superscript" or height >= SCRIPT_HALF_POINTS,
            is_lowered=align == "subscript" or height <= -SCRIPT_HALF_POINTS,
            font=value("rFonts", "ascii"),
        )


def _first_switch(sources: list[Element], tag: str) -> bool:
    return next((is_on(source, tag) for source in sources if find_all(source, tag)), False)
