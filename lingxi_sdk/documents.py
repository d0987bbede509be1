"""The versioned JSON in which results and conversations are saved."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import PurePath
from typing import Any

from .errors import bad_input

FORMAT_VERSION = 1


def dump(document: dict[str, Any]) -> str:
    return json.dumps(to_plain({"version": FORMAT_VERSION, **document}), ensure_ascii=False)


def to_plain(value: Any) -> Any:
    """`value` in JSON's types."""
    import msgspec  # Not needed at start-up.

    return msgspec.to_builtins(value, enc_hook=_encode, str_keys=True)


@contextmanager
def loading(text: str | bytes, kind: str) -> Iterator[dict[str, Any]]:
    """Yield the document. A mistake in it, also one that the body finds, becomes a clear error."""
    import msgspec

    try:
        document = json.loads(text.removeprefix("\ufeff") if isinstance(text, str) else text)
        if document["version"] != FORMAT_VERSION:
            raise ValueError(
                f"version {document['version']!r}; this release reads {FORMAT_VERSION}"
            )
        yield document
    except (msgspec.ValidationError, ValueError, LookupError, TypeError, RecursionError) as error:
        cause = f"{type(error).__name__}: {error}"
        raise bad_input(
            f"This is not the JSON of a {kind} ({cause}).", f"这不是 {kind} 的 JSON（{cause}）。"
        ) from None


def convert(value: Any, kind: Any) -> Any:
    """Check part of a document against a type, and build that type."""
    import msgspec

    return msgspec.convert(value, kind, dec_hook=lambda path_type, text: path_type(text))


def _encode(value: Any) -> Any:
    if isinstance(value, PurePath) or not hasattr(value, "model_dump"):
        return str(value)
    return value.model_dump(mode="json", by_alias=True)  # A pydantic model in `parsed`.
