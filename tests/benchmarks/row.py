from typing import NamedTuple


class Row(NamedTuple):
    """One measurement beside its peer. Every field but `met` is text with its unit."""

    work: str
    ours: str
    peer: str
    result: str
    target: str
    met: bool


def faster(work, ours, peer, target):
    """A row for two times in seconds, where ours should be `target` times shorter."""
    times = (f"{seconds * 1000:,.0f} ms" for seconds in (ours, peer))
    return Row(work, *times, f"{peer / ours:.1f}x", f"{target}x", peer / ours >= target)
