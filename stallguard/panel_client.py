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
from typing import TYPE_CHECKING, NamedTuple

from stallguard import config

if TYPE_CHECKING:
    from stallguard.results import Event, Running

MAX_DATAGRAM = 65_000
# Cut so that a command and a hint in each language fit one datagram, even at 4 bytes a character.
MAX_FIELD = 500
MAX_HINT = 6000
# A panel keeps its address fresh. After this long it is dead, and its port may be a stranger's.
# Its pid would not tell: an agent's sandbox has a process list of its own.
STALE = 10.0

# For the same reason, the pid in a call's id does not tell two guards apart.
_SENDER = os.urandom(4).hex()


class Address(NamedTuple):
    """Where a panel listens. Only the panel's owner can read `key`, and so only they can report."""

    port: int
    key: str


def running(call: "Running") -> None:
    _send("running", call._asdict() | {"id": _SENDER + call.id})


def finished(call_id: str) -> None:
    _send("finished", {"id": _SENDER + call_id})


def event(event: "Event") -> None:
    texts = {lang: text[:MAX_HINT] for lang, text in event.texts.items()}
    _send("event", event._asdict() | {"texts": texts})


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


def _send(kind: str, fields: dict[str, object]) -> None:
    fields = {name: v[:MAX_FIELD] if isinstance(v, str) else v for name, v in fields.items()}
    with contextlib.suppress(OSError):
        for address in addresses():
            message = json.dumps([address.key, kind, fields], ensure_ascii=False)
            with socket.socket(type=socket.SOCK_DGRAM) as sender:
                # macOS refuses a datagram larger than this buffer, which is 9 kB by default.
                sender.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, MAX_DATAGRAM)
                sender.setblocking(False)
                sender.sendto(message.encode(errors="replace"), ("127.0.0.1", address.port))
