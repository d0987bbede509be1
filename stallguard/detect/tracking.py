"""Follow each download from one snapshot to the next, and keep its clock."""

from collections.abc import Hashable

from stallguard.detect.attempts import NEARLY_SPENT, Attempts
from stallguard.detect.download_state import State, awaited_in, state_of
from stallguard.detect.evidence import Evidence, weigh
from stallguard.detect.process_roles import Download, Kind, Roles
from stallguard.detect.progress_meter import HICCUP, Meter
from stallguard.sampling.reading import Connection, Phase
from stallguard.sampling.snapshot import Limits, Snapshot

# An installer that gives up on its script may start it again. It does so within this many seconds.
RESTART_GAP = 5
# A silence is the network's fault if the tool has surely waited for it for this share of the time.
WAITING_SHARE = 1 / 3
# A reply that has brought a few bytes in this many samples is a stream, such as a log.
STREAM_SAMPLES = 3
# The most peers that are remembered of one download.
MAX_PEERS = 16

# An idle connection looks like a cut-off one, so a pending request says more about a stall.
_PHASES: tuple[Phase | None, ...] = ("waiting", "connecting", "transfer", None)
_ATTEMPTING = {State.NETWORK, State.UNCONNECTED}


class Track:
    """What is remembered of one download."""

    def __init__(self, limits: Limits, now: float) -> None:
        self.meter = Meter(limits, now)
        self.others = Meter(limits, now)  # Of the other processes that its abort would end.
        self.state = State.BLOCKED
        self.phase: Phase | None = None
        self.peers: tuple[tuple[str, int], ...] = ()  # The likeliest to blame comes first.
        self.is_download = False
        self.timeout = 0.0  # Seconds that the command itself allows for the pending answer.
        self.may_be_pausing = False  # Its silence may be a pause of its own.
        self.is_source_dead = False  # It has failed a probe since the last progress.
        self.unchanged = 0.0  # Seconds that it has been silent on the same connections.
        self.said: set[str] = set()
        self.first_seen = now
        self.began = now  # For the cap on a download's whole time.
        self._attempts = Attempts()
        self._activity: object = None
        self._awaited: set[Hashable] = set()  # The connections that it last waited on, and when.
        self._awaited_at = now
        self._waited = 0.0  # Seconds of this silence in which it surely waited for the network.
        self._small_replies = 0

    @property
    def is_running(self) -> bool:
        if self.state is State.UNCONNECTED:  # After a failed attempt, it pauses before the next.
            return self._waited > 0 and self.meter.time - self._awaited_at < self.meter.budget
        return self.state in (State.NETWORK, State.PROMPT, State.QUESTION)

    @property
    def is_active(self) -> bool:
        """Whether the process is downloading, or trying to."""
        return self.state is State.BEHIND or (self.is_running and self.state is not State.QUESTION)

    @property
    def is_stalled(self) -> bool:
        meter = self.meter
        if not self.is_running or self.may_be_pausing or meter.quiet < self.timeout:
            return False
        # The few bytes of a failed attempt are no reason to wait for a source that is dead.
        is_hopeless = self.is_source_dead and meter.quiet >= meter.budget and not meter.is_busy
        return meter.is_stalled or is_hopeless

    def update(self, download: Download, snapshot: Snapshot, now: float, platform: str) -> None:
        meter, found = self.meter, weigh(download, snapshot, platform)
        before, was_running, seconds = self.state, self.is_running, snapshot.time - meter.time
        meter.update(snapshot.time, now, found.readings)
        self.state = state_of(download, found.readings.values())
        awaited = awaited_in(found.readings.values()) if self.state is State.NETWORK else []

        # A new helper, or a new question at a prompt, begins a new wait.
        written = sum(each.written or 0 for each in found.readings.values())
        activity = written if self.state is State.PROMPT else download.members[-1].argv
        is_same_wait = self.state is before or {before, self.state} == _ATTEMPTING
        if not (is_same_wait and was_running and self.is_running and activity == self._activity):
            meter.restart()
        self._activity = activity
        if found.may_stream and meter.is_flowing and meter.quiet:
            self._small_replies += 1
            meter.restart()
        self._attempts.carry(meter, awaited, found.readings.values())
        # One sample may fall between two connections.
        meter.note_total(State.NETWORK in (before, self.state) and self.state is not State.BEHIND)

        is_dead = self.is_source_dead or download.head.pid in snapshot.dead_sources
        self.is_source_dead = is_dead and meter.quiet > 0
        self._note_wait(found, awaited, seconds)
        if self.state is not State.UNCONNECTED or download.only_downloads:
            self.is_download = found.is_download and self._small_replies < STREAM_SAMPLES
        if not (self.is_active or download.only_downloads):
            self.began = now  # A build may work for long before and between its downloads.

    def _note_wait(self, found: Evidence, awaited: list[Connection], seconds: float) -> None:
        """It is not pausing if it waits for the network now, and has for much of its silence."""
        meter, keys = self.meter, {each.key for each in awaited}
        is_same = (
            (meter.quiet if meter.is_blind else meter.silent) and keys and keys <= self._awaited
        )
        self.unchanged = self.unchanged + seconds if is_same else 0
        is_waiting = bool(awaited) and self.unchanged >= found.may_idle
        if not meter.silent:
            self._waited = 0
        elif is_waiting:
            self._waited = max(self._waited + seconds, self.unchanged)
        has_waited = self._waited + meter.carried >= WAITING_SHARE * meter.silent
        is_proven = (is_waiting and has_waited) or self._waited >= NEARLY_SPENT * meter.budget
        self.may_be_pausing = self.state in _ATTEMPTING and not (is_proven or self.is_source_dead)
        self.timeout = found.timeout if awaited else 0
        if awaited:
            self._awaited, self._awaited_at = keys, meter.time
            suspects = sorted(awaited, key=lambda each: _PHASES.index(each.phase))
            self.phase = suspects[0].phase
            tried = [(each.address, each.port) for each in suspects if each.address]
            self.peers = tuple(dict.fromkeys([*tried, *self.peers]))[:MAX_PEERS]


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
            if now - track.meter.time <= RESTART_GAP and track not in known.values()
        }
        tracks = {}
        for download, track in known.items():
            if not track and (download.is_known or download.is_connected):
                # A script that is started again after it stalled goes on with the same clock.
                track = ended.pop(_script_key(download), None) or Track(self.limits, now)
                # Linux adds the ended script's reads and writes to its parent's. They are no work.
                track.others.readings = {}
            if track:
                track.update(download, snapshot, now, roles.watched.platform)
                tracks[download] = track
        self._by_process = {_process_key(each): track for each, track in tracks.items()}
        self._by_script = ended | {
            _script_key(each): track
            for each, track in tracks.items()
            if each.installer and track.is_running and track.meter.silent > HICCUP
        }
        return tracks


def _process_key(download: Download) -> tuple[int, Kind]:
    return download.head.pid, download.kind  # After an exec, the same id is another program's.


def _script_key(download: Download) -> tuple[int, tuple[str, ...]]:
    return (download.installer or download).head.pid, download.head.argv
