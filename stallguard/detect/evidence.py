"""What a process's connections say: is it downloading, and is it surely waiting for the network?

Every connection of a known downloader is a download. Any other process may also talk to a
database, serve clients, or keep idle connections for later. We never see the bytes themselves,
so the evidence is the port, who spoke last, and whether a file is being written.
"""

import math
from typing import Literal, NamedTuple

from stallguard.channels import Role
from stallguard.detect.member import Member, is_helper, relays
from stallguard.detect.process_roles import Download, Kind
from stallguard.sampling.reading import HANDSHAKE, Connection, Reading
from stallguard.sampling.snapshot import Snapshot

_DNS, _HTTP, _HTTPS = 53, 80, 443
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
# Stands for the process outside the tree that holds the real connection.
_OUTSIDER = -1
# Values of `may_idle`: it is surely waiting for the network; or only a probe can tell.
_WAITING, _UNCLEAR = 0, math.inf

_Who = Literal["script", "daemon", "program"]


class Evidence(NamedTuple):
    # By process id. A connection that is no download is marked as closed: its bytes still count
    # as work, but it is not being waited for.
    readings: dict[int, Reading]
    is_download: bool  # If this is in doubt, it gets a notice at most.
    # For this many seconds, its connections may be idle while it sleeps or waits for a lock.
    may_idle: float = _WAITING
    timeout: float = 0  # Seconds that the command allows for an answer that is pending.
    may_stream: bool = False  # The reply may be a log, which rightly comes a line at a time.


def weigh(download: Download, snapshot: Snapshot, platform: str) -> Evidence:
    outer = download if download.is_known else download.installer or download
    has_daemon = outer.tool.daemon(outer.step, platform)
    if not download.is_known:
        return _of_unknown(download, has_daemon)
    step, tool = download.step, download.tool
    seen = {each: _with_handshakes(each) for each in download.members if each.process.reading}
    readings = {member.pid: reading for member, reading in seen.items()}
    if has_daemon and step.role is Role.DOWNLOAD:
        # The daemon fetches and unpacks, so only the machine's totals show its progress.
        daemon = Reading(connections=(Connection("daemon"),), received=snapshot.machine_bytes)
        return Evidence({**readings, _OUTSIDER: daemon}, is_download=True)
    if not download.is_connected and any(relays(each.step) for each in download.members):
        # The helper may be using another process's connection, such as an ssh ControlMaster.
        # Whatever that receives, the tool then reads from a pipe.
        read = sum(each.read or 0 for each in readings.values())
        readings[_OUTSIDER] = Reading(connections=(Connection("relay"),), estimate=read or None)
    pairs = [(m, c) for m, reading in seen.items() for c in reading.connections if c.open]
    # On macOS only writes to files are counted, so with no byte count a pipe shows nothing.
    is_unsaved = download.head.prints_into_pipe or "/dev/null" in step.argv
    is_hidden = platform == "darwin" and is_unsaved and any(c.received is None for _, c in pairs)
    # A slow server may send its headers long before the rest of its answer.
    is_pending = all(c.phase != "connecting" and (c.received or 0) <= HANDSHAKE for _, c in pairs)
    is_saved = download.head.process.saves_output or (download.typed or step).saved
    return Evidence(
        readings,
        is_download=not is_hidden and _only_fetches(download, pairs, has_daemon),
        may_idle=min((_of_tool(*pair) for pair in pairs), default=_WAITING),
        timeout=tool.timeout(step) if is_pending else 0,
        may_stream=tool.may_stream(step._replace(saved=is_saved)),
    )


def _only_fetches(
    download: Download, pairs: list[tuple[Member, Connection]], has_daemon: bool
) -> bool:
    """False for a build that may be running a program or a migration in its own process."""
    if download.typed and download.typed.role is Role.DOWNLOAD:
        return True
    if any(m.step.role is Role.BUILD and not m.tool.fetches(m.step) for m in download.members):
        return False
    if has_daemon:  # Its connection to the daemon is quiet for as long as the daemon works.
        return any(_of_other(*pair, "program") == _WAITING for pair in pairs)
    return download.step.role is Role.DOWNLOAD or all(
        c.port not in _SERVICE_PORTS for _, c in pairs
    )


def _with_handshakes(member: Member) -> Reading:
    """Its reading, in which a TLS greeting without an answer is a part of connecting."""
    names_https = (member.step.url or "").startswith("https:")

    def corrected(each: Connection) -> Connection:
        received = each.received or 0
        is_tunnel = received > 0 and each.port in member.process.source_ports
        is_tls = (names_https or is_tunnel or each.port == _HTTPS) and each.sent <= _LONGEST_REQUEST
        is_greeting = is_tls and each.phase == "waiting" and received < _LONGEST_GREETING
        return each._replace(phase="connecting") if is_greeting else each

    return member.reading._replace(connections=tuple(map(corrected, member.reading.connections)))


def _of_tool(member: Member, connection: Connection) -> float:
    """`may_idle` for a known tool. Zero if it is connecting, awaiting an answer or mid-file."""
    step, tool, reading, received = member.step, member.tool, member.reading, connection.received
    has_no_reply = received is not None and received < _SHORTEST_REPLY
    if has_no_reply or connection.phase == "connecting" or reading.saving or is_helper(step):
        return _WAITING
    is_large = (received or 0) > HANDSHAKE
    if reading.listening is not None:
        # Its threads show a lock, a slow reader or a plain sleep, but not an event loop's timer.
        has_asked = connection.phase == "waiting" or (is_large and connection.phase is None)
        return _WAITING if has_asked or (is_large and tool.buffers) else tool.idle_seconds
    # A short reply may have told it to wait. And only a count shows that a pipe's reader is slow.
    is_sure = is_large or (received is None and not member.prints_into_pipe)
    return _WAITING if is_sure and tool.output_is_file and not tool.pauses(step) else _UNCLEAR


def _of_unknown(download: Download, is_daemon: bool) -> Evidence:
    member, reading = download.head, _with_handshakes(download.head)
    is_script = download.kind is Kind.INSTALL_SCRIPT
    who: _Who = "daemon" if is_daemon else "script" if is_script else "program"
    found = {each: _of_other(member, each, who) for each in reading.connections}
    connections = tuple(each._replace(open=idle is not None) for each, idle in found.items())
    # A program may well read its input on one thread and download on another.
    wait = reading.wait if is_script else None
    return Evidence(
        {member.pid: reading._replace(connections=connections, offline=False, wait=wait)},
        is_download=is_script,
        may_idle=min((idle for idle in found.values() if idle is not None), default=_UNCLEAR),
    )


def _of_other(member: Member, connection: Connection, who: _Who) -> float | None:
    """`may_idle` for a process that is no known tool. None if this is no download at all.

    An install script mostly downloads. Any other program gets the benefit of every doubt.
    """
    reading, sent, received = member.reading, connection.sent, connection.received
    is_script = who == "script"
    is_web = connection.port in (_DNS, _HTTP, _HTTPS, *member.process.source_ports)
    is_upload = sent > max(HANDSHAKE, received or 0)
    if not connection.open or connection.port in _SERVICE_PORTS or is_upload:
        return None
    if connection.phase == "connecting":
        return _WAITING
    if not is_web and not (is_script and received is not None):
        return None
    is_large = received is None or received > HANDSHAKE
    is_saving = False if who == "daemon" else reading.saving  # A daemon always has files open.
    holds_reply = reading.file_size is None or reading.file_size >= (received or 0) / 2
    if is_large and is_saving and holds_reply:
        return _WAITING
    if not is_script and sent > _LONGEST_REQUEST:  # A call to an API may take its time to answer.
        return None
    if (is_web and connection.phase == "waiting") or (is_large and connection.is_being_read):
        return _WAITING
    if received is None:
        return _UNCLEAR
    if is_large:
        # The reply was cut off, or it is complete and has left the connection idle. A script that
        # downloads into memory writes its file once it has all of it.
        is_stored = (reading.written or 0) >= received / 2
        may_be_saving = is_stored and is_web if is_saving is None else is_saving
        return _UNCLEAR if may_be_saving or (is_script and not is_stored) else None
    if is_web:
        # TLS sends session tickets after the request, and they look just like a short reply.
        may_be_tickets = min(sent, received / 2) >= _SHORTEST_HANDSHAKE and not connection.phase
        return _UNCLEAR if is_script and (may_be_tickets or is_saving) else None
    # On another port, only an unanswered first request tells the web from other protocols.
    if received or sent + connection.unsent < _SHORTEST_REQUEST:
        return None
    return _UNCLEAR if connection.local else _WAITING  # It may be a proxy, or a local service.
