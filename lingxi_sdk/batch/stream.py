"""A batch over any iterable. It reads prompts as it needs them, so memory stays flat."""

import functools
import itertools
from collections.abc import Generator, Iterable, Iterator, Sized
from contextlib import ExitStack, closing

from ..disk import FilePath
from ..errors import LingxiError
from ..options import Options
from .inputs import Item, Settings
from .job import Job, Outcome
from .journal import Journal
from .keys import PromptHashes, unmatched_error
from .missing_files import fetch_missing_files
from .scheduler import Scheduler
from .summary import Summary

MAX_HELD_JOBS = 1_000_000
"""How far to read ahead for the prompts of an old journal. The input may have no end."""


class StreamedBatch:
    """A mistake in the options raises now. The journal opens when the first outcome is wanted."""

    def __init__(
        self,
        scheduler: Scheduler,
        journal: FilePath | None,
        resend_failed: bool,
        ignore_unmatched: bool,
        options: Options,
    ) -> None:
        self._scheduler = scheduler
        self._journal = None if journal is None else Journal(journal)
        self._hashes = self._journal and PromptHashes(self._journal)
        self._resend_failed = resend_failed
        self._ignore_unmatched = ignore_unmatched
        self._settings = Settings(options, journal)
        self._pays_for_attachments = False
        """Other prompts come from the caller as they are, so format 1 hashed them the same."""

    def send(self, items: Iterable[Item]) -> Generator[Outcome, None, None]:
        total = len(items) if isinstance(items, Sized) else None
        jobs: Iterator[Job] = map(self._job_for, items)
        with ExitStack() as stack:
            if journal := self._journal:
                stack.enter_context(journal)
                jobs = jobs if self._ignore_unmatched else self._unless_paid_before(jobs, journal)
            model = self._settings.sample.model
            finished = self._scheduler.run(jobs, total, journal, model, Summary())
            for job in stack.enter_context(closing(finished)):
                yield from job.outcomes or []

    def _job_for(self, item: Item) -> Job:
        journal, hashes = self._journal, self._hashes
        try:
            prompt, settings = self._settings.for_item(item)
            build = functools.partial(settings.request, prompt)
            if not (journal and hashes):
                return Job(build)
            key = journal.next_key(hashes.hash(prompt, settings))
            earlier = journal.find(key, settings.sample.schema)
        except LingxiError as error:
            return Job.answered(error)
        if earlier is None and settings.attached.read.parts:
            self._pays_for_attachments = True
        if earlier is None or (self._resend_failed and isinstance(earlier, LingxiError)):
            return Job(build, [key])
        connector, folder = self._scheduler.connector, settings.sample.output_dir
        return Job.answered(fetch_missing_files(connector, journal, key, earlier, folder))

    def _unless_paid_before(self, jobs: Iterator[Job], journal: Journal) -> Iterator[Job]:
        """Hold back a job that an old journal may have, until later jobs match all its prompts."""
        for job in jobs:
            held, later = [job], itertools.islice(jobs, MAX_HELD_JOBS)
            while self._pays_for_attachments and journal.old_prompts:
                if not (another := next(later, None)):
                    raise unmatched_error(journal)
                held.append(another)
            yield from held
