"""A recorded series of snapshots, and its file format."""

import json
import os
import shlex
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from stallguard.redact import mask, secrets_of
from stallguard.sampling.reading import Connection, Reading, Wait
from stallguard.sampling.snapshot import Limits, Process, Snapshot, Watched

VERSION = 1


class Trace(NamedTuple):
    watched: Watched
    limits: Limits
    snapshots: list[Snapshot]


# The kind of record in each field.
_RECORDS: dict[str, Any] = {
    "traces": Trace,
    "watched": Watched,
    "limits": Limits,
    "snapshots": Snapshot,
    "processes": Process,
    "reading": Reading,
    "connections": Connection,
}
# Fields that earlier releases wrote, and that the decision no longer reads.
_RETIRED = ("raw_terminal",)


class Recorder:
    """Give `add` to `Guard.run` as `on_snapshot`."""

    def __init__(self) -> None:
        self.trace: Trace | None = None  # It stays None if the command ends before its first check.

    def add(self, watched: Watched, limits: Limits, snapshot: Snapshot) -> None:
        self.trace = self.trace or Trace(watched, limits, [])
        self.trace.snapshots.append(snapshot)


def dumps(traces: Iterable[Trace]) -> str:
    """JSON, with credentials masked. It holds command lines and counters, and no content."""
    plain = [_plain(_masked(trace)) for trace in traces]
    return json.dumps({"version": VERSION, "traces": plain}, separators=(",", ":"))


def loads(text: str | bytes) -> list[Trace]:
    """Raises ValueError if it is not a recording, or is of a later version."""
    try:
        document = json.loads(text)
        if (version := document["version"]) != VERSION:
            raise ValueError(f"the recording is of version {version}, and this reads {VERSION}")
        return list(_restored("traces", document["traces"]))
    except (KeyError, TypeError, AttributeError) as error:
        raise ValueError(f"this is not a stallguard recording: {error!r}") from error


def _masked(trace: Trace) -> Trace:
    command = trace.watched.command
    secrets = secrets_of(command, os.environ)

    def words(argv: Iterable[str]) -> tuple[str, ...]:
        return _mask_words(tuple(argv), lambda text: mask(text, secrets))

    watched = trace.watched._replace(
        command=mask(command, secrets) if isinstance(command, str) else list(words(command)),
        argv=words(trace.watched.argv),
    )
    snapshots = [
        each._replace(processes=tuple(p._replace(argv=words(p.argv)) for p in each.processes))
        for each in trace.snapshots
    ]
    return Trace(watched, trace.limits, snapshots)


def _mask_words(argv: tuple[str, ...], hide: Callable[[str], str]) -> tuple[str, ...]:
    """A word can be secret because of the one before it, as in `--password x`."""
    line = shlex.join(map(hide, argv))
    try:
        return tuple(shlex.split(hide(line)))
    except ValueError:  # A closing quote was masked with the secret.
        return tuple(hide(line).split())


def _plain(value: Any) -> Any:
    """Records become objects, without the fields that have their default."""
    if isinstance(value, Wait):
        return value.value
    if hasattr(value, "_fields"):
        defaults = value._field_defaults
        return {
            name: _plain(field)
            for name, field in value._asdict().items()
            # The platform's default is that of the machine that reads, so it is always written.
            if name not in defaults or field != defaults[name] or name == "platform"
            if name != "address"
        }
    if isinstance(value, list | tuple):
        return [_plain(each) for each in value]
    return round(value, 3) if isinstance(value, float) else value


def _restored(name: str, value: Any) -> Any:
    """The reverse of `_plain`. `name` is the field that holds the value."""
    if isinstance(value, dict):
        fields = (field for field in value if field not in _RETIRED)
        return _RECORDS[name](**{field: _restored(field, value[field]) for field in fields})
    if isinstance(value, list):
        items = [_restored(name, each) for each in value]
        return items if name in ("command", "snapshots") else tuple(items)
    return Wait(value) if name == "wait" else value
