"""A batch whose rows are all known first, so that it can count, share and pack them."""

from __future__ import annotations

import functools
from collections.abc import Callable, Generator, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from ..disk import FilePath
from ..errors import BadRequestError, LingxiError
from ..i18n import say
from ..options import Options, Unpack, check_names
from ..protocol.prompt import check_sendable
from ..run.request import Request
from .inputs import PathTest, Settings, check_count, full_path
from .job import Job, Key, Outcome, for_one_row
from .missing_files import fetch_missing_files
from .packing import MAX_ROWS_PER_PROMPT, Pack
from .scheduler import Scheduler
from .summary import Summary

if TYPE_CHECKING:
    from .journal import Journal


class Plan(NamedTuple):
    """What a batch would do. Counting costs nothing."""

    rows: int
    blank: int
    repeated: int
    """Rows that share the answer of an earlier row."""
    in_journal: int
    """Different rows that the journal has an outcome for."""
    journal_size: int
    """All the prompts in the journal, also those of other rows, templates or options."""
    prompts: int
    """How many will be paid for."""
    first_prompt: str
    """As it will be sent. Empty if there is none."""

    def __str__(self) -> str:
        size, found = f"{self.journal_size:,}", f"{self.in_journal:,}"
        english = f"Prompts to pay for: {self.prompts:,}. Rows: {self.rows:,}"
        chinese = f"将付费的提示词：{self.prompts:,} 条。共 {self.rows:,} 行"
        if self.blank or self.repeated:
            english += f" ({self.blank:,} blank, {self.repeated:,} repeated)"
            chinese += f"（空白 {self.blank:,} 行，重复 {self.repeated:,} 行）"
        if self.journal_size:
            english += f". The journal has {size} prompts, and {found} of them match"
            chinese += f"。日志中已有 {size} 条提示词，其中 {found} 条与本次相同"
        return say(english + ".", chinese + "。")


@dataclass(eq=False, slots=True)
class _Task:
    """One answer to get, for one row or for several equal ones."""

    prompt: str
    key: Key | None = None
    is_in_journal: bool = False
    outcome: Outcome | None = None
    """One from the journal is loaded only when needed, so that memory stays small."""


class Batch:
    """One prompt for each row, or None for a blank row. `with` opens the journal and plans.

    With `share_answers`, equal prompts are sent once. `is_own_file` picks the files to leave out
    of an attached folder because they belong to this batch.
    """

    def __init__(
        self,
        prompts: Sequence[str | None],
        journal: FilePath | None = None,
        *,
        rows_per_prompt: int = 1,
        share_answers: bool = False,
        resend_failed: bool = False,
        ignore_unmatched: bool = False,
        dry_run: bool = False,
        is_own_file: PathTest = lambda path: False,
        **options: Unpack[Options],
    ) -> None:
        check_names("batch", options)
        check_count("rows_per_prompt", rows_per_prompt, MAX_ROWS_PER_PROMPT)
        self.journal: Journal | None = None
        self.summary = Summary()
        self._prompts = prompts
        self._journal_path = journal
        self._rows_per_prompt = rows_per_prompt
        self._share_answers = share_answers
        self._resend_failed = resend_failed
        self._ignore_unmatched = ignore_unmatched
        self._dry_run = dry_run
        self._is_own_file = is_own_file
        self._options = options

    def __enter__(self) -> Batch:
        from .journal import Journal  # It loads sqlite3, which single prompts do not need.

        with ExitStack() as stack:
            path = self._journal_path
            # A dry run creates no file.
            if path is not None and (not self._dry_run or full_path(path).exists()):
                self.journal = stack.enter_context(Journal(path))
            self._settings = Settings(self._options, path, self._is_own)
            self.schema = self._settings.sample.schema
            self.notes = self._settings.attached.read.notes
            """What the user should know about the attachments."""
            self._rows = self._tasks_by_row()
            tasks = [task for task in dict.fromkeys(self._rows) if task]
            if self.journal:
                self._look_up(self.journal, tasks)
            self.plan = self._make_plan(tasks)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self._stack.close()

    def outcome(self, row: int) -> Outcome | None:
        """What the row has so far. None if it is blank, or is still to be answered."""
        task = self._rows[row]
        if task is None:
            return None
        if task.outcome is None and task.is_in_journal and self.journal and task.key:
            task.outcome = self.journal.find(task.key, self.schema)
        return task.outcome

    def send(self, scheduler: Scheduler) -> Generator[Outcome, None, None]:
        """The outcome of each row that is not blank, in order. Leaving `with` stops it."""
        return self._stack.enter_context(closing(self._send(scheduler)))

    def _send(self, scheduler: Scheduler) -> Generator[Outcome, None, None]:
        journal, sample = self.journal, self._settings.sample
        if journal:
            journal.commit()
        jobs = map(self._job_for, self._groups)
        finished = scheduler.run(
            jobs, self.plan.prompts, journal, sample.model, self.summary, caller_keeps_jobs=True
        )
        with closing(finished):
            for row, task in enumerate(self._rows):
                if task is None:
                    continue
                while (outcome := self.outcome(row)) is None:
                    next(finished)
                if task.is_in_journal and journal and task.key:
                    task.is_in_journal = False
                    outcome = fetch_missing_files(
                        scheduler.connector, journal, task.key, outcome, sample.output_dir
                    )
                # Shared answers are kept for the table. The others are not needed again.
                task.outcome = outcome if self._share_answers else None
                self.summary.add(outcome)
                yield outcome
            for _ in finished:
                pass  # The scheduler counts the last runs, and raises an interrupt if it had one.

    def _is_own(self, path: Path) -> bool:
        return self._is_own_file(path) or bool(self.journal and self.journal.wrote_path(path))

    def _tasks_by_row(self) -> list[_Task | None]:
        new_task = functools.cache(_new_task) if self._share_answers else _new_task
        return [None if prompt is None else new_task(prompt) for prompt in self._prompts]

    def _look_up(self, journal: Journal, tasks: list[_Task]) -> None:
        from .keys import PromptHashes, unmatched_error

        hashes = PromptHashes(journal)
        for task in (task for task in tasks if task.outcome is None):
            prompt = hashes.hash(task.prompt, self._settings)
            if self._share_answers:
                known = journal.best_key(prompt)
                task.key, task.is_in_journal = known or Key(prompt, 1), known is not None
            else:
                task.key = journal.next_key(prompt)
                task.is_in_journal = journal.has(task.key)
            if task.is_in_journal and self._resend_failed:
                earlier = journal.find(task.key, self.schema)
                task.is_in_journal = not isinstance(earlier, LingxiError)
        new_tasks = (task for task in tasks if task.key and not journal.has(task.key))
        if journal.old_prompts and not self._ignore_unmatched and any(new_tasks):
            raise unmatched_error(journal)

    def _make_plan(self, tasks: list[_Task]) -> Plan:
        unsent = [task for task in tasks if not task.is_in_journal and task.outcome is None]
        size = self._rows_per_prompt
        self._groups = [unsent[start : start + size] for start in range(0, len(unsent), size)]
        first_prompt, blank = "", self._rows.count(None)
        if self._groups and (build := self._job_for(self._groups[0]).build):
            with suppress(BadRequestError):  # Those rows get this error when they are sent.
                first_prompt = build().text
        return Plan(
            rows=len(self._rows),
            blank=blank,
            repeated=len(self._rows) - blank - len(tasks),
            in_journal=sum(task.is_in_journal for task in tasks),
            journal_size=self.journal.size() if self.journal else 0,
            prompts=len(self._groups),
            first_prompt=first_prompt,
        )

    def _job_for(self, tasks: list[_Task]) -> Job:
        keys, prompts = [task.key for task in tasks if task.key], [task.prompt for task in tasks]
        request: Callable[[str], Request]
        if self._rows_per_prompt == 1:
            text, request, split = prompts[0], self._settings.request, for_one_row
        else:
            pack = Pack(prompts, self.schema)
            text, request, split = pack.text(), self._packed_request, pack.split

        def hand_out(outcome: Outcome) -> list[Outcome]:
            outcomes = split(outcome)
            for task, own in zip(tasks, outcomes, strict=True):
                task.outcome = own
            return outcomes

        return Job(functools.partial(request, text), keys, text, hand_out)

    def _packed_request(self, text: str) -> Request:
        request = self._settings.request(text, schema=None)  # The pack checks each row by itself.
        advice = say("Lower rows_per_prompt (--rows-per-prompt).", "请调小 --rows-per-prompt。")
        return request._replace(size_advice=f"{advice} {request.size_advice}")


def _new_task(prompt: str) -> _Task:
    """A prompt that cannot be sent fails now, so that it cannot fail the rest of its pack."""
    try:
        check_sendable(prompt, "")
    except BadRequestError as error:
        return _Task(prompt, outcome=error)
    return _Task(prompt)
