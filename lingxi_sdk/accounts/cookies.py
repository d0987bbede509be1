"""The `wps_sid` cookie, from whatever people paste. No message here repeats the value."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote

from ..errors import WHERE_TO_COPY, BadRequestError
from ..i18n import say

WRAPPING = " \t\r\n\u00a0\u3000\ufeff\u200b\"'`“”‘’;"
NAMED_VALUE = re.compile(
    r"""(?<![\w-])(?:lingxi_)?wps_sid["']?\s*[=:：\t]\s*["']?([^;,\t"']*)""", re.IGNORECASE
)
# A shorter value comes from a test. It is hidden only as a whole word, or it would garble text.
SHORTEST_REAL_COOKIE = 8
COOKIE_OCTETS = re.compile(r"[!#-+\--:<-\[\]-~]+")


@dataclass(frozen=True)
class Cookie:
    value: str = field(repr=False)

    @property
    def header(self) -> str:
        return f"wps_sid={self.value}"

    def redact(self, text: str) -> str:
        """Hide the value in text that the service wrote, in case it quotes the request."""
        for spelling in {self.value, quote(self.value, safe="")}:
            edge = r"\b" if len(spelling) < SHORTEST_REAL_COOKIE else ""
            text = re.sub(edge + re.escape(spelling) + edge, "***", text)
        return text


def parse_cookies(pasted: str | Iterable[str]) -> list[Cookie]:
    """Each text is a Cookie line, or a comma-separated list of values or `wps_sid=...` pairs."""
    is_several = isinstance(pasted, Iterable) and not isinstance(pasted, str | Mapping)
    texts: list[Any] = list(pasted) if is_several else [pasted]
    if not all(isinstance(text, str) for text in texts):
        raise _refusal("must be a string, or a list of them", "应为字符串或字符串列表")
    values = [value for text in texts for value in _values(text.strip(WRAPPING))]
    return [Cookie(value) for value in dict.fromkeys(values)]


def _values(text: str) -> list[str]:
    if re.search(r"[\x00-\x08\x0a-\x1f\x7f]", text):
        raise _refusal("holds a line break or control character", "含有换行或控制字符")
    if ";" in text or text.lower().startswith("cookie:"):
        values = NAMED_VALUE.findall(text)
        if not values:
            raise _refusal("line has no wps_sid in it", "中没有 wps_sid")
    else:
        pieces = [piece for piece in re.split("[,，]", text) if piece.strip(WRAPPING)]
        values = [named[1] if (named := NAMED_VALUE.search(piece)) else piece for piece in pieces]
    values = [value.strip(WRAPPING) for value in values]
    if not all(map(COOKIE_OCTETS.fullmatch, values)):
        raise _refusal("is empty, or holds a space or non-ASCII text", "为空，或含有空格或非法字符")
    return values


def _refusal(english: str, chinese: str) -> BadRequestError:
    return BadRequestError(
        say(f"The cookie {english}. ", f"Cookie {chinese}。") + say(*WHERE_TO_COPY)
    )
