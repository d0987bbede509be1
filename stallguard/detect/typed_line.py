"""Match live processes to the steps of the command line that started them."""

import functools
import itertools
import re
from collections.abc import Sequence

from stallguard import channels, command_line
from stallguard.channels import Role, Step
from stallguard.sampling.snapshot import Process, Watched

_FETCHING = (Role.DOWNLOAD, Role.BUILD)
# With one of these, the shell or the tool may turn a typed URL into another.
_EXPANDS = r"[$`{\\]"


class TypedLine:
    def __init__(self, watched: Watched) -> None:
        command = "" if watched.is_agent else watched.command
        self._steps = parse(command, watched.dialect, watched.output_saved) if command else []
        # A long script has thousands of steps, and each sample looks up each of its processes.
        self._by_argv: dict[tuple[str, ...], list[Step]] = {}
        for step in self._steps:
            self._by_argv.setdefault(step.argv, []).append(step)
        self._fed = {step.argv[step.program :] for step in self._steps if step.fed}
        self._fetching = [step for step in self._steps if step.role in _FETCHING]
        self.pipe_readers = {
            reader.tool for step, reader in itertools.pairwise(self._steps) if step.piped
        }

    def identify(self, process: Process) -> Step:
        """A request is a download if its answer is saved, which its own words do not always say."""
        step, if_saved = (
            _identify(process.argv, process.variables, saved) for saved in (False, True)
        )
        if step.role is if_saved.role:
            return step
        alike = [typed for typed in self._steps if typed.tool == step.tool]
        typed = max(alike, key=lambda each: _likeness(each, if_saved), default=None)
        is_typed_so = typed and typed.saved and _may_become(typed, if_saved)
        return if_saved if process.saves_output or is_typed_so else step

    def steps_spelled(self, argv: tuple[str, ...]) -> list[Step]:
        return self._by_argv.get(argv, [])

    def feeds(self, shell: Step) -> bool:
        """Whether the line spells out the script on this shell's input, as a here-document does."""
        return shell.argv[shell.program :] in self._fed

    def step_for(self, live: Step, background: bool) -> Step | None:
        """The step that became this download. With `background`, only a job of the line can be."""
        alike = [
            typed
            for typed in self._fetching
            if _may_become(typed, live) and (typed.background or not background)
        ]
        return max(alike, key=lambda each: _likeness(each, live), default=None)


@functools.lru_cache(maxsize=1024)
def _identify(argv: tuple[str, ...], variables: tuple[tuple[str, str], ...], saved: bool) -> Step:
    return channels.identify(argv, dict(variables), saved)


@functools.lru_cache(maxsize=256)
def downloads_in(argv: tuple[str, ...]) -> list[Step]:
    """The steps that may download in a process's own arguments, as in `sh -c LINE`."""
    # Whether a request is saved may depend on an outer shell, so here each one counts.
    return [step for step in parse(argv, "posix", saved=True) if step.role in _FETCHING]


def parse(command: str | Sequence[str], dialect: str, saved: bool = False) -> list[Step]:
    try:
        return command_line.steps(command, dialect, saved)
    except ValueError:  # It is past the parser's limits, and is then watched as a script is.
        return []


def _may_become(typed: Step, live: Step) -> bool:
    if typed.channel != live.channel or typed.role not in _FETCHING:
        return False
    if typed.role is not live.role:
        # A runner's process may hide the option that made it a download, but not what it runs.
        return typed.runs and typed.arguments.operands[:1] == live.arguments.operands[:1]
    # The URL tells the download in `sh -c "$(fetch URL)"` from one in the script that it fetched.
    url = typed.url if channels.tool_of(typed).output_is_file else None
    return not url or url == live.url or bool(re.search(_EXPANDS, url))


def _likeness(typed: Step, live: Step) -> tuple[object, ...]:
    shared = len(set(typed.argv) & set(live.argv))
    has_same_operands = typed.arguments.operands == live.arguments.operands
    return typed.tool == live.tool, has_same_operands, shared, typed.background
