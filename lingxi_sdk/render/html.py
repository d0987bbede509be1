"""A run as HTML for notebooks. Whatever the model wrote stays text."""

import base64
import functools
import mimetypes
from collections.abc import Iterable
from contextlib import suppress
from typing import TYPE_CHECKING

from ..events import FileSaved
from ..i18n import say

if TYPE_CHECKING:
    from markdown_it import MarkdownIt

MAX_INLINE_BYTES = 20 * 2**20
CODE_STYLE = "margin:.5em 0;padding:.6em;border:1px solid #8884;border-radius:4px"
IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp", "image/svg+xml")


def to_html(markdown: str, reasoning: str = "", files: Iterable[FileSaved] = ()) -> str:
    """Folded reasoning, the rendered Markdown, then the images among `files`."""
    from markdown_it.common.utils import escapeHtml

    pieces = []
    if reasoning:
        pieces.append(
            f'<details style="opacity:.7"><summary>{say("Reasoning", "思考过程")}</summary>'
            f'<div style="white-space:pre-wrap">{escapeHtml(reasoning)}</div></details>'
        )
    pieces.append(_parser().render(markdown).replace("<pre>", f'<pre style="{CODE_STYLE}">'))
    room = MAX_INLINE_BYTES
    for file in files:
        kind = mimetypes.guess_type(file.path.name)[0]
        if kind in IMAGE_TYPES and file.size <= room:
            room -= file.size
            with suppress(OSError):  # The user may have moved it since.
                source = f"data:{kind};base64,{base64.b64encode(file.path.read_bytes()).decode()}"
                name = escapeHtml(file.path.name)
                pieces.append(f'<p><img src="{source}" alt="{name}" style="max-width:100%"></p>')
    return "\n".join(pieces)


@functools.cache
def _parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt

    # An image that the model names would make the browser fetch any address unasked.
    return MarkdownIt("js-default").disable("image")
