"""A run as HTML for notebooks. Whatever the model wrote stays text."""

import base64
import os
from collections.abc import Iterable
from contextlib import suppress
from typing import Any
from urllib.parse import quote, unquote

from ..events import FileSaved
from ..i18n import say
from .parser import markdown_parser

MAX_INLINE_BYTES = 20 * 2**20
CODE_STYLE = "margin:.5em 0;padding:.6em;border:1px solid #8884;border-radius:4px"
IMAGE_TYPES = {
    ".png": "image/png",
    ".jpg": "image/jpeg",
    ".jpeg": "image/jpeg",
    ".gif": "image/gif",
    ".webp": "image/webp",
    ".svg": "image/svg+xml",
}


def to_html(markdown: str, reasoning: str = "", files: Iterable[FileSaved] = ()) -> str:
    """Folded reasoning, the rendered Markdown, then the images that it did not show itself."""
    page = _Page(list(files))
    pieces = [page.render(markdown)]
    pieces += [f"<p>{image}</p>" for file in page.not_shown() if (image := page.image(file))]
    if reasoning:
        pieces.insert(
            0,
            f'<details style="opacity:.7"><summary>{say("Reasoning", "思考过程")}</summary>'
            f'<div style="white-space:pre-wrap">{_escape(reasoning)}</div></details>',
        )
    return "\n".join(pieces)


class _Page:
    """Points the answer's images and links, which name sandbox paths, at the downloaded files."""

    def __init__(self, files: list[FileSaved]) -> None:
        self._files = files
        self._shown: set[FileSaved] = set()
        self._bytes_left = MAX_INLINE_BYTES

    def render(self, markdown: str) -> str:
        parser = markdown_parser()
        parser.add_render_rule("image", lambda _, tokens, at, *rest: self._image_tag(tokens[at]))
        parser.add_render_rule("link_open", lambda _, tokens, at, *rest: self._link_tag(tokens[at]))
        html: str = parser.render(markdown)
        return html.replace("<pre>", f'<pre style="{CODE_STYLE}">')

    def not_shown(self) -> list[FileSaved]:
        return [file for file in self._files if file not in self._shown]

    def image(self, file: FileSaved) -> str:
        """The file as an inline image, or nothing."""
        kind = IMAGE_TYPES.get(file.path.suffix.lower())
        if kind and file.size <= self._bytes_left:
            with suppress(OSError):  # The user may have moved it since.
                source = f"data:{kind};base64,{base64.b64encode(file.path.read_bytes()).decode()}"
                self._bytes_left -= file.size
                self._shown.add(file)
                return (
                    f'<img src="{source}" alt="{_escape(file.path.name)}" style="max-width:100%">'
                )
        return ""

    def _image_tag(self, token: Any) -> str:
        """Any other image becomes a link, or the browser would fetch its address unasked."""
        address, caption = token.attrs["src"], token.content
        file = self._file_at(address)
        link = f'<a href="{self._href(address)}">{_escape(caption or address)}</a>'
        return (file and self.image(file)) or link

    def _link_tag(self, token: Any) -> str:
        return f'<a href="{self._href(token.attrs["href"])}">'

    def _href(self, address: str) -> str:
        if file := self._file_at(address):
            with suppress(ValueError):  # On Windows, no relative path leads to another drive.
                return quote(os.path.relpath(file.path).replace(os.sep, "/"))
        return _escape(address)

    def _file_at(self, address: str) -> FileSaved | None:
        ending = "/" + unquote(address).removeprefix("sandbox:").removeprefix("./").lstrip("/")
        matches = [file for file in self._files if file.sandbox_path.endswith(ending)]
        return min(matches, key=lambda file: len(file.sandbox_path), default=None)


def _escape(text: str) -> str:
    from markdown_it.common.utils import escapeHtml  # The standard `html` is slower to import.

    return escapeHtml(text)
