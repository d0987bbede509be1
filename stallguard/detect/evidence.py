"""How sure it is that a process waits for a download, and which of its connections show that.

Every connection of a known downloader is a download. Any other process may also talk to a
database, serve clients, or keep idle connections for later. We never see the bytes themselves,
so the evidence is the port, who spoke last, and whether a file is being written.
"""

import enum
from typing import NamedTuple

from stallguard import channels
from stallguard.channels import Role
from stallguard.detect.process_roles import Download, Kind, Member
from stallguard.sampling.reading import HANDSHAKE, Connection, Reading
from stallguard.sampling.snapshot import Snapshot

_WEB_PORTS = (53, 80, 443)
# Mail, databases, queues and container engines.
_SERVICE_PORTS = {
    *(25, 465, 587),
    *(1433, 1521, 3306, 5432, 6379, 6432, 9042, 9200, 11211, 26257, 27017),
    *(1883, 5671, 5672, 9092),
    *(2375, 2376),
}
# No HTTP request is shorter than this many bytes, and no TLS greeting either.
_SHORTEST_REQUEST = 32
# Stands for the process outside the tree that holds the real connection.
_OUTSIDER = -1


class Certainty(enum.IntEnum):
    DOUBTFUL = 0  # It gets a notice at most.
    LIKELY = 1  # It is aborted, but only after several budgets.
    SURE = 2


class Evidence(NamedTuple):
    # By process id. A connection that is no download is marked as closed: its bytes still count
    # as work, but it is not being waited for.
    readings: dict[int, Reading]
    certainty: Certainty


def weigh(download: Download, snapshot: Snapshot, platform: str) -> Evidence:
    readings = {each.pid: each.reading for each in download.members if each.process.reading}
    if not download.is_known:
        return _of_unknown(download)
    step = download.step
    has_daemon = channels.tool_of(step).daemon(step, platform)
    if has_daemon and step.role is Role.DOWNLOAD:
        # The daemon fetches and unpacks, so only the machine's totals show its progress.
        daemon = Reading(connections=(Connection("daemon"),), received=snapshot.machine_bytes)
        return Evidence({**readings, _OUTSIDER: daemon}, Certainty.SURE)
    if not any(each.connections for each in readings.values()):
        if any(channels.relays(each.step) for each in download.members):
            # The helper may be using another process's connection, such as an ssh ControlMaster.
            readings[_OUTSIDER] = Reading(connections=(Connection("relay"),))
    elif step.role is Role.BUILD and (download.typed or step).role is Role.BUILD:
        return Evidence(readings, _of_build(download, has_daemon))
    return Evidence(readings, Certainty.SURE if _only_fetches(download) else Certainty.DOUBTFUL)


def _only_fetches(download: Download) -> bool:
    """False for a build that may run a program or a migration in its own process."""
    if download.typed and download.typed.role is Role.DOWNLOAD:
        return True
    builds = [each.step for each in download.members if each.step.role is Role.BUILD]
    return all(channels.tool_of(step).fetches(step) for step in builds)


def _of_build(download: Download, has_daemon: bool) -> Certainty:
    pairs = [(m, c) for m in download.members for c in m.reading.connections if c.open]
    if not _only_fetches(download) or any(each.port in _SERVICE_PORTS for _, each in pairs):
        return Certainty.DOUBTFUL
    found = max((_of_install_script(*pair) for pair in pairs), default=Certainty.SURE)
    if has_daemon:  # Its connection to the daemon is quiet for as long as the daemon works.
        return found
    # A build keeps idle connections while it does other things. Where the system shows what
    # threads wait for, the clock does not run in that time. Elsewhere we must be more patient.
    sees_threads = any(member.reading.listening for member, _ in pairs)
    return Certainty.SURE if sees_threads else max(found, Certainty.LIKELY)


def _of_unknown(download: Download) -> Evidence:
    member, is_script = download.head, download.kind is Kind.INSTALL_SCRIPT
    connections, certainty = [], Certainty.DOUBTFUL
    for each in member.reading.connections:
        found = _of_install_script(member, each) if is_script and each.open else Certainty.DOUBTFUL
        is_awaited = found > Certainty.DOUBTFUL or _looks_like_download(member, each)
        connections.append(each._replace(open=each.open and is_awaited))
        certainty = max(certainty, found)
    reading = member.reading._replace(connections=tuple(connections), offline=False)
    if not is_script:  # A program may well read its input on one thread and download on another.
        reading = reading._replace(wait=None)
    return Evidence({member.pid: reading}, certainty)


def _of_install_script(member: Member, connection: Connection) -> Certainty:
    reading, received = member.reading, connection.received
    is_web = _is_web(member, connection)
    if connection.port in _SERVICE_PORTS or _is_upload(connection):
        return Certainty.DOUBTFUL
    if received is None:  # Nothing is known but the port. The meter is patient in this case.
        return Certainty.SURE if is_web else Certainty.DOUBTFUL
    if connection.phase == "connecting" or (is_web and connection.phase == "waiting"):
        return Certainty.SURE
    if not received:  # On another port, only a first request with no answer looks like the web.
        is_request = connection.sent + connection.unsent >= _SHORTEST_REQUEST
        return Certainty.SURE if is_request else Certainty.DOUBTFUL
    if not is_web and received <= HANDSHAKE:
        return Certainty.DOUBTFUL
    if reading.saving:
        return Certainty.SURE
    # Either the reply was cut off, or it is complete and the connection is idle. A script that
    # downloads into memory writes the file once it has all of it.
    is_unsaved = received > HANDSHAKE and (reading.written or 0) < received / 2
    return Certainty.LIKELY if is_unsaved else Certainty.DOUBTFUL


def _looks_like_download(member: Member, connection: Connection) -> bool:
    if not _is_web(member, connection) or _is_upload(connection):
        return False
    reading, received = member.reading, connection.received or 0
    # Where open files cannot be seen, go by whether most of what arrived has been stored.
    is_saving = reading.stored >= received / 2 if reading.saving is None else reading.saving
    return connection.phase in ("connecting", "waiting") or (received > HANDSHAKE and is_saving)


def _is_web(member: Member, connection: Connection) -> bool:
    return connection.port in (*_WEB_PORTS, *member.process.source_ports)


def _is_upload(connection: Connection) -> bool:
    return connection.sent > max(HANDSHAKE, connection.received or 0)
