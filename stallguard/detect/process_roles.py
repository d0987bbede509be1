"""From a command's processes to its downloads, and to the processes around each. No I/O."""

import functools
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from stallguard import command_line
from stallguard.channels import Role, Step, identify
from stallguard.parsing.wrappers import POSIX_SHELLS, POWERSHELLS

# Children that move a downloader's bytes for it: its own parts, ssh, and ssh's proxy commands.
_HELPER = re.compile(
    r"git(-.*)?|ssh|(tortoise)?plink|docker-(compose|buildx)"
    r"|nc|ncat|netcat|socat|connect(-proxy)?|corkscrew"
)
_HELPER_SCRIPT = re.compile(r"^(-c )?\S*\b(ssh|git-submodule|git-lfs)\b")
_INTERPRETERS = ("python", "node", "ruby", "perl", "php", "java")
# Readers that only print what they are given, and hold some of it back until their input ends.
_FILTERS = ("tail", "head", "cat", "tee", "grep", "egrep", "rg", "sed", "awk", "cut", "tr")
# Children that ask for a password. The cache's daemon only keeps one.
_ASKS = re.compile(r"askpass|credential-(?!cache|store)|(?:Username|Password|passphrase) for ")


class Member(NamedTuple):
    pid: int
    parent: int
    argv: tuple[str, ...]

    @property
    def step(self) -> Step:
        return _identify(self.argv)

    @property
    def is_shell(self) -> bool:
        return self.step.tool in (*POSIX_SHELLS, *POWERSHELLS, "cmd") and not self.step.wrapped

    @property
    def is_helper(self) -> bool:
        if self.is_shell:
            return bool(_HELPER_SCRIPT.search(" ".join(self.argv[1:3])))
        return bool(_HELPER.fullmatch(self.step.tool)) or "/apt/methods/" in "".join(self.argv[:1])

    @property
    def asks(self) -> bool:
        return bool(_ASKS.search(" ".join(self.argv)))


@dataclass
class Transfer:
    """A live downloader."""

    step: Step
    members: list[Member]  # the downloader, then its helpers
    above: list[Member]  # its ancestors, nearest first
    tasks: list[Member] = field(default_factory=list)  # its other children: builds, hooks, scripts
    named: Step | None = None  # its step in the line; None if it is hidden in a script or a build
    in_shell: bool = False  # a cmdlet, which has no process of its own
    guessed: bool = False  # a script, which only its connections can show to be downloading

    @property
    def pid(self) -> int:
        return self.members[0].pid

    @property
    def only_fetches(self) -> bool:
        return self.step.role is Role.DOWNLOAD and not self.step.runs


class Scene:
    """`line` is a command's steps, `root` as it began, `members` its processes, parents first."""

    def __init__(self, line: list[Step], root: Member, members: Iterable[Member]) -> None:
        self._line, self._root = line, root
        self.members = {each.pid: each for each in members if each.step.tool != "conhost"}
        self.transfers: list[Transfer] = []
        self.scripts: list[Transfer] = []
        owners: dict[int, Transfer] = {}
        parents = {each.parent for each in self.members.values()}
        self._leaves = [each for each in self.members.values() if each.pid not in parents]
        for member in self.members.values():
            owner = None if self._predates_parent(member) else owners.get(member.parent)
            fetches = member.step.role in (Role.DOWNLOAD, Role.BUILD)
            if owner and (fetches or member.is_helper) and not member.asks:
                owner.members.append(member)
                owners[member.pid] = owner
            elif owner:
                owner.tasks.append(member)
            elif fetches:
                owners[member.pid] = self._add(member.step, member)
            elif member.pid not in parents and (cmdlet := _cmdlet_in(member)):
                self._add(cmdlet, member).in_shell = True
            if member.step.tool in _INTERPRETERS and not member.step.wrapped:
                step = member.step._replace(role=Role.BUILD, channel="http")
                self.scripts.append(Transfer(step, [member], [], guessed=True))

    def may_abort(self, transfer: Transfer) -> bool:
        """Whether the line names this download, waits for it, and is in no other step."""
        if not transfer.named or any(m.step.role is Role.PROTECTED for m in self.members.values()):
            return False
        fetching = {member.pid for each in self.transfers for member in each.members}
        others = [leaf for leaf in self._leaves if leaf.pid not in fetching]
        if transfer.named.background:
            return not others
        # Else they are beside it in a pipe, or jobs that the line does not wait for. But the shell
        # in `curl … | sh` may have begun on the part of the script that has arrived.
        return not any(_reads_script(each) for leaf in others for each in self._above(leaf))

    def shells(self) -> set[int]:
        """Those that run the line itself, with their subshells."""
        runners = {m.argv for each in self.transfers for m in each.above if m.is_shell}
        return {member.pid for member in self.members.values() if member.argv in runners}

    def readers(self) -> set[int]:
        """Whatever may be reading a download through a pipe: all that began after one."""
        piped = [each for each in self.transfers if each.named and each.named.piped]
        if not piped:
            return set()
        pids = list(self.members)
        # In `{ curl …; } | sh` the reader is older than the download, but not than its subshell.
        first = min(pids.index([t.members[0], *t.above[:-1]][-1].pid) for t in piped)
        spared = {m.pid for each in self.transfers for m in (*each.members, *each.above)}
        substituting = {m.pid for each in piped for m in each.above if _reads_substitution(m)}
        return (set(pids[first:]) - spared | substituting) - self.shells()

    def filters(self) -> set[int]:
        """The readers that hold a tool's messages, as in `pip install x | tail`, and no file."""
        if any(t.named and t.named.piped and t.step.channel == "http" for t in self.transfers):
            return set()
        return {pid for pid in self.readers() if self.members[pid].step.tool in _FILTERS}

    def _add(self, step: Step, member: Member) -> Transfer:
        transfer = Transfer(step, [member], self._above(member))
        alike = [written for written in self._line if _may_become(written, step)]
        if [member, *transfer.above][-1].pid != self._root.pid:  # An orphan: nothing waits for it.
            alike = [written for written in alike if written.background]
        if alike and all(map(self._only_starts, transfer.above)):
            transfer.named = max(alike, key=lambda each: _likeness(each, step))
        self.transfers.append(transfer)
        return transfer

    def _above(self, member: Member) -> list[Member]:
        found: list[Member] = []
        while member.parent in self.members and len(found) < len(self.members):
            found.append(member := self.members[member.parent])
        return found

    def _predates_parent(self, member: Member) -> bool:
        """A shell that becomes a command leaves it its jobs, and the `tee` of `> >(tee log)`."""
        if member.is_shell and member.argv == self._root.argv:  # A subshell of the line.
            return True
        alike = [step for step in self._line if step.argv == member.argv]
        is_job = member.parent == self._root.pid and any(step.background for step in alike)
        return is_job or any(step.piped and step.role is Role.OTHER for step in alike)

    def _only_starts(self, member: Member) -> bool:
        """Whether an ancestor runs text of the line itself, as no script or build does."""
        if member.step.role is not Role.OTHER:
            return False  # A downloader's helpers are its members, so this one is running a task.
        words = member.argv[member.step.program :]
        if any(step.fed and step.argv[step.program :] == words for step in self._line):
            return True
        # On Windows, npm and its like are batch files.
        is_batch = member.step.tool == "cmd"
        return is_batch or _reads_substitution(member) or bool(_shown_by(member.argv))


_identify = functools.lru_cache(maxsize=1024)(identify)


@functools.lru_cache(maxsize=256)
def _shown_by(argv: tuple[str, ...]) -> list[Step]:
    return [step for step in steps_in(argv, "posix") if step.role is Role.DOWNLOAD]


def steps_in(command: str | Sequence[str], dialect: str) -> list[Step]:
    try:
        return command_line.steps(command, dialect)
    except ValueError:  # Past the parser's limits. It runs all the same, and is never aborted.
        return []


def _reads_substitution(member: Member) -> bool:
    return any(word.startswith(("/dev/fd/", "/proc/self/fd/")) for word in member.argv)


def _reads_script(member: Member) -> bool:
    words = member.argv[member.step.start :]
    from_stdin = "-s" in words or all(word.startswith("-") for word in words)
    return member.is_shell and from_stdin


def _cmdlet_in(member: Member) -> Step | None:
    if member.step.tool not in POWERSHELLS:
        return None
    found = [step for step in _shown_by(member.argv) if step.channel == "http"]
    return found[0] if found else None


def _may_become(written: Step, live: Step) -> bool:
    """The URL tells the curl in `sh -c "$(curl …)"` from one in the script that it fetched."""
    if written.role is not Role.DOWNLOAD or written.channel != live.channel:
        return False
    if live.role is not Role.DOWNLOAD:  # A running `npx -y NAME` shows only as `npm exec NAME`.
        is_same = written.arguments.operands[:1] == live.arguments.operands[:1]
        return written.runs and (live.tool, live.verb) == ("npm", "exec") and is_same
    is_literal = written.channel == "http" and not re.search(r"[$`{\\]", written.url or "$")
    return not is_literal or written.url == live.url


def _likeness(written: Step, live: Step) -> tuple[object, ...]:
    shared = len(set(written.argv) & set(live.argv))
    return written.tool == live.tool, written.target == live.target, shared, written.background
