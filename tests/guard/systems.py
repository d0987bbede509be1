"""Cut what Linux shows of a process down to what other systems show."""

from stallguard.sampling import Connection, Reading, Wait, counts


def uncounted(reading):
    """Behind a local proxy, where no count can be had: only what the process writes."""
    connections = tuple(
        each if each.phase == "connecting" else Connection(each.key, open=each.open, port=each.port)
        for each in reading.connections
    )
    written = reading.written or 0  # Files and pipes are not told apart.
    wait = reading.wait if reading.wait is Wait.STOPPED else None
    return Reading(
        cpu=reading.cpu,
        memory=reading.memory,
        written=written,
        stored=written,
        connections=connections,
        wait=wait,
        offline=reading.offline,
        saving=reading.saving,
    )


def counted(reading):
    """Windows and macOS at their best: each connection's bytes, but nothing about threads."""
    found = {c.key: counts.Count(c.received, c.sent, c.unread) for c in reading.connections}
    reading = uncounted(reading)
    return reading._replace(connections=counts.counted(reading.connections, found))


SYSTEMS = {"counted": counted, "uncounted": uncounted}


def as_seen_by(system, recording):
    def cut(process):
        return process._replace(reading=process.reading and SYSTEMS[system](process.reading))

    shots = [
        each._replace(processes=tuple(map(cut, each.processes))) for each in recording.snapshots
    ]
    return recording._replace(snapshots=shots)
