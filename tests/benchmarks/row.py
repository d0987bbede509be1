from typing import NamedTuple


class Row(NamedTuple):
    """One measurement beside its peer. Every field but `met` is text with its unit."""

    work: str
    ours: str
    peer: str
    result: str
    target: str
    met: bool
