"""Tell every running panel what a guard is doing.

A report is one loopback datagram, so a panel that is absent, frozen or dead costs a guard no time.
"""

import contextlib
import json
import os
import socket
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from stallguard import config
from stallguard.events import Event, Running

MAX_DATAGRAM = 65_000
# Cut so that a command and a hint in each language fit one datagram, even at 4 bytes a character.
MAX_FIELD = 500
MAX_HINT = 6000
# A panel touches its address file regularly. After this many seconds without that it is dead, and
# another program may have its port. We cannot check its pid: an agent's sandbox may have a process
# list of its own.
STALE = 10.0

# For the same reason two guards may have the same pid, so this goes in front of their ids.
_SENDER = os.urandom(4).hex()


class Address(NamedTuple):
    """Where a panel listens. Only the panel's owner can read `key`, and so only they can report."""

    port: int
    key: str


def running(call: Running) -> None:
    _send("running", call._replace(id=_SENDER + call.id))


def finished(call_id: str) -> None:
    _send("finished", _SENDER + call_id)


def event(event: Event) -> None:
    _send("event", event)


def folder() -> Path:
    """Each panel keeps its address here, beside the settings that it shares with its guards."""
    return config.location().with_name(".panels")


def addresses() -> Iterator[Address]:
    for file in folder().glob("*.json"):
        with contextlib.suppress(OSError, ValueError, TypeError):
            if time.time() - file.stat().st_mtime < STALE:
                yield Address(**json.loads(file.read_bytes()))
            else:
                file.unlink()


def _send(kind: str, report: object) -> None:
    with contextlib.suppress(OSError):
        for address in addresses():
            message = json.dumps([address.key, kind, _cut(report)], ensure_ascii=False)
            with socket.socket(type=socket.SOCK_DGRAM) as sender:
                # macOS refuses a datagram larger than this buffer, which is 9 kB by default.
                sender.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, MAX_DATAGRAM)
                sender.setblocking(False)
                sender.sendto(message.encode(errors="replace"), ("127.0.0.1", address.port))


def _cut(value: object, limit: int = MAX_FIELD) -> object:
    if isinstance(value, tuple):
        return [_cut(member) for member in value]
    if isinstance(value, dict):  # An event's texts.
        return {lang: _cut(text, MAX_HINT) for lang, text in value.items()}
    return value[: limit - 1] + "…" if isinstance(value, str) and len(value) > limit else value
