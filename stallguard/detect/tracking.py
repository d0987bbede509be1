"""Follow each download from one snapshot to the next."""

from stallguard.detect import evidence
from stallguard.detect.download_state import Clock, State
from stallguard.detect.evidence import Certainty
from stallguard.detect.process_roles import Download, Kind, Roles
from stallguard.detect.progress_meter import Meter
from stallguard.sampling.snapshot import Limits, Snapshot

# An installer that gives up on its script may start it again. It does so within this many seconds.
RESTART_GAP = 3


class Track:
    """What is remembered of one download."""

    def __init__(self, limits: Limits, now: float) -> None:
        self.clock = Clock(limits, now)
        self.others = Meter(limits, now)  # Of the other processes that its abort would end.
        self.certainty = Certainty.DOUBTFUL
        self.said: set[str] = set()
        self.first_seen = self.last_seen = now

    def update(self, download: Download, snapshot: Snapshot, now: float, platform: str) -> None:
        readings, certainty = evidence.weigh(download, snapshot, platform)
        self.clock.update(snapshot.time, now, download, readings)
        self.last_seen = now
        if self.clock.state is not State.UNCONNECTED:  # A pause between attempts proves nothing.
            self.certainty = certainty
        elif download.only_downloads:
            self.certainty = Certainty.SURE
        elif self.certainty is Certainty.LIKELY:  # It was an idle connection after all.
            self.certainty = Certainty.DOUBTFUL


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
