"""Running a batch.

Every decision is made on the caller's thread, while it waits for the next outcome: reading a
prompt, starting a run, waiting after a refusal. So a caller that stops iterating, for whatever
reason, also stops the spending. A worker thread only follows a run and records its outcome.
"""

import atexit
import functools
import itertools
import queue
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Sized
from contextlib import ExitStack, suppress
from dataclasses import dataclass

from ..budget import Budget
from ..disk import FilePath
from ..errors import AccountState, ClosedError, LingxiError, NoSuchModelError
from ..i18n import say
from ..options import Options
from ..run.request import Request
from ..run.run import Run
from .backoff import NEED_THE_USER, Backoff
from .inputs import Item, check_arguments, request_for, shared_options
from .journal import Journal, JournalError, Key, Outcome
from .progress_bar import ShowProgress, progress_bar
from .workers import Workers

MAX_LOOKAHEAD = 1000
"""How many outcomes may wait in memory behind one slow prompt."""
MAX_LOST_IN_A_ROW = 100
"""When this many prompts in a row fail, more of them would only waste credits."""
GRACE_SECONDS = 1
"""When a batch is stopped, runs that are paid for get this long to finish and be recorded."""
CLOSING_SECONDS = 5
STATUS_SECONDS = 0.25
"""The longest single wait. It keeps the status fresh, and lets Ctrl-C through on Windows."""
# With these, the fault is in the one prompt, so the others go on.
OWN_FAULTS = (AccountState.bad_request, AccountState.no_such_model)


@dataclass(eq=False)
class Job:
    request: Request | None = None
    key: Key | None = None
    outcome: Outcome | None = None
    started_at: float = 0


class Batch:
    def __init__(
        self,
        new_run: Callable[[Request], Run],
        prompts: Iterable[Item],
        options: Options,
        workers: int,
        max_credits: float | None,
        resend_failed: bool,
        accounts: int,
    ) -> None:
        check_arguments(prompts, workers, max_credits)
        self._new_run = new_run
        self._total = len(prompts) if isinstance(prompts, Sized) else None
        self._prompts = iter(prompts)
        self._options = shared_options(options)
        self._workers = workers
        self._resend_failed = resend_failed
        self._accounts = accounts
        self._journal: Journal | None = None
        self._budget, self._backoff = Budget(max_credits), Backoff()
        self._jobs: deque[Job] = deque()
        """Every prompt that has been read but whose outcome is not yielded yet, in order."""
        self._unsent: deque[Job] = deque()
        self._running: dict[Job, Run] = {}
        self._threads = Workers()
        self._ended: queue.Queue[tuple[Job, Outcome | BaseException]] = queue.Queue()
        self._stopped_by: LingxiError | None = None
        """Once set, nothing more is sent. Prompts that the journal has are still answered."""
        self._input_error: Exception | None = None
        self._finished = self._failed = self._lost_in_a_row = 0

    def run(self, journal: FilePath | None, bar: bool | None) -> Generator[Outcome, None, None]:
        with ExitStack() as stack:
            if journal is not None:
                self._journal = stack.enter_context(Journal(journal))
            show = stack.enter_context(progress_bar(self._total, bar))
            stack.callback(self._stop_running)
            # A generator that is never closed is finalized too late, when threads cannot run.
            atexit.register(self._stop_running)
            stack.callback(atexit.unregister, self._stop_running)
            while outcome := self._next_outcome(show):
                yield outcome
        if self._input_error:  # Raised last, so that the answers already paid for are not lost.
            raise self._input_error

    def _next_outcome(self, show: ShowProgress) -> Outcome | None:
        while True:
            while not self._ended.empty():
                self._handle_end(*self._ended.get())
            self._start_jobs()
            show(self._finished, self._status())
            if not self._jobs or self._jobs[0].outcome is not None:
                return self._jobs.popleft().outcome if self._jobs else None
            wait = self._backoff.resume_at - time.monotonic()
            timeout = min(wait, STATUS_SECONDS) if wait > 0 else STATUS_SECONDS
            with suppress(queue.Empty):
                # With nothing running, only the end of a wait can help. It may have just passed.
                self._handle_end(*self._ended.get(bool(self._running) or wait > 0, timeout))

    def _start_jobs(self) -> None:
        while self._unsent or self._read_prompt():
            if not self._unsent:
                continue
            if len(self._running) == self._workers:
                return  # The next job is prepared already, so a free worker starts it at once.
            has_credit = self._budget.allows_another(len(self._running))
            if not (self._stopped_by or has_credit or self._running):
                self._stopped_by = self._budget.error()
            if reason := self._stopped_by:
                self._finish(self._unsent.popleft(), _not_sent(reason))
            elif has_credit and time.monotonic() >= self._backoff.resume_at:
                self._start(self._unsent.popleft())
            else:
                return

    def _read_prompt(self) -> bool:
        """Add a job for the next prompt. False if there is none, or no room for it."""
        # If an outcome is ready, the caller is the slow one. Running far ahead would not help.
        is_ready = bool(self._jobs) and self._jobs[0].outcome is not None
        room = 2 * self._workers if is_ready else MAX_LOOKAHEAD
        if self._input_error or len(self._jobs) >= room:
            return False
        try:
            prompts = list(itertools.islice(self._prompts, 1))
        except Exception as error:
            self._input_error, prompts = error, []
        for prompt in prompts:
            self._jobs.append(job := Job())
            try:
                outcome = self._prepare(job, prompt)
            except LingxiError as error:
                outcome = error
            if outcome is None:
                self._unsent.append(job)
            else:
                self._finish(job, outcome)
        return bool(prompts)

    def _prepare(self, job: Job, prompt: Item) -> Outcome | None:
        """Build the job's request, and return the journal's outcome for it, if any."""
        job.request = request = request_for(prompt, self._options)
        if not self._journal:
            return None
        job.key = self._journal.next_key(request)
        earlier = self._journal.find(job.key, request)
        return None if self._resend_failed and isinstance(earlier, LingxiError) else earlier

    def _start(self, job: Job) -> None:
        assert job.request, "a job without a request already has its outcome"
        run, job.started_at = self._new_run(job.request), time.monotonic()
        if self._journal and job.key:
            run.before_send = functools.partial(self._journal.record_sending, job.key)
        self._running[job] = run
        self._threads.submit(functools.partial(self._follow, job, run), len(self._running))

    def _follow(self, job: Job, run: Run) -> None:
        """A worker's task. It writes the journal itself, in case the caller is busy."""
        outcome: Outcome | BaseException
        try:
            outcome = run.outcome()
            if isinstance(outcome, LingxiError):
                outcome.__traceback__ = None  # It would keep the whole run in memory.
            if self._journal and job.key:
                self._journal.record_outcome(job.key, outcome)
        except JournalError as error:
            self._stopped_by = error  # The caller still gets this answer.
        except BaseException as error:  # From one of the caller's callbacks.
            outcome = error
        self._ended.put((job, outcome))

    def _handle_end(self, job: Job, outcome: Outcome | BaseException) -> None:
        del self._running[job]
        if not isinstance(outcome, Outcome):
            raise outcome
        if result := outcome.partial if isinstance(outcome, LingxiError) else outcome:
            self._budget.charge(result.credits)
        if not isinstance(outcome, LingxiError):
            self._backoff.accepted()
            self._lost_in_a_row = 0
        elif _is_refusal(outcome, self._accounts):
            if not self._backoff.refused(outcome, job.started_at, time.monotonic()):
                self._stopped_by = outcome
            elif outcome.partial is None:
                self._unsent.appendleft(job)
                return
        else:
            self._lost_in_a_row += 1
            if self._ends_the_batch(job, outcome):
                self._stopped_by = outcome
        self._finish(job, outcome)

    def _ends_the_batch(self, job: Job, error: LingxiError) -> bool:
        if isinstance(error, NoSuchModelError):  # Unless only this prompt asked for that model.
            return bool(job.request and job.request.model == self._options["model"])
        is_hopeless = error.partial is not None and self._lost_in_a_row >= MAX_LOST_IN_A_ROW
        return is_hopeless or isinstance(error, JournalError | ClosedError)

    def _finish(self, job: Job, outcome: Outcome) -> None:
        job.outcome, job.request = outcome, None
        self._finished += 1
        if isinstance(outcome, LingxiError):
            self._failed += 1

    def _status(self) -> str:
        spent, wait = f"{self._budget.spent:,.2f}", self._backoff.resume_at - time.monotonic()
        status = say(
            f"{spent} credits, {self._failed} failed", f"{spent} 智点，{self._failed} 失败"
        )
        if wait > 0 and not self._stopped_by:
            status += say(f"; refused, waiting {wait:.0f} s", f"；请求被拒，等待 {wait:.0f} 秒")
        return status

    def _stop_running(self) -> None:
        running = list(self._running.values())
        try:
            for run in running:
                run.finish(unless_sent=True)
            self._threads.shut_down(GRACE_SECONDS)
        finally:  # Also after a second Ctrl-C.
            for run in running:
                run.finish()
            self._threads.shut_down(CLOSING_SECONDS)


def _is_refusal(error: LingxiError, accounts: int) -> bool:
    """Whether the next prompts would probably meet the same error."""
    if error.partial is None:
        return error.state not in OWN_FAULTS and not isinstance(error, ClosedError)
    # With several accounts, the pool moves on to the next one by itself.
    return accounts == 1 and error.state in (AccountState.rate_limit, *NEED_THE_USER)


def _not_sent(reason: LingxiError) -> LingxiError:
    """The outcome of each prompt that is left when `reason` stops the batch."""
    return type(reason)(
        say("Not sent, because the batch stopped. ", "批处理已停止，未发送。") + str(reason)
    )
