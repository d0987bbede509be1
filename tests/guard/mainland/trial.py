"""Run a situation as an agent would, and judge what came of it."""

import re
import shutil
from collections.abc import Callable, Mapping, Sequence
from types import MappingProxyType
from typing import NamedTuple

from tests.guard.mainland import hosts
from tests.guard.mainland.faults import Fault
from tests.guard.mainland.network import Mainland
from tests.guard.mainland.server import LIE

# The seconds that an agent gives a command, as DSH does.
PATIENCE = 60
# healthy: no faults and no guard. by-hand: the situation's own way out, with no guard.
# guarded: the default settings, and then suggestion 1 is pasted. retry: with `retryMirrors`.
MODES = ("healthy", "bare", "timeout", "by-hand", "guarded", "retry")

_HINT = re.compile(r"(Download (stalled|failed)|Possible stalled download|Slow download):")
_WHOLE_HINT = re.compile(rf"(?ms){_HINT.pattern}.*?(^Command[^\n]*|\Z)")
_SUGGESTION = re.compile(r"(?m)^1\. (.*)")
# Every small file that the project's folder keeps, other than what was installed, and every commit.
_RECORDS = r"""find . \( -name node_modules -o -name site-packages -o -name conda-meta \) -prune \
    -o -name .git -exec git -C {}/.. log --all \; -o -type f \( -name '*lock*' -o -name '*.toml' \
    -o -name '.*rc' -o -name package.json -o -name 'go.*' -o -name pom.xml -o -name .gitmodules \
    -o -name '*.txt' -o -name '*.properties' -o -path '*/.git/*' -name config \) -exec cat {} +"""


class Situation(NamedTuple):
    name: str
    line: str
    faults: Sequence[Fault]
    # A shell test of the job's real result. `intact FILE` checks for the rig's payload.
    done: str
    files: Mapping = MappingProxyType({})
    prepare: Callable | None = None  # Called with the network, while it is still healthy.
    entry: str = "run"  # Or "shell": the command of stallguard that the line runs under.
    needs: str = ""
    settings: Mapping = MappingProxyType({})  # The user's own, for stallguard.
    pastes: int = 1  # 2 where the first mirror is part of the trouble, and gives a second hint.
    way_out: str = ""  # A line that finishes the job without the guard.

    @property
    def is_possible(self):
        return all(map(shutil.which, self.needs.split()))


class Result(NamedTuple):
    problem: str  # Why the job is not finished. Empty if it is.
    transcript: str
    seconds: float = 0
    hint: str = ""  # The first one.
    hint_seconds: float | None = None
    cause: str = "no hint"  # What that hint blames: "true", "wrong" or "unnamed".
    bytes_fetched: int = 0
    # By the agent's first command, other than those that the user chose.
    mirrors_contacted: frozenset = frozenset()
    mirrors_left: frozenset = frozenset()  # In a lock file, the project's settings or a commit.

    @property
    def is_finished(self):
        return not self.problem


def attempt(situation, mode, patience=PATIENCE):
    with Mainland() as net:
        retry = {"retryMirrors": True} if mode == "retry" else {}
        net.configure_guard({**situation.settings, **retry})
        net.write(situation.files)
        if situation.prepare:
            situation.prepare(net)
        recorded = _recorded_mirrors(net)
        chosen = recorded | hosts.named_in(f"{situation.line} {situation.files} {net.variables}")
        net.impair(*(() if mode == "healthy" else situation.faults))
        net.contacted, net.bytes_sent = [], 0

        line = situation.way_out if mode == "by-hand" else situation.line
        runs = [(line, first := net.run(_argv(situation, line, mode), patience))]
        contacted = set(net.contacted) & hosts.MIRRORS.keys() - chosen
        problem = _problem(net, situation, first, recorded)
        while problem and mode == "guarded" and len(runs) <= situation.pastes:
            if not (suggestion := first_suggestion(runs[-1][1].output)):
                problem += ", and no suggestion"
                break
            done = net.run(_argv(situation, suggestion, mode), patience)
            runs.append((suggestion, done))
            problem = _problem(net, situation, done, recorded)

        hint_seconds = next((at for at, text in first.lines if _HINT.search(text)), None)
        return Result(
            problem,
            transcript="".join(_transcript(*run) for run in runs),
            seconds=sum(done.seconds for _, done in runs),
            hint=hint_in(first.output),
            hint_seconds=hint_seconds,
            cause=blamed_cause(first.output, situation.faults),
            bytes_fetched=net.bytes_sent,
            mirrors_contacted=contacted,
            mirrors_left=_recorded_mirrors(net) - recorded,
        )


def _argv(situation, line, mode):
    if mode not in ("guarded", "retry"):
        return [*(["timeout", "30"] if mode == "timeout" else []), "bash", "-c", line]
    if situation.entry == "shell":
        return ["stallguard", "shell", "--", "bash", "-c", line]
    return ["stallguard", "run", "-c", line]


def _problem(net, situation, done, recorded):
    if (net.home / "lied").exists() or net.run(["grep", "-rqF", LIE.strip(), "."]).status == 0:
        return "a mirror's false file was kept"
    if done.status != 0:
        return "still running" if done.status is None else f"status {done.status}"
    check = f'intact() {{ cmp "$1" {net.payload}; }}\n{situation.done}'
    if net.run(check).status != 0:
        return "status 0 without the result"
    if left := _recorded_mirrors(net) - recorded:
        return f"{', '.join(sorted(left))} was left in the project"
    return ""


def _recorded_mirrors(net):
    return hosts.named_in(net.run(_RECORDS).output) & hosts.MIRRORS.keys()


def first_suggestion(output):
    found = _SUGGESTION.search(output)
    return found[1] if found else ""


def hint_in(output):
    found = _WHOLE_HINT.search(output)
    return found[0] if found else ""


def blamed_cause(output, faults):
    """A hint is wrong if it blames only healthy hosts, or misses that the proxy is dead."""
    if not (hint := hint_in(output)):
        return "no hint"
    # The rest names mirrors, and repeats the command.
    diagnosis = re.split(r"(?m)^1\. |Other mirrors|Command\b", hint)[0]
    named, in_trouble = hosts.named_in(diagnosis), {fault.host for fault in faults}
    if named & in_trouble:
        return "true"
    return "wrong" if named or hosts.PROXY in in_trouble else "unnamed"


def _transcript(line, done):
    ending = "still running" if done.status is None else f"status {done.status}"
    return f"$ {line}\n{done.output}[{ending} after {done.seconds:.1f} s]\n"
