"""A batch over any iterable. It reads prompts as it needs them, so memory stays flat."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Generator, Iterable, Iterator, Sized
from contextlib import ExitStack, closing

from ..disk import FilePath
from ..errors import LingxiError
from ..options import Options
from .inputs import Item, Settings, check_prompts
from .job import Job, Outcome
from .journal import Journal
from .keys import PromptHashes
from .scheduler import Scheduler

MAX_HELD_JOBS = 1_000_000
"""How far to read ahead for the prompts of an old journal. The input may have no end."""


def stream(
    scheduler: Scheduler,
    prompts: Iterable[Item],
    journal: FilePath | None,
    resend_failed: bool,
    options: Options,
) -> Generator[Outcome, None, None]:
    """A mistake in the call raises now. The journal is opened when the first outcome is wanted."""
    check_prompts(prompts)
    return _Stream(scheduler, Settings(options, journal), resend_failed).run(prompts, journal)


class _Stream:
    def __init__(self, scheduler: Scheduler, settings: Settings, resend_failed: bool) -> None:
        self._scheduler = scheduler
        self._settings = settings
        self._resend_failed = resend_failed
        self._journal: Journal | None = None

    def run(self, items: Iterable[Item], path: FilePath | None) -> Generator[Outcome, None, None]:
        total = len(items) if isinstance(items, Sized) else None
        jobs: Iterator[Job] = map(self._job_for, items)
        with ExitStack() as stack:
            if path is not None:
                self._journal = stack.enter_context(Journal(path))
                self._hashes = PromptHashes(self._journal)
                jobs = self._unless_paid_before(jobs)
            finished = self._scheduler.run(jobs, total, self._journal, self._settings.sample.model)
            for job in stack.enter_context(closing(finished)):
                yield from job.outcomes or []

    def _job_for(self, item: Item) -> Job:
        try:
            prompt, settings = self._settings.for_item(item)
            build = functools.partial(settings.request, prompt)
            if not (journal := self._journal):
                return Job(build)
            key = journal.next_key(self._hashes.hash(prompt, settings))
            earlier = journal.find(key, settings.sample.schema)
        except LingxiError as error:
            return Job.answered(error)
        if earlier is None or (self._resend_failed and isinstance(earlier, LingxiError)):
            return Job(build, [key])
        earlier = self._scheduler.fetch_missing_files(journal, key, earlier, settings.sample)
        return Job.answered(earlier)

    def _unless_paid_before(self, jobs: Iterator[Job]) -> Iterator[Job]:
        """Hold back a job that an old journal may have, until the later jobs settle the doubt."""
        for job in jobs:
            held, later = [job], itertools.islice(jobs, MAX_HELD_JOBS)
            while self._hashes.may_pay_again:
                if not (another := next(later, None)):
                    raise self._hashes.refusal()
                held.append(another)
            yield from held
