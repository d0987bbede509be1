"""A chart's data as CSV, from the copy of it that the chart's XML holds."""

import re
from datetime import datetime, time, timedelta
from xml.etree.ElementTree import Element

from .formatting import not_included
from .office_xml import find_all, is_on, setting
from .tables import plain_number, to_csv

MAX_POINTS = 2**20
"""The rows of a sheet."""
LITERALS_IN_FORMAT = re.compile(r'"[^"]*"|\[[^\]]*\]|[\\_*].|General|G/通用格式', re.IGNORECASE)
DAY_ZERO, DAY_ZERO_OF_1904 = datetime(1899, 12, 30), datetime(1904, 1, 1)
SECONDS_PER_DAY = 24 * 60 * 60


def read_chart(chart: Element) -> str:
    """A row of categories or X values, then a row for each series that has those."""
    day_zero = DAY_ZERO_OF_1904 if is_on(chart, "date1904") else DAY_ZERO
    axis_formats = find_all(chart, "chart/plotArea/dateAx/numFmt")
    axis_format = "".join(one.get("formatCode", "") for one in axis_formats)
    rows: list[list[str]] = []
    last_header = None
    for series in chart.iterfind(".//{*}ser"):

        def points(tag: str, number_format: str = "", series: Element = series) -> list[str]:
            return _points(find_all(series, tag), number_format, day_zero)

        name = " ".join(points("tx")) or series.findtext("{*}tx/{*}v", "")
        header = ["x", *points("xVal")] if points("xVal") else ["", *points("cat", axis_format)]
        if header != last_header:
            rows.append(last_header := header)
        rows.append([name, *(points("val") or points("yVal") or [not_included("data")])])
        if sizes := points("bubbleSize"):
            rows.append([f"{name} (size)", *sizes])
    title = "".join(one.text or "" for one in chart.iterfind("{*}chart/{*}title//{*}t"))
    return f"[chart] {title}\n{to_csv(rows)}".rstrip("\n")


def _points(sources: list[Element], number_format: str, day_zero: datetime) -> list[str]:
    if not sources:
        return []
    source = sources[0]
    cache = next(iter(source.iterfind(".//{*}ptCount/..")), source)
    is_text = not (find_all(source, "numRef") or find_all(source, "numLit"))
    own_format = cache.findtext("{*}formatCode", "")
    is_date = re.search("[ymdhs]", LITERALS_IN_FORMAT.sub("", own_format + number_format), re.I)
    points = [""] * min(int(setting(cache, "ptCount") or 0), MAX_POINTS)
    for level in find_all(cache, "lvl") or [cache]:  # Such as quarters, then their years.
        texts = {int(one.get("idx", 0)): one.findtext("{*}v", "") for one in find_all(level, "pt")}
        text = ""
        for index, inner in enumerate(points):
            text = texts.get(index, "" if level is cache else text)
            shown = text if is_text else _number(text, day_zero if is_date else None)
            points[index] = f"{shown} {inner}" if inner else shown
    return points


def _number(text: str, day_zero: datetime | None) -> str:
    try:
        number = float(text)
        if day_zero is None:
            return plain_number(number)
        moment = day_zero + timedelta(seconds=round(number * SECONDS_PER_DAY))
    except (ValueError, OverflowError):  # Empty, or an error such as #N/A.
        return text
    if 0 <= number < 1:
        return str(moment.time())
    return str(moment.date() if moment.time() == time.min else moment)
