"""For each download in a snapshot, say wait, notice or abort.

The answer depends only on the snapshots so far, so a recording replays to the same answer. At
each snapshot a download is in one of six states:

    NETWORK      It waits on a connection. Its clock runs.
    PROMPT       It waits for a login. Its clock runs.
    QUESTION     It asks whether to proceed. Its clock runs, but only for a notice.
    UNCONNECTED  It has no connection. Its clock runs on only between attempts that failed.
    BEHIND       Bytes arrive faster than it reads them. Its clock stays at zero.
    BLOCKED      It waits for a child, a lock, its input or its reader. Its clock stays at zero.

Progress (`progress_meter`) and a change of state set the clock back to zero. The download is
stalled once the clock shows one budget with no byte at all, or four with too few. It is then
aborted if all of the following hold, and otherwise it gets one notice:

1. It is a download, and not some other use of the network (`evidence`).
2. The command is waiting for it, and for no test, program or upload (`scope`).
3. It is connecting, awaiting an answer or mid-file. If it may just be asleep, or waiting for a
   lock, its source must have failed a probe (`tracking`).
4. Nothing else that the abort would end is making progress.
"""

import math
from typing import Literal, NamedTuple

from stallguard.detect.download_state import Clock, State
from stallguard.detect.evidence import Certainty
from stallguard.detect.process_roles import Download, Kind, Roles
from stallguard.detect.progress_meter import PATIENCE
from stallguard.detect.scope import Scope, targets
from stallguard.detect.tracking import Track, Tracker
from stallguard.detect.typed_line import TypedLine
from stallguard.sampling.reading import Phase
from stallguard.sampling.snapshot import Limits, Snapshot, Watched

Cause = Literal["silent", "trickle", "cap", "prompt", "question", "crawl"]

# Below this many bytes a second, a large download takes longer than an agent will wait.
CRAWL = 100_000
# Seconds that a person at a terminal has for a prompt, however short the budget is.
PERSON = 120
# Another process's clock may have started one sample later. A notice waits this many seconds
# for it, or half of a short budget, so that an abort is not announced just before it happens.
NOTICE_DELAY = 2
# Seconds before a notice, if a tool may be in its first pause after a refusal such as 429.
FIRST_BACKOFF = 15
# Seconds before a notice, if the command sets a longer timeout of its own for the answer.
LONG_ANSWER = 60
# A retry may end a download after this many seconds of silence, or of crawling.
EARLY_SILENCE, EARLY_CRAWL = 0.3, 3
# At the cap, a download that was not working for this many seconds is still on the network.
CAP_QUIET = 1

_CAUSES: dict[State, Cause] = {State.PROMPT: "prompt", State.QUESTION: "question"}


class Verdict(NamedTuple):
    action: Literal["wait", "notice", "abort"]
    time: float
    elapsed: float  # Seconds since the command began, or in an agent's tree, since the tool did.
    download: Download
    scope: Scope  # What an abort would end.
    cause: Cause
    phase: Phase | None
    quiet: float  # Seconds without progress.
    limit: float  # The value of `quiet` at which the guard acts, if nothing changes.
    received: int | None
    is_active: bool  # It is downloading, or trying to.
    is_abortable: bool  # The first two conditions hold.
    needs_probe: bool  # Its silence may be a pause of its own, unless its source is dead.
    peers: tuple[tuple[str, int], ...]  # All that it has tried, the likeliest to blame first.
    rate: float | None = None  # Of a crawl, in bytes a second.
    may_end_early: bool = False  # It is silent or slow, but within its budget. A retry may end it.


class Detector:
    """The decision for one command."""

    def __init__(self, watched: Watched, limits: Limits) -> None:
        self.watched = watched
        self._line = TypedLine(watched)
        self._tracker = Tracker(limits)
        self._tracks: dict[Download, Track] = {}
        self._scopes: dict[object, Scope] = {}  # Downloads of one snapshot share them.
        self._ended_sources: dict[object, float] = {}
        self._began_raw: bool | None = None
        self._has_inner_guard = False

    @property
    def limits(self) -> Limits:
        return self._tracker.limits

    def set_limits(self, limits: Limits) -> None:
        """Under changed limits, every clock starts again."""
        if limits != self.limits:
            self._tracker = Tracker(limits)

    def roles(self, snapshot: Snapshot) -> Roles:
        return Roles(self.watched, self._line, snapshot)

    def decide(self, snapshot: Snapshot, now: float) -> list[Verdict]:
        """One verdict for each download. `now` is when the snapshot was complete."""
        roles = self.roles(snapshot)
        self._tracks = self._tracker.advance(roles, snapshot, now)
        self._scopes = {}
        self._has_inner_guard = any(m.fetches and m.process.has_own_guard for m in roles.members)
        # A full-screen agent keeps its terminal raw all the time. Only a change is a tool's menu.
        if self._began_raw is None:
            self._began_raw = snapshot.raw_terminal
        shows_menu = snapshot.raw_terminal and not (self._began_raw or self.watched.is_agent)
        verdicts = []
        for download, track in self._tracks.items():
            if shows_menu and download.head.reading.listening is None:
                track.clock.meter.restart()
            if download.is_known or track.clock.is_active:
                verdicts.append(self._judge(roles, download, snapshot.time, now))
        return verdicts

    @property
    def next_deadline(self) -> float | None:
        """Seconds until a budget ends, if nothing more happens."""
        clocks = [each.clock for each in self._tracks.values() if each.clock.is_running]
        return min((each.meter.left for each in clocks if each.meter.left > 0), default=None)

    @property
    def is_downloading(self) -> bool:
        """Whether the command's time is a download's, which has a budget of its own."""
        return self._has_inner_guard or any(
            track.clock.state is not State.BLOCKED
            if download.only_downloads
            else track.clock.is_active and download.kind is not Kind.PROGRAM
            for download, track in self._tracks.items()
        )

    def _judge(self, roles: Roles, download: Download, time: float, now: float) -> Verdict:
        track = self._tracks[download]
        clock, meter = track.clock, track.clock.meter
        # A script that stalls on the same source again is in a loop, or has more to fetch there.
        source = download.owner.step.channel, download.owner.step.host
        is_repeat = track.first_seen > self._ended_sources.get(source, math.inf)
        ended = targets(roles, download, whole_script=is_repeat)
        scope = self._scopes.get(ended) or self._scopes.setdefault(ended, Scope(roles, ended))
        is_abortable = self._is_abortable(download, scope)
        others = [each for each in scope.bystanders if each not in download.members]
        readings = {each.pid: each.reading for each in others} if is_abortable else {}
        track.others.update(time, now, readings, is_download=False)
        if not is_abortable:  # They were not measured, so they may have been at work.
            track.others.restart()

        verdict = Verdict(
            action="wait",
            time=time,
            elapsed=time - self._tracks[download.owner].first_seen
            if self.watched.is_agent
            else time,
            download=download,
            scope=scope,
            cause=_CAUSES.get(clock.state, meter.cause),
            phase=clock.phase,
            quiet=meter.quiet,
            limit=self._limit(track) if is_abortable else meter.budget,
            received=meter.received,
            is_active=clock.is_active,
            is_abortable=is_abortable,
            needs_probe=track.needs_probe,
            peers=tuple(clock.peers),
        )
        if "abort" in track.said:  # It is being ended.
            return verdict
        if is_abortable and (cause := self._reason_to_abort(track, verdict)):
            track.said.add("abort")
            if not self.watched.is_agent:
                self._ended_sources.setdefault(source, now)
            return verdict._replace(action="abort", cause=cause)
        if notice := self._notice(track, verdict):
            return notice
        is_alone = all(each is download for each in scope.plain_downloads)
        return self._early(track, verdict) if is_abortable and is_alone else verdict

    def _is_abortable(self, download: Download, scope: Scope) -> bool:
        track = self._tracks[download]
        if track.clock.state is State.QUESTION:
            return False
        if track.certainty is Certainty.DOUBTFUL and track.clock.state is not State.PROMPT:
            return False
        is_opaque = any(each.reading.opaque for each in download.members)
        if is_opaque and self.watched.person == "likely":  # It may be asking them something.
            return False
        typed, is_connecting = download.typed, track.clock.phase == "connecting"
        if download.kind is Kind.CMDLET and typed and not (typed.last or is_connecting):
            return False  # The shell may be at its next statement, with the connection still open.
        return scope.may_end(download)

    def _limit(self, track: Track) -> float:
        """The seconds without progress after which it is aborted."""
        meter = track.clock.meter
        patient = PATIENCE * meter.budget
        if track.clock.state is State.PROMPT:
            limits = {"none": meter.budget, "possible": patient, "likely": max(patient, PERSON)}
            return limits[self.watched.person]
        is_trickling = meter.silent < meter.quiet / 2
        is_patient = is_trickling or track.certainty is Certainty.LIKELY
        return max(track.timeout, patient if is_patient else meter.quiet + meter.left)

    def _reason_to_abort(self, track: Track, verdict: Verdict) -> Cause | None:
        clock, meter, cap = track.clock, track.clock.meter, self.limits.cap
        if clock.state is State.PROMPT:
            return "prompt" if meter.quiet >= verdict.limit else None
        # The cap spares a tool that works without the network: it may be installing its files.
        is_fetching = clock.state is State.BEHIND or meter.is_flowing or meter.quiet >= CAP_QUIET
        if cap and clock.is_active and is_fetching and verdict.time - clock.began >= cap:
            return "cap"
        is_due = track.certainty is Certainty.SURE or meter.quiet >= verdict.limit
        if not (is_due and track.is_stalled and track.others.is_stalled):
            return None
        tracks = (self._tracks[each] for each in verdict.scope.plain_downloads)
        return verdict.cause if all(each.is_stalled for each in tracks) else None

    def _notice(self, track: Track, verdict: Verdict) -> Verdict | None:
        """A download gets at most one notice of a stall, and one of a crawl."""
        meter = track.clock.meter
        may_abort_soon = verdict.is_abortable and meter.is_stalled
        delay = min(NOTICE_DELAY, meter.budget / 2) if may_abort_soon else 0
        is_due = meter.quiet >= meter.budget + delay
        if verdict.download.kind is Kind.PROGRAM:
            if meter.is_blind:  # Its idle connections look just like one that it waits on.
                is_due = meter.quiet >= PATIENCE * meter.budget
            elif verdict.phase == "waiting":  # A few bytes now and then are a stream of events.
                is_due = meter.silent >= meter.budget
        if track.may_be_pausing:
            is_first_wait = track.clock.is_connected and not track.clock.is_retrying
            is_due = is_due and is_first_wait and meter.quiet >= FIRST_BACKOFF
        elif track.timeout:
            is_due = is_due and meter.quiet >= min(track.timeout, LONG_ANSWER) + NOTICE_DELAY
        if is_due and track.clock.is_running and not meter.is_busy:
            notice, topic = verdict, "stall"
        elif (rate := _crawl(track.clock, meter.budget)) and rate >= self.limits.min_rate:
            notice, topic = verdict._replace(cause="crawl", rate=rate), "crawl"
        else:
            return None
        if topic in track.said:
            return None
        track.said.add(topic)
        return notice._replace(action="notice")

    @staticmethod
    def _early(track: Track, verdict: Verdict) -> Verdict:
        clock, meter = track.clock, track.clock.meter
        is_waiting = clock.state in (State.NETWORK, State.UNCONNECTED)
        if not is_waiting or track.certainty < Certainty.SURE or track.others.idle < EARLY_SILENCE:
            return verdict
        if rate := _crawl(clock, min(EARLY_CRAWL, meter.budget)):
            return verdict._replace(cause="crawl", rate=rate, may_end_early=True, needs_probe=False)
        if meter.idle >= EARLY_SILENCE and not track.timeout:
            quiet = min(meter.idle, track.others.idle)
            return verdict._replace(cause="silent", quiet=quiet, may_end_early=True)
        return verdict


def _crawl(clock: Clock, seconds: float) -> float | None:
    """Its rate, if bytes are arriving now but have been slow for `seconds`."""
    rate = clock.rate(seconds)
    return rate if rate and rate < CRAWL and clock.meter.is_flowing else None
