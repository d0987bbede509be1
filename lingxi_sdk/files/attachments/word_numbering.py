"""The numbers of a Word document's headings and lists, such as 第二章 or 2.1.

The file does not store them, but its text refers to them: "as agreed in 2.1".
"""

import re
from collections import defaultdict
from xml.etree.ElementTree import Element

from .office_xml import by_attribute, find_all, is_on, setting

LEVELS = 9
MAX_SPELLED_NUMBER = 99
"""A higher number is written in digits, whatever its format."""
ROMAN_ONES = ("", "I", "II", "III", "IV", "V", "VI", "VII", "VIII", "IX")
ROMAN_TENS = ("", "X", "XX", "XXX", "XL", "L", "LX", "LXX", "LXXX", "XC")
CHINESE_ONES = ("", *"一二三四五六七八九")
CHINESE_TENS = ("", "十", *(f"{digit}十" for digit in "二三四五六七八九"))
SEQUENCES = {
    "lowerLetter": "abcdefghijklmnopqrstuvwxyz",
    "upperLetter": "ABCDEFGHIJKLMNOPQRSTUVWXYZ",
    "ideographTraditional": "甲乙丙丁戊己庚辛壬癸",
    "decimalEnclosedCircle": "①②③④⑤⑥⑦⑧⑨⑩",
    "decimalEnclosedCircleChinese": "①②③④⑤⑥⑦⑧⑨⑩",
}


class Numbering:
    """A paragraph names a list, which names a definition. Lists that share one count together."""

    def __init__(self, numbering: Element) -> None:
        self._lists = by_attribute(numbering, "num", "numId")
        self._definitions = by_attribute(numbering, "abstractNum", "abstractNumId")
        self._linked = {setting(one, "styleLink"): one for one in self._definitions.values()}
        self._counts: defaultdict[Element, dict[int, int]] = defaultdict(dict)
        self._levels: dict[str, dict[str, Element]] = {}

    def next_label(self, list_id: str, depth: int) -> str:
        """Count one more paragraph of the list, and return what Word shows before it."""
        if (definition := self._definition(list_id)) is None:
            return ""
        counts = self._counts[definition]
        if list_id not in self._levels:
            self._start_list(list_id, definition)
        levels = self._levels[list_id]
        if (level := levels.get(str(depth))) is None:
            return ""
        for outer in range(depth):
            counts.setdefault(outer, _start(levels.get(str(outer), level)))
        counts[depth] = counts[depth] + 1 if depth in counts else _start(level)
        for inner in range(depth + 1, LEVELS):
            counts.pop(inner, None)
        if setting(level, "numFmt") == "bullet":
            return "-"

        def number(placeholder: re.Match[str]) -> str:
            shown = int(placeholder[1]) - 1
            format = setting(levels.get(str(shown), level), "numFmt")
            return _spell(counts.get(shown, 0), "decimal" if is_on(level, "isLgl") else format)

        return re.sub(r"%(\d)", number, setting(level, "lvlText"))

    def _definition(self, list_id: str) -> Element | None:
        if list_id not in self._lists:
            return None
        definition = self._definitions.get(setting(self._lists[list_id], "abstractNumId"))
        link = definition is not None and setting(definition, "numStyleLink")
        return self._linked.get(link) if link else definition

    def _start_list(self, list_id: str, definition: Element) -> None:
        """A list may have levels of its own, and may restart the count."""
        own = self._lists[list_id]
        own_levels = by_attribute(own, "lvlOverride/lvl", "ilvl")
        self._levels[list_id] = by_attribute(definition, "lvl", "ilvl") | own_levels
        for depth, override in by_attribute(own, "lvlOverride", "ilvl").items():
            if find_all(override, "startOverride"):
                self._counts[definition][int(depth)] = int(setting(override, "startOverride")) - 1


def _start(level: Element) -> int:
    return int(setting(level, "start") or 0)


def _spell(number: int, format: str) -> str:
    if format == "none":
        return ""
    if not 0 < number <= MAX_SPELLED_NUMBER:
        return str(number)
    tens, ones = divmod(number, 10)
    if format.endswith("Roman"):
        roman = ROMAN_TENS[tens] + ROMAN_ONES[ones]
        return roman.lower() if format == "lowerRoman" else roman
    if "Counting" in format:  # Chinese, Taiwanese or Japanese.
        return CHINESE_TENS[tens] + CHINESE_ONES[ones]
    if number <= len(SEQUENCES.get(format, "")):
        return SEQUENCES[format][number - 1]
    return f"{number:02}" if format == "decimalZero" else str(number)
