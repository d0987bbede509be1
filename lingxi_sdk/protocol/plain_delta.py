"""The shape of nearly every frame: the next piece of a block, with no failure code in it.

Decoding straight into these types is faster than building dicts and searching them. Any other
frame fails to decode here, and takes the general path.
"""

from typing import Any, Literal

import msgspec

NOT_DECODABLE = (msgspec.DecodeError, ValueError, RecursionError)


class _WithoutFailure(msgspec.Struct, kw_only=True, gc=False):
    result: None = None
    code: None = None
    v7code: None = None
    error: None = None


class _Data(_WithoutFailure):
    delta: str
    id: str | int | None = None
    type: str | None = None
    payload: Any = None

    def as_dict(self) -> dict[str, Any]:
        return msgspec.structs.asdict(self)


class _Frame(_WithoutFailure):
    event: Literal["component.content"]
    data: _Data


decode_plain_delta = msgspec.json.Decoder(_Frame).decode
