"""Add byte counts to psutil's connections, on systems where the two come from different places."""

from collections.abc import Hashable, Iterable, Mapping
from typing import NamedTuple

from stallguard.sampling.reading import HANDSHAKE, Connection, Phase


class Count(NamedTuple):
    """What is known of one connection's bytes. The fields are those of Connection."""

    received: int | None = None
    sent: int = 0
    unread: int = 0


# By protocol and local port, as in ("tcp", 50147), which is how `portable.connections` keys them.
Counts = Mapping[Hashable, Count]


def counted(connections: Iterable[Connection], counts: Counts) -> tuple[Connection, ...]:
    """A connection that has no count stays uncounted, which is not the same as silent."""
    return tuple(_with_count(each, counts.get(each.key)) for each in connections)


def _with_count(connection: Connection, count: Count | None) -> Connection:
    if count is None or connection.phase == "connecting":
        return connection
    received, sent, unread = count
    # These systems do not tell which side spoke last. But a client that has heard less than it
    # has said, and no more than a handshake, has had no reply yet.
    is_waiting = received is not None and received <= min(sent, HANDSHAKE)
    phase: Phase | None = "waiting" if is_waiting else None
    return connection._replace(received=received, sent=sent, unread=unread, phase=phase)
