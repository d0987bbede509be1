"""For each download in a snapshot, say wait, notice or abort.

The answer depends only on the snapshots so far, so a recording replays to the same answer. A
download's clock runs while it waits for the network or a login (`download_state`), and progress
(`progress_meter`) sets it back to zero. The download is stalled once the clock shows one budget
with no byte at all, or four with too few. It is then aborted if all of the following hold, and
otherwise it gets one notice:

1. It is a download, and not some other use of the network (`evidence`).
2. The command is waiting for it, and for no test, program or upload (`scope`).
3. It is connecting, awaiting an answer or mid-file. If it may just be asleep, or waiting for a
   lock, its source must have failed a probe (`tracking`).
4. Nothing else that the abort would end is making progress.
"""

import functools
import math
from typing import Literal, NamedTuple

from stallguard.detect.download_state import State
from stallguard.detect.process_roles import Download, Kind, Roles
from stallguard.detect.progress_meter import HICCUP, PATIENCE, Meter
from stallguard.detect.scope import Scope, targets
from stallguard.detect.tracking import Track, Tracker
from stallguard.detect.typed_line import TypedLine
from stallguard.sampling.reading import Phase
from stallguard.sampling.snapshot import Limits, Snapshot, Watched
from stallguard.stall import Cause

# Below this many bytes a second, a large download takes longer than an agent will wait.
CRAWL = 100_000
# Seconds that a person at a terminal has for a prompt, however short the budget is.
PERSON = 120
# A notice says that the download was left running, so none is given just before an abort. It is
# held back if the abort is due within this share of a budget,
ABORT_NEAR = 0.5
# and until the abort is this many seconds late, since a probe or a busy moment can delay it.
NOTICE_DELAY = 2
# Seconds before a notice, if a tool may be in its first pause after a refusal such as 429.
FIRST_BACKOFF = 15
# Seconds before a notice, if the command sets a longer timeout of its own for the answer.
LONG_ANSWER = 60
# A retry may end a download after this many seconds of silence, or of crawling.
EARLY_SILENCE, EARLY_CRAWL = 0.3, 3
# A probe starts this many seconds before the budget ends, so that its result is in time.
PROBE_LEAD = 8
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
    needs_probe: bool  # Only a probe of its source can tell whether it is stalled or pausing.
    peers: tuple[tuple[str, int], ...]  # All that it has tried, the likeliest to blame first.
    rate: float | None = None  # Of a crawl, in bytes a second.
    may_end_early: bool = False  # It is silent or slow, but within its budget. A retry may end it.


class Detector:
    """The decision for one command."""

    def __init__(self, watched: Watched, limits: Limits) -> None:
        self.watched, self.limits = watched, limits
        self._line = TypedLine(watched)
        self._tracker = Tracker(limits)
        self._tracks: dict[Download, Track] = {}
        self._ended_sources: dict[object, float] = {}
        self._has_inner_guard = False

    def set_limits(self, limits: Limits) -> None:
        """Under changed limits, every clock starts again."""
        if limits != self.limits:
            self.limits, self._tracker = limits, Tracker(limits)

    def roles(self, snapshot: Snapshot) -> Roles:
        return Roles(self.watched, self._line, snapshot)

    def decide(self, snapshot: Snapshot, now: float) -> list[Verdict]:
        """One verdict for each download. `now` is when the snapshot was complete."""
        roles = self.roles(snapshot)
        self._tracks = self._tracker.advance(roles, snapshot, now)
        self._has_inner_guard = any(m.fetches and m.process.has_own_guard for m in roles.members)
        scope_of = functools.cache(functools.partial(Scope, roles))  # Downloads may share one.
        verdicts = []
        for download, track in self._tracks.items():
            if download.is_known or track.is_active:
                # A script that stalls on the same source again is in a loop, or has more to fetch.
                is_repeat = track.first_seen > self._ended_sources.get(_source(download), math.inf)
                scope = scope_of(targets(roles, download, whole_script=is_repeat))
                verdicts.append(self._judge(download, scope, snapshot.time, now))
        return verdicts

    @property
    def next_deadline(self) -> float:
        """Seconds until a budget ends, if nothing more happens."""
        left = (each.meter.left for each in self._tracks.values() if each.is_running)
        return min((each for each in left if each > 0), default=math.inf)

    @property
    def is_downloading(self) -> bool:
        """Whether the command's time is a download's, which has a budget of its own."""
        return self._has_inner_guard or any(
            track.state is not State.BLOCKED
            if download.only_downloads
            else track.is_active and download.kind is not Kind.PROGRAM
            for download, track in self._tracks.items()
        )

    def _judge(self, download: Download, scope: Scope, time: float, now: float) -> Verdict:
        track, budget = self._tracks[download], self.limits.budget
        is_abortable = self._is_abortable(download, track) and scope.may_end(download)
        others = [
            each for each in scope.bystanders if is_abortable and each not in download.members
        ]
        track.others.update(time, now, {m.pid: m.reading for m in others}, is_download=False)
        if not is_abortable:  # They were not measured, so they may have been at work.
            track.others.restart()

        began = self._tracks[download.owner].first_seen if self.watched.is_agent else 0
        is_probe_due = track.meter.quiet >= max(budget - PROBE_LEAD, budget / 2)
        verdict = Verdict(
            action="wait",
            time=time,
            elapsed=time - began,
            download=download,
            scope=scope,
            cause=_CAUSES.get(track.state, "silent" if track.is_source_dead else track.meter.cause),
            phase=track.phase,
            quiet=track.meter.quiet,
            limit=self._limit(track) if is_abortable else budget,
            received=track.meter.received,
            is_active=track.is_active,
            is_abortable=is_abortable,
            needs_probe=is_probe_due and track.may_be_pausing and download.kind is not Kind.PROGRAM,
            peers=track.peers,
        )
        if "abort" in track.said:  # It is being ended.
            return verdict
        if is_abortable and (cause := self._reason_to_abort(track, verdict)):
            track.said.add("abort")
            if not self.watched.is_agent:
                self._ended_sources.setdefault(_source(download), now)
            return verdict._replace(action="abort", cause=cause)
        return self._notice(track, verdict) or _early(track, verdict)

    def _is_abortable(self, download: Download, track: Track) -> bool:
        if track.state is State.QUESTION or not (track.is_download or track.state is State.PROMPT):
            return False
        is_opaque = any(each.reading.opaque for each in download.members)
        if is_opaque and self.watched.person == "likely":  # It may be asking them something.
            return False
        if download.kind is Kind.CMDLET and (typed := download.typed):
            # The shell may be at its next statement, with the connection still open.
            return track.phase == "connecting" or (typed.in_last_pipeline and not typed.piped)
        return True

    def _limit(self, track: Track) -> float:
        """The seconds without progress after which it is aborted."""
        meter, patient = track.meter, PATIENCE * self.limits.budget
        if track.state is State.PROMPT:
            limits = {"none": meter.budget, "possible": patient, "likely": max(patient, PERSON)}
            return limits[self.watched.person]
        is_trickling = meter.silent < meter.quiet / 2
        return max(track.timeout, patient if is_trickling else meter.quiet + meter.left)

    def _reason_to_abort(self, track: Track, verdict: Verdict) -> Cause | None:
        meter, cap = track.meter, self.limits.cap
        if track.state is State.PROMPT:
            return "prompt" if meter.quiet >= verdict.limit else None
        # The cap spares a tool that works without the network: it may be installing its files.
        is_fetching = track.state is State.BEHIND or meter.is_flowing or meter.quiet >= CAP_QUIET
        if cap and track.is_active and is_fetching and verdict.time - track.began >= cap:
            return "cap"
        tracks = self._ended_with(track, verdict)
        is_all_stalled = track.others.is_stalled and all(each.is_stalled for each in tracks)
        return verdict.cause if is_all_stalled else None

    def _ended_with(self, track: Track, verdict: Verdict) -> tuple[Track, ...]:
        return (track, *(self._tracks[each] for each in verdict.scope.plain_downloads))

    def _is_abort_near(self, track: Track, verdict: Verdict) -> bool:
        meters = (track.others, *(each.meter for each in self._ended_with(track, verdict)))
        left, near = max(each.left for each in meters), ABORT_NEAR * self.limits.budget
        return verdict.is_abortable and -min(NOTICE_DELAY, near) < left < near

    def _notice(self, track: Track, verdict: Verdict) -> Verdict | None:
        """A download gets at most one notice of a stall, and one of a crawl."""
        is_waiting = track.is_running and not track.meter.is_busy
        if is_waiting and _is_overdue(track, verdict) and not self._is_abort_near(track, verdict):
            notice, topic = verdict, "stall"
        elif (rate := _crawl(track.meter, self.limits.budget)) and rate >= self.limits.min_rate:
            notice, topic = verdict._replace(cause="crawl", rate=rate), "crawl"
        else:
            return None
        if topic in track.said:
            return None
        track.said.add(topic)
        return notice._replace(action="notice")


def _is_overdue(track: Track, verdict: Verdict) -> bool:
    """Whether a download that is not being aborted has been quiet for long enough for a notice."""
    meter, due = track.meter, track.meter.budget
    if verdict.download.kind is Kind.PROGRAM:
        if meter.is_blind:  # Its idle connections look just like one that it waits on.
            due *= PATIENCE
        elif verdict.phase == "waiting" and meter.silent < due:  # It may be a stream of events.
            return False
    if track.may_be_pausing:
        # If it has asked again since its last progress, it is probably backing off.
        if not track.unchanged or track.unchanged + HICCUP < min(meter.quiet, PATIENCE * due):
            return False
        due = max(due, FIRST_BACKOFF) if verdict.download.is_known else due
    elif track.timeout:
        due = max(due, min(track.timeout, LONG_ANSWER) + NOTICE_DELAY)
    return meter.quiet >= due


def _early(track: Track, verdict: Verdict) -> Verdict:
    """Mark the verdict if a retry may end the download within its budget."""
    meter, scope = track.meter, verdict.scope
    is_alone = all(each is verdict.download for each in scope.plain_downloads)
    is_waiting = track.state in (State.NETWORK, State.UNCONNECTED)
    if not (verdict.is_abortable and is_alone and is_waiting) or track.others.idle < EARLY_SILENCE:
        return verdict
    if rate := _crawl(meter, min(EARLY_CRAWL, meter.budget)):
        return verdict._replace(cause="crawl", rate=rate, may_end_early=True)
    if meter.idle >= EARLY_SILENCE and not track.timeout:
        quiet = min(meter.idle, track.others.idle)
        return verdict._replace(cause="silent", quiet=quiet, may_end_early=True)
    return verdict


def _crawl(meter: Meter, seconds: float) -> float | None:
    """Its rate, if bytes are arriving now but have been slow for `seconds`."""
    rate = meter.rate(seconds)
    return rate if rate and rate < CRAWL and meter.is_flowing else None


def _source(download: Download) -> object:
    return download.owner.step.channel, download.owner.step.host
