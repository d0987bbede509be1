"""How sure it is that a process waits for a download, and which of its connections show that.

Every connection of a known downloader is a download. Any other process may also talk to a
database, serve clients, or keep idle connections for later. We never see the bytes themselves,
so the evidence is the port, who spoke last, and whether a file is being written.
"""

import enum
import math
from typing import NamedTuple

from stallguard import channels
from stallguard.channels import Role
from stallguard.detect.member import Member
from stallguard.detect.process_roles import Download, Kind
from stallguard.sampling.reading import HANDSHAKE, Connection, Reading
from stallguard.sampling.snapshot import Snapshot

_PENDING = ("connecting", "waiting")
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
# A proxy's greeting, a TLS handshake and a request's headers take no more than this together.
_LONGEST_REQUEST = 4096
# A TLS handshake moves at least this many bytes out, and twice as many in.
_SHORTEST_HANDSHAKE = 512
# No HTTP reply is shorter than this many bytes.
_SHORTEST_REPLY = 64
# A proxy's greeting is shorter than this, and a server's part of a TLS handshake is longer.
_LONGEST_GREETING = 128
_HTTPS = 443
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
    # For this many seconds, its connections may be idle while it sleeps or waits for a lock.
    may_idle: float = 0
    timeout: float = 0  # Seconds that the command allows for an answer that is pending.
    may_stream: bool = False  # The reply may be a log, which rightly comes a line at a time.


def weigh(download: Download, snapshot: Snapshot, platform: str) -> Evidence:
    readings = {m.pid: _with_handshakes(m, download) for m in download.members if m.process.reading}
    outer = (download if download.is_known else download.installer or download).step
    has_daemon = channels.tool_of(outer).daemon(outer, platform)
    if not download.is_known:
        return _of_unknown(download, has_daemon)
    step, tool = download.step, channels.tool_of(download.step)
    if has_daemon and step.role is Role.DOWNLOAD:
        # The daemon fetches and unpacks, so only the machine's totals show its progress.
        daemon = Reading(connections=(Connection("daemon"),), received=snapshot.machine_bytes)
        return Evidence({**readings, _OUTSIDER: daemon}, Certainty.SURE)
    certainty = Certainty.SURE if _only_fetches(download) else Certainty.DOUBTFUL
    phases = {c.phase for each in readings.values() for c in each.connections}
    if not phases:
        if any(each.traits.relays for each in download.members):
            # The helper may be using another process's connection, such as an ssh ControlMaster.
            # Whatever that receives, the tool then reads from a pipe.
            read = sum(each.read or 0 for each in readings.values())
            readings[_OUTSIDER] = Reading(connections=(Connection("relay"),), estimate=read or None)
        return Evidence(readings, certainty)
    if step.role is Role.BUILD and (download.typed or step).role is Role.BUILD:
        certainty = min(certainty, _of_build(download, has_daemon))
    elif platform == "darwin" and _leaves_no_trace(download):
        certainty = Certainty.DOUBTFUL
    elif tool.pauses(step) and not _shows_threads(download) and phases.isdisjoint(_PENDING):
        certainty = Certainty.DOUBTFUL  # Its own pause looks just like a stall.
    is_saved = download.head.process.saves_output or (download.typed or step).saved
    return Evidence(
        readings,
        certainty,
        may_idle=min(
            (_may_idle(m, c) for m in download.members for c in m.reading.connections if c.open),
            default=0,
        ),
        timeout=tool.timeout(step) if phases <= {"waiting", None} else 0,
        may_stream=tool.may_stream(step._replace(saved=is_saved)),
    )


def _with_handshakes(member: Member, download: Download) -> Reading:
    """Its reading, in which a TLS greeting without an answer is a part of connecting."""
    names_https = (download.step.url or "").startswith("https:")

    def corrected(each: Connection) -> Connection:
        received = each.received or 0
        is_tunnel = received > 0 and each.port in member.process.source_ports
        is_tls = (names_https or is_tunnel or each.port == _HTTPS) and each.sent <= _LONGEST_REQUEST
        is_greeting = is_tls and each.phase == "waiting" and received < _LONGEST_GREETING
        return each._replace(phase="connecting") if is_greeting else each

    return member.reading._replace(connections=tuple(map(corrected, member.reading.connections)))


def _may_idle(member: Member, connection: Connection) -> float:
    """Zero if a known tool is surely connecting, awaiting an answer or mid-file."""
    step, reading, received = member.step, member.reading, connection.received
    tool = channels.tool_of(step)
    if connection.phase == "connecting" or member.traits.is_helper:
        return 0
    if reading.listening is not None:
        # Its threads show a lock, a slow reader or a plain sleep, but not an event loop's timer.
        is_large = (received or 0) > HANDSHAKE
        has_asked = connection.phase == "waiting" or (is_large and connection.phase is None)
        is_mid_file = reading.saving or (is_large and tool.buffers)
        return 0 if has_asked or is_mid_file else tool.idle_seconds
    if received is not None and received < _SHORTEST_REPLY:
        return 0
    if not tool.output_is_file:
        return 0 if reading.saving else math.inf
    if received is None:  # Only a count shows the bytes that wait for a pipe's reader.
        return math.inf if tool.prints_file(step) and reading.output != "file" else 0
    return 0 if received > HANDSHAKE else math.inf  # A short reply may have told it to wait.


def _leaves_no_trace(download: Download) -> bool:
    """On macOS only writes to files are counted, so with no byte count this one shows nothing."""
    head = download.head
    is_printed = (
        channels.tool_of(head.step).prints_file(head.step) and head.reading.output != "file"
    )
    is_uncounted = any(c.received is None for m in download.members for c in m.reading.connections)
    return is_uncounted and (is_printed or "/dev/null" in head.argv)


def _shows_threads(download: Download) -> bool:
    """Whether the system shows what its threads wait for, so that its clock stops in a sleep."""
    return any(each.reading.listening is not None for each in download.members)


def _only_fetches(download: Download) -> bool:
    """False for a build that may run a program or a migration in its own process."""
    if download.typed and download.typed.role is Role.DOWNLOAD:
        return True
    builds = [each.step for each in download.members if each.step.role is Role.BUILD]
    return all(channels.tool_of(step).fetches(step) for step in builds)


def _of_build(download: Download, has_daemon: bool) -> Certainty:
    pairs = [(m, c) for m in download.members for c in m.reading.connections if c.open]
    if any(each.port in _SERVICE_PORTS for _, each in pairs):
        return Certainty.DOUBTFUL
    if has_daemon:  # Its connection to the daemon is quiet for as long as the daemon works.
        return max((_of_request(*pair) for pair in pairs), default=Certainty.DOUBTFUL)
    return Certainty.SURE


def _of_unknown(download: Download, is_daemon: bool) -> Evidence:
    member, is_script = download.head, download.kind is Kind.INSTALL_SCRIPT
    reading = _with_handshakes(member, download)
    connections, certainty, may_idle = [], Certainty.DOUBTFUL, math.inf
    for each in reading.connections:
        found = Certainty.DOUBTFUL
        if is_script and each.open:
            found = _of_request(member, each) if is_daemon else _of_script(member, each)
        is_awaited = found > Certainty.DOUBTFUL or _looks_like_download(member, each)
        connections.append(each._replace(open=each.open and is_awaited))
        certainty = max(certainty, found)
        if is_awaited and (not _may_be_complete(reading, each) or found is Certainty.DOUBTFUL):
            may_idle = 0
    reading = reading._replace(connections=tuple(connections), offline=False)
    if not is_script:  # A program may well read its input on one thread and download on another.
        reading = reading._replace(wait=None)
    return Evidence({member.pid: reading}, certainty, may_idle)


def _may_be_complete(reading: Reading, connection: Connection) -> bool:
    """Whether a script may have had all of a large reply, and has only left its connection open."""
    if reading.saving or connection.is_being_read:
        return False
    return connection.received is None or connection.received > HANDSHAKE


def _of_request(member: Member, connection: Connection) -> Certainty:
    """Sure if a request for a download has had no answer at all."""
    is_web = _is_web(member, connection)
    if connection.port in _SERVICE_PORTS or _is_upload(connection):
        return Certainty.DOUBTFUL
    if connection.received is None:  # Only the port is known, and so the meter will be patient.
        is_pending = is_web
    elif is_web or connection.phase == "connecting":
        is_pending = connection.phase in _PENDING
    else:  # On another port, only the first request tells the web from other protocols.
        has_asked = connection.sent + connection.unsent >= _SHORTEST_REQUEST
        is_pending = has_asked and not connection.received
        if is_pending and connection.local:  # A proxy that we do not know of, or a local service.
            return Certainty.LIKELY
    return Certainty.SURE if is_pending else Certainty.DOUBTFUL


def _of_script(member: Member, connection: Connection) -> Certainty:
    """A reply that has stopped coming was either cut off, or is complete and left it idle."""
    reading, received = member.reading, connection.received or 0
    is_large = received > HANDSHAKE
    has_reply = is_large or (received > 0 and _is_web(member, connection))
    if not has_reply or connection.port in _SERVICE_PORTS or _is_upload(connection):
        return _of_request(member, connection)
    if reading.saving or (is_large and connection.is_being_read):
        return Certainty.SURE
    may_be_tls = min(connection.sent, received / 2) >= _SHORTEST_HANDSHAKE
    if may_be_tls and not is_large and connection.phase is None and reading.listening:
        # TLS's session tickets have come, and perhaps a short reply. But a script that has had
        # its reply does not just sit there, unless it is waiting for a child.
        return Certainty.LIKELY if member.has_children else Certainty.SURE
    # A script that downloads into memory writes its file once it has all of it.
    is_unsaved = is_large and (reading.written or 0) < received / 2
    may_be_saving = is_large and reading.saving is None and _is_web(member, connection)
    return Certainty.SURE if is_unsaved or may_be_saving else _of_request(member, connection)


def _looks_like_download(member: Member, connection: Connection) -> bool:
    if connection.phase == "connecting":
        return connection.port not in _SERVICE_PORTS
    if not _is_web(member, connection) or _is_upload(connection):
        return False
    reading, received = member.reading, connection.received
    if received is None:
        return True
    # Where open files cannot be seen, go by whether most of what arrived has been stored.
    is_saving = reading.stored >= received / 2 if reading.saving is None else reading.saving
    # A request with a body is a call to an API, which may take its time to answer.
    is_short = connection.sent <= max(_LONGEST_REQUEST, received)
    is_unanswered = is_short and connection.phase == "waiting"
    is_unfinished = is_saving or (connection.is_being_read and connection.sent <= _LONGEST_REQUEST)
    return is_unanswered or (received > HANDSHAKE and is_unfinished)


def _is_web(member: Member, connection: Connection) -> bool:
    return connection.port in (*_WEB_PORTS, *member.process.source_ports)


def _is_upload(connection: Connection) -> bool:
    return connection.sent > max(HANDSHAKE, connection.received or 0)
