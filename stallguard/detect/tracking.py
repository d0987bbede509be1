"""Follow each download from one snapshot to the next."""

from stallguard.detect import evidence
from stallguard.detect.download_state import Clock, State
from stallguard.detect.evidence import Certainty
from stallguard.detect.process_roles import Download, Kind, Roles
from stallguard.detect.progress_meter import Meter
from stallguard.sampling.snapshot import Limits, Snapshot

# An installer that gives up on its script may start it again. It does so within this many seconds.
RESTART_GAP = 3
# A silence is the network's fault if the tool has surely waited for it for this share of the time.
WAITING_SHARE = 1 / 3
# A reply that has brought a few bytes in this many samples is a stream, such as a log.
STREAM_SAMPLES = 3


class Track:
    """What is remembered of one download."""

    def __init__(self, limits: Limits, now: float) -> None:
        self.clock = Clock(limits, now)
        self.others = Meter(limits, now)  # Of the other processes that its abort would end.
        self.certainty = Certainty.DOUBTFUL
        self.timeout = 0.0  # Seconds that the command itself allows for the pending answer.
        self.needs_probe = False  # Its silence may be a pause of its own.
        self.is_source_dead = False
        self.said: set[str] = set()
        self.first_seen = self.last_seen = now
        self._waited = 0.0  # Seconds of this silence in which it surely waited for the network.
        self._small_replies = 0

    @property
    def may_be_pausing(self) -> bool:
        return self.needs_probe and not self.is_source_dead

    @property
    def is_stalled(self) -> bool:
        is_excused = self.may_be_pausing or self.clock.meter.quiet < self.timeout
        return self.clock.is_stalled and not is_excused

    def update(self, download: Download, snapshot: Snapshot, now: float, platform: str) -> None:
        clock, meter = self.clock, self.clock.meter
        found = evidence.weigh(download, snapshot, platform)
        clock.update(snapshot.time, now, download, found.readings)
        if found.may_stream and meter.is_flowing and meter.quiet:
            self._small_replies += 1
            meter.restart()

        if self._small_replies >= STREAM_SAMPLES:
            self.certainty = Certainty.DOUBTFUL
        elif clock.state is not State.UNCONNECTED:  # A pause between attempts proves nothing.
            self.certainty = found.certainty
        elif download.only_downloads:
            self.certainty = Certainty.SURE
        elif self.certainty is Certainty.LIKELY:  # It was an idle connection after all.
            self.certainty = Certainty.DOUBTFUL
        self.timeout = found.timeout if clock.state is State.NETWORK else 0

        is_waiting = clock.is_connected and clock.unchanged >= found.may_idle
        if not meter.silent:
            self._waited = 0
        elif is_waiting:
            self._waited = max(self._waited + now - self.last_seen, clock.unchanged)
        has_waited = self._waited + meter.carried >= WAITING_SHARE * meter.silent
        is_proven = has_waited if meter.silent else is_waiting
        may_probe = (
            clock.state in (State.NETWORK, State.UNCONNECTED) and download.kind is not Kind.PROGRAM
        )
        self.needs_probe = may_probe and not is_proven
        self.is_source_dead = download.head.pid in snapshot.dead_sources
        self.last_seen = now


class Tracker:
    def __init__(self, limits: Limits) -> None:
        self.limits = limits
        self._by_process: dict[tuple[int, Kind], Track] = {}
        self._by_script: dict[tuple[int, tuple[str, ...]], Track] = {}

    def advance(self, roles: Roles, snapshot: Snapshot, now: float) -> dict[Download, Track]:
        """A process that is no known tool is tracked from its first connection on."""
        known = {each: self._by_process.get(_process_key(each)) for each in roles.downloads}
        ended = {
            key: track
            for key, track in self._by_script.items()
            if now - track.last_seen <= RESTART_GAP and track not in known.values()
        }
        tracks = {}
        for download, track in known.items():
            if not track and (download.is_known or download.is_connected):
                # A script that is started again after it stalled goes on with the same clock.
                track = ended.pop(_script_key(download), None) or Track(self.limits, now)
            if track:
                track.update(download, snapshot, now, roles.watched.platform)
                tracks[download] = track
        self._by_process = {_process_key(each): track for each, track in tracks.items()}
        self._by_script = ended | {
            _script_key(each): track
            for each, track in tracks.items()
            if each.installer and track.clock.is_running and track.clock.meter.silent > RESTART_GAP
        }
        return tracks


def _process_key(download: Download) -> tuple[int, Kind]:
    return download.head.pid, download.kind  # After an exec, the same id is another program's.


def _script_key(download: Download) -> tuple[int, tuple[str, ...]]:
    return (download.installer or download).head.pid, download.head.argv
