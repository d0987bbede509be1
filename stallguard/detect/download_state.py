"""What a download is waiting for, at one snapshot."""

import enum
from collections.abc import Collection

from stallguard.channels import Role
from stallguard.detect.member import asks
from stallguard.detect.process_roles import Download
from stallguard.sampling.reading import Connection, Reading, Wait

# A process that leaves this many bytes unread is slower than its network.
BACKLOG = 4096


class State(enum.Enum):
    NETWORK = enum.auto()  # A connection, or its next attempt. Its clock runs.
    PROMPT = enum.auto()  # A login. Its clock runs.
    QUESTION = enum.auto()  # Consent to proceed. Its clock runs, but only for a notice.
    UNCONNECTED = enum.auto()  # Unknown. Its clock runs on only after an attempt that failed.
    BEHIND = enum.auto()  # Nothing: bytes arrive faster than it reads. Its clock stays at zero.
    BLOCKED = enum.auto()  # A child, a lock, its input or its reader. Its clock stays at zero.


def awaited_in(readings: Collection[Reading]) -> list[Connection]:
    listeners = (each for each in readings if each.listening is not False)
    return [c for each in listeners for c in each.connections if c.open and not c.unread]


def state_of(download: Download, readings: Collection[Reading]) -> State:
    waits = {each.wait for each in readings}
    connections = [c for each in readings for c in each.connections]
    if Wait.STOPPED in waits:
        return State.BLOCKED
    if Wait.PROMPT in waits or any(asks(task.step) for task in download.tasks):
        return State.PROMPT if download.is_known else State.BLOCKED
    # Helpers read their standard input all the time, so only the tools' own reading matters.
    tools = [each for each in download.members if each.step.role is not Role.OTHER]
    if readers := [each.tool for each in tools if each.reading.wait is Wait.INPUT]:
        if readers[-1].asks_to_proceed and not download.tasks:
            return State.QUESTION
        return State.PROMPT if connections and readers[-1].prompts_on_stdin else State.BLOCKED
    # If a connection has no count, and no other counter can stand in for it, nothing can be told.
    counters = {n for each in readings for n in (each.received, each.estimate, each.written)}
    shows_nothing = counters == {None} and any(each.received is None for each in connections)
    if download.tasks or waits & {Wait.LOCK, Wait.OUTPUT} or shows_nothing:
        return State.BLOCKED
    if any(each.unread >= BACKLOG for each in connections):
        return State.BEHIND
    last, is_offline = download.members[-1], {each.offline for each in readings} == {True}
    backs_off = is_offline and not last.step.wrapped and last.tool.backs_off(last.step)
    return State.NETWORK if backs_off or awaited_in(readings) else State.UNCONNECTED
