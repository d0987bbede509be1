"""Sending a batch's jobs.

Every decision is made on the caller's thread, while it waits for the next job: reading a prompt,
starting a run, waiting after a refusal. So a caller that stops iterating, for whatever reason,
also stops the spending. A worker thread only follows a run and records its outcome.
"""

from __future__ import annotations

import atexit
import functools
import math
import queue
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ..budget import Budget
from ..errors import AccountState, ClosedError, LingxiError, NoSuchModelError, bad_input
from ..i18n import say
from ..log import log
from ..result import Result
from ..run.request import Request
from ..run.run import Run
from ..run.session import Connector
from .backoff import NEED_THE_USER, Backoff
from .inputs import check_count
from .job import Job, JournalError, Outcome
from .progress_bar import ShowProgress, is_shown, progress_bar
from .summary import Summary
from .workers import Workers

if TYPE_CHECKING:
    from .journal import Journal

MAX_WORKERS = 256
MAX_LOOKAHEAD = 1000
"""How many outcomes may wait in memory behind one slow prompt."""
MAX_LOST_IN_A_ROW = 100
"""When this many prompts in a row fail, more of them would only waste credits."""
GRACE_SECONDS = 1
"""How long paid runs get to finish when the program is told to exit."""
CLOSING_SECONDS = 5
TICK_SECONDS = 0.25
"""The longest single wait. It keeps the status fresh, and lets Ctrl-C through on Windows."""
# These errors concern one prompt only, so the others go on.
OWN_FAULTS = (AccountState.bad_request, AccountState.no_such_model)


@dataclass
class Attempt:
    run: Run
    model: str
    started_at: float
    ended_with: Outcome | BaseException | None = None


class Scheduler:
    """Runs one batch.

    On the thread that iterates, it calls `on_run` with each prompt that was sent and its outcome,
    and `on_tick` at least four times a second.
    """

    def __init__(
        self,
        connector: Connector,
        new_run: Callable[[Request], Run],
        workers: int,
        max_credits: float | None,
        progress_bar: bool | None,
        on_run: Callable[[str, Outcome], object] | None = None,
        on_tick: Callable[[], object] | None = None,
    ) -> None:
        check_count("workers", workers, MAX_WORKERS)
        if max_credits is not None and not (
            isinstance(max_credits, int | float) and max_credits >= 0
        ):
            raise bad_input(
                f"max_credits must be a number, 0 or more, not {max_credits!r}.",
                f"max_credits 应为不小于 0 的数，不能是 {max_credits!r}。",
            )
        self._on_run, self._on_tick = on_run, on_tick
        self.connector = connector
        self._new_run = new_run
        self._workers = workers
        self.shows_progress = is_shown(progress_bar)
        self._budget, self._backoff = Budget(max_credits), Backoff(workers)
        self._jobs: deque[Job] = deque()
        """Every job that has been read but not yielded yet, in order."""
        self._unsent: deque[Job] = deque()
        self._running: dict[Job, Attempt] = {}
        self._threads = Workers()
        self._wake_up: queue.SimpleQueue[None] = queue.SimpleQueue()
        self._stopped_by: LingxiError | None = None
        """Once set, nothing more is sent. Prompts that the journal has are still answered."""
        self._input_error: Exception | None = None
        self._settled = self._failed = self._lost_in_a_row = 0

    def run(
        self,
        jobs: Iterable[Job],
        total: int | None,
        journal: Journal | None,
        model: str,
        summary: Summary,
        caller_keeps_jobs: bool = False,
    ) -> Generator[Job, None, None]:
        """Yield each job when it has its outcomes, in order. Most jobs use `model`.

        If the caller leaves early, paid runs may finish, provided that their answers can be kept.
        """
        self._input, self._total, self._journal, self._model = iter(jobs), total, journal, model
        self._summary = summary
        with ExitStack() as stack:
            self._show: ShowProgress = stack.enter_context(progress_bar(total, self.shows_progress))
            leave = functools.partial(self._stop, math.inf if journal or caller_keeps_jobs else 0)
            stack.callback(leave)
            # A generator that is never closed is finalized too late, when threads cannot run.
            atexit.register(leave)
            stack.callback(atexit.unregister, leave)
            try:
                while job := self._next_job():
                    yield job
            except (KeyboardInterrupt, SystemExit) as interrupt:
                with suppress(KeyboardInterrupt):  # A second Ctrl-C only ends the wait.
                    self._stop(GRACE_SECONDS if isinstance(interrupt, SystemExit) else math.inf)
                yield from self._last_jobs()
                raise
        if self._input_error:  # Raised last, so that the answers already paid for are not lost.
            raise self._input_error

    def _next_job(self) -> Job | None:
        while True:
            self._handle_ended_runs()
            self._start_jobs()
            self._tick()
            if not self._jobs or self._jobs[0].is_finished:
                return self._jobs.popleft() if self._jobs else None
            wait = self._backoff.resume_at - time.monotonic()
            # With nothing running, only the end of a wait can help. It may have just passed.
            if wait > 0 or self._running:
                self._sleep(min(wait, TICK_SECONDS) if wait > 0 else TICK_SECONDS)

    def _sleep(self, seconds: float) -> None:
        """Return early if a run ends."""
        with suppress(queue.Empty):
            self._wake_up.get(timeout=seconds)

    def _start_jobs(self) -> None:
        while self._unsent or self._read_job():
            if not self._unsent:
                continue
            if len(self._running) >= self._backoff.workers:
                return
            has_credit = self._budget.allows_another(len(self._running))
            if not (self._stopped_by or has_credit or self._running):
                self._stopped_by = self._budget.error()
            if reason := self._stopped_by:
                _give_up(self._unsent.popleft(), reason)
            elif has_credit and time.monotonic() >= self._backoff.resume_at:
                self._start(self._unsent.popleft())
            else:
                return

    def _read_job(self) -> bool:
        """False if there is no further job, or no room for it."""
        # If an outcome is ready, the caller is the slow one. Running far ahead would not help.
        is_ready = bool(self._jobs) and self._jobs[0].is_finished
        room = 2 * self._workers if is_ready else MAX_LOOKAHEAD
        if self._input_error or len(self._jobs) >= room:
            return False
        try:
            job = next(self._input, None)
        except Exception as error:
            self._input_error, job = error, None
        if job is None:
            return False
        self._jobs.append(job)
        if job.outcomes:
            self._settle(job, job.outcomes[0])
        else:
            self._unsent.append(job)
        return True

    def _start(self, job: Job) -> None:
        assert job.build, "a job with no request already has its outcomes"
        try:
            request = job.build()
        except LingxiError as error:
            self._settle(job, error)
            return
        run = self._new_run(request)
        if self._journal:
            run.before_send = functools.partial(self._journal.record_sending, job.keys)
        self._running[job] = attempt = Attempt(run, request.model, time.monotonic())
        self._threads.submit(functools.partial(self._follow, job, attempt), len(self._running))

    def _follow(self, job: Job, attempt: Attempt) -> None:
        """A worker's task. It writes the journal itself, in case the caller is busy."""
        outcome: Outcome | BaseException
        try:
            outcome = attempt.run.outcome()
            if isinstance(outcome, LingxiError):
                outcome.__traceback__ = None  # It would keep the whole run in memory.
            if _paid_part(outcome):
                job.outcomes = job.split(outcome)
                if self._journal:
                    self._journal.record_outcomes(job.keys, job.outcomes)
        except JournalError as error:
            self._stopped_by = error  # The caller still gets this answer.
        except BaseException as error:  # From one of the caller's callbacks.
            outcome = error
        attempt.ended_with = outcome
        self._wake_up.put(None)

    def _handle_ended_runs(self) -> None:
        for job, attempt in list(self._running.items()):
            if (outcome := attempt.ended_with) is None:
                continue
            del self._running[job]
            if not isinstance(outcome, Outcome):
                raise outcome
            if paid := _paid_part(outcome):
                self._budget.charge(paid.credits)
                self._summary.runs += 1
                self._summary.spent = self._budget.spent
            if self._should_try_again(outcome, attempt):
                self._unsent.appendleft(job)
                continue
            self._settle(job, outcome)
            if paid:
                self._count_losses(job)
            if paid and self._on_run:
                self._on_run(job.prompt, outcome)

    def _should_try_again(self, outcome: Outcome, attempt: Attempt) -> bool:
        """Slow down or stop the batch, if this outcome calls for it."""
        if isinstance(outcome, Result):
            self._backoff.accepted(attempt.started_at)
        elif _is_refusal(outcome, len(self.connector.pool.accounts)):
            if self._backoff.refused(outcome, attempt.started_at, time.monotonic()):
                return outcome.partial is None
            self._stopped_by = outcome
        elif isinstance(outcome, JournalError | ClosedError) or (
            isinstance(outcome, NoSuchModelError) and attempt.model == self._model
        ):
            self._stopped_by = self._stopped_by or outcome
            # It was closed before it was sent, so it waits with the other unsent jobs.
            return isinstance(outcome, ClosedError) and outcome.partial is None
        return False

    def _count_losses(self, job: Job) -> None:
        errors = [one for one in job.outcomes or [] if isinstance(one, LingxiError)]
        is_all_lost = errors == job.outcomes
        self._lost_in_a_row = self._lost_in_a_row + 1 if is_all_lost else 0
        if self._lost_in_a_row >= MAX_LOST_IN_A_ROW:
            self._stopped_by = errors[0]

    def _settle(self, job: Job, outcome: Outcome) -> None:
        job.outcomes = job.outcomes or job.split(outcome)
        job.build, job.is_finished = None, True
        self._settled += 1
        if self._total is not None and self._budget.price is not None:
            self._summary.estimate = self._budget.price * (self._total - self._settled)
        self._failed += sum(isinstance(one, LingxiError) for one in job.outcomes)

    def _tick(self) -> None:
        if self.shows_progress:
            wait = 0 if self._stopped_by else self._backoff.resume_at - time.monotonic()
            self._show(self._settled, self._summary.status(self._failed, wait))
        if self._on_tick:
            self._on_tick()

    def _stop(self, patience: float) -> None:
        """Send nothing more, and give the runs that are paid for `patience` seconds to finish."""
        self._stopped_by = self._stopped_by or ClosedError(say("It was interrupted.", "已被中断。"))
        try:
            for attempt in self._running.values():
                attempt.run.finish(unless_sent=True)
            if patience == math.inf and (count := self._paid_and_running()):
                log.warning(
                    say(
                        f"Waiting for the prompts that are paid for ({count}). "
                        "Press Ctrl-C to abandon them.",
                        f"正在等待已扣费的 {count} 条提示词完成。按 Ctrl-C 可放弃它们。",
                    )
                )
            self._wait_for_paid_runs(patience)
        finally:
            for attempt in self._running.values():
                attempt.run.finish()
            self._wait_for_paid_runs(CLOSING_SECONDS)
            self._threads.shut_down(CLOSING_SECONDS)
            self._handle_ended_runs()

    def _paid_and_running(self) -> int:
        attempts = self._running.values()
        return sum(bool(one.run.session_id) and one.ended_with is None for one in attempts)

    def _wait_for_paid_runs(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while self._paid_and_running() and time.monotonic() < deadline:
            self._sleep(TICK_SECONDS)
            self._handle_ended_runs()
            self._tick()

    def _last_jobs(self) -> Iterable[Job]:
        """After a stop: the jobs up to the last one that has an answer, or was paid for."""
        assert self._stopped_by
        while self._jobs and not any(map(_paid_part, self._jobs[-1].outcomes or [])):
            self._jobs.pop()
        for job in self._jobs:
            if not job.outcomes:
                _give_up(job, self._stopped_by)
        return self._jobs


def _paid_part(outcome: Outcome) -> Result | None:
    return outcome.partial if isinstance(outcome, LingxiError) else outcome


def _is_refusal(error: LingxiError, accounts: int) -> bool:
    """Whether the next prompts would probably meet the same error."""
    if error.partial is None:
        return error.state not in OWN_FAULTS and not isinstance(error, ClosedError)
    # With several accounts, the pool moves on to the next one by itself.
    return accounts == 1 and error.state in (AccountState.rate_limit, *NEED_THE_USER)


def _give_up(job: Job, reason: LingxiError) -> None:
    """Finish a job that is left when `reason` stops the batch."""
    lead = say("The batch stopped, so this was not sent. ", "批处理已停止，未发送。")
    job.outcomes = job.split(type(reason)(lead + str(reason)))
    job.build, job.is_finished = None, True
