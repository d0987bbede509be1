"""If a tool gives up mid-file and starts again from zero, the silence of its attempts adds up."""

from collections.abc import Hashable, Iterable, Mapping
from typing import NamedTuple

from stallguard.detect.progress_meter import HICCUP, Meter
from stallguard.sampling.reading import HANDSHAKE, Connection, Reading

# A tool's own timeout often equals our budget, and then it fires just before ours does.
NEARLY_SPENT = 0.9


class _Cut(NamedTuple):
    """A transfer that has gone silent mid-file."""

    received: Mapping[Hashable, int]  # On each of its connections.
    total: int  # On all connections so far.
    file_size: int | None
    silent: float
    time: float


class Attempts:
    def __init__(self) -> None:
        self._cut: _Cut | None = None  # In this attempt,
        self._abandoned: _Cut | None = None  # and in the one before.

    def carry(self, meter: Meter, awaited: list[Connection], readings: Iterable[Reading]) -> None:
        """Charge the silence of earlier attempts, unless this one has come further."""
        sizes = [each.file_size for each in readings if each.file_size is not None]
        file_size, total = sum(sizes) if sizes else None, meter.received or 0
        large = {c.key: c.received for c in awaited if c.received and c.received > HANDSHAKE}
        if self._cut and self._cut.received.keys() - large.keys():
            self._abandoned, self._cut = self._cut, None
        meter.carried = 0
        if not large:
            return
        if (before := self._abandoned) and meter.heard_at > before.time:
            has_more = total - before.total > sum(before.received.values()) + HANDSHAKE
            if file_size is None or before.file_size is None:  # A resume would not show.
                has_resumed = before.silent < NEARLY_SPENT * meter.budget
            else:
                has_resumed = file_size > before.file_size + HANDSHAKE
            meter.carried = 0 if has_more or has_resumed else before.silent
        if meter.silent >= HICCUP:
            self._cut = _Cut(large, total, file_size, meter.silent, meter.time)
        elif self._cut and any(large[key] > size for key, size in self._cut.received.items()):
            self._cut = None
