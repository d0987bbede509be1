"""Find the downloads among a command's processes, and how each of them came to be started."""

import enum
import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field

from stallguard import channels
from stallguard.channels import Role, Step
from stallguard.channels.spec import Tool, only_downloads
from stallguard.detect.member import Member, asks, is_helper, relays
from stallguard.detect.typed_line import TypedLine, downloads_in
from stallguard.parsing.wrappers import POWERSHELLS
from stallguard.sampling.snapshot import Snapshot, Watched

# Windows attaches this to each process that has a console. It is no part of the command.
_CONSOLE_HOST = "conhost"
# Python starts a process pool with this. The pool is part of its tool, and idles while that waits.
_POOL_CODE = "from multiprocessing."
# The channel of a process that is no known tool, should it turn out to be downloading.
_UNKNOWN_CHANNEL = "http"


class Kind(enum.Enum):
    TOOL = enum.auto()  # A known downloader or build tool.
    CMDLET = enum.auto()  # A download inside PowerShell, which has no process of its own.
    INSTALL_SCRIPT = enum.auto()  # Any other process that an installer or a build has started.
    PROGRAM = enum.auto()  # Any other process at all.


@dataclass(eq=False)
class Download:
    """A process that may be downloading. For the last two kinds, only its connections can tell."""

    kind: Kind
    step: Step
    members: list[Member]  # That process, then the children that move bytes for it.
    tasks: list[Member] = field(default_factory=list)  # Its other children: scripts, compilers.
    typed: Step | None = None  # Its step in the command line, if it has one.
    installer: "Download | None" = None  # The tool whose install script it is, or is part of.
    in_program: bool = False  # A tool has started it as part of a program, a test or a hook.

    @property
    def head(self) -> Member:
        return self.members[0]

    @property
    def tool(self) -> Tool:
        return channels.tool_of(self.step)

    @property
    def owner(self) -> "Download":
        """The outermost tool that this download is part of."""
        return self.installer.owner if self.installer else self

    @property
    def is_known(self) -> bool:
        return self.kind in (Kind.TOOL, Kind.CMDLET)

    @property
    def is_connected(self) -> bool:
        return any(each.reading.connections for each in self.members)

    @property
    def only_downloads(self) -> bool:
        return only_downloads(self.step)

    @property
    def fetcher(self) -> Member:
        """The process whose command names the source: under a package manager, it may be a git."""
        tools = [each for each in self.members if each.fetches and not each.step.wrapped]
        connected = [each for each in self.members if each.reading.connections]
        serving = [tool for tool in tools if any(tool in each.lineage for each in connected)]
        return (serving or tools or [self.head])[-1]


class Roles:
    """The members of one snapshot, each parent before its children, and their downloads."""

    def __init__(self, watched: Watched, line: TypedLine, snapshot: Snapshot) -> None:
        self.watched, self.line = watched, line
        self.members: list[Member] = []
        self.downloads: list[Download] = []
        self.root: Member | None = None  # An agent has none.
        self._agent = {each.pid for each in snapshot.processes if each.is_agent}
        self._tool_of: dict[Member, Download] = {}
        for member in self._linked(snapshot):
            self.members.append(member)
            if not member.process.has_own_guard:
                self._place(member)
        self._add_cmdlets()

    def is_orphan(self, member: Member) -> bool:
        """Its parent has gone, so nothing waits for it. On Windows that cannot be known."""
        top = member.lineage[-1]
        is_command = top.pid == self.watched.pid or top.process.parent in self._agent
        return not is_command and self.watched.platform != "win32"

    def _linked(self, snapshot: Snapshot) -> Iterator[Member]:
        by_pid: dict[int, Member] = {}
        for process in snapshot.processes:
            step = self.line.identify(process)
            if process.is_agent or step.tool == _CONSOLE_HOST:
                continue
            parent = by_pid.get(process.parent)
            if not parent and self.watched.platform == "win32":
                # Git Bash starts a program through a copy of itself that exits at once. So a dead
                # parent does not mean that the shell has stopped waiting.
                parent = self.root
            by_pid[process.pid] = member = Member(process, step, parent)
            if parent:
                parent.has_children = True
            if process.pid == self.watched.pid and not self.watched.is_agent:
                self.root = member
            yield member

    def _place(self, member: Member) -> None:
        parent = None if self._was_inherited(member) else member.parent
        tool = self._tool_of.get(parent) if parent else None
        if tool and parent and self._moves_bytes_for(parent, member):
            tool.members.append(member)
            self._tool_of[member] = tool
            return
        if tool:
            tool.tasks.append(member)
        if member.fetches:
            self._tool_of[member] = self._add(Kind.TOOL, member.step, member)
        elif self._may_download(member):
            step = member.step._replace(role=Role.BUILD, channel=_UNKNOWN_CHANNEL)
            download = self._add(Kind.PROGRAM, step, member)
            if download.installer:
                download.kind = Kind.INSTALL_SCRIPT

    def _add(self, kind: Kind, step: Step, member: Member) -> Download:
        download = Download(kind, step, [member])
        self._find_installer(download)
        if download.is_known and all(self._runs_the_line(each) for each in member.ancestors):
            download.typed = self.line.step_for(step, background=self.is_orphan(member))
        self.downloads.append(download)
        return download

    def _find_installer(self, download: Download) -> None:
        """The nearest tool above it says whether its child on the way down is an install script."""
        for child, parent in itertools.pairwise(download.head.lineage):
            if (tool := self._tool_of.get(parent)) and not self._was_inherited(child):
                is_script = parent.tool.runs_script(parent.step, child.step)
                download.in_program = tool.in_program or not is_script
                download.installer = None if download.in_program else tool
                return

    def _add_cmdlets(self) -> None:
        for member in self.members:
            is_alone = not (member.has_children or member.process.has_own_guard)
            if member.step.tool in POWERSHELLS and is_alone:
                steps = downloads_in(member.argv)
                if cmdlets := [each for each in steps if channels.tool_of(each).output_is_file]:
                    self._add(Kind.CMDLET, cmdlets[0], member)

    @staticmethod
    def _moves_bytes_for(parent: Member, child: Member) -> bool:
        if asks(child.step):
            return False
        is_relayed = any(relays(each.step) for each in parent.lineage)
        # A launcher may start the tool that it names through a shell.
        is_launch = parent.step.wrapped and child.is_shell and bool(downloads_in(child.argv))
        is_worker = parent.tool.python and any(_POOL_CODE in word for word in child.argv)
        return child.fetches or is_relayed or is_launch or is_worker or is_helper(child.step)

    @staticmethod
    def _may_download(member: Member) -> bool:
        """Not an API call or an upload, which may well wait long for their answers."""
        if member.is_shell or member.tool.output_is_file or is_helper(member.step):
            return False
        return not any(each.step.role is Role.PROTECTED for each in member.lineage)

    def _was_inherited(self, member: Member) -> bool:
        """When a shell execs a command, that command inherits the shell's children.

        They are its subshells, its background jobs and the `tee` of `> >(tee log)`, and none of
        them works for the download.
        """
        if member.is_shell and member.argv == self.watched.argv:
            return True
        alike = self.line.steps_spelled(member.argv)
        is_job = member.parent is self.root and any(step.background for step in alike)
        return is_job or any(step.piped and step.role is Role.OTHER for step in alike)

    def _runs_the_line(self, ancestor: Member) -> bool:
        """Whether it runs text of the command line itself, and not a script or a build."""
        if ancestor.step.role is not Role.OTHER:
            return False
        is_batch_file = ancestor.step.tool == "cmd"  # On Windows, many tools start through one.
        return (
            is_batch_file
            or self.line.feeds(ancestor.step)
            or ancestor.reads_substitution
            or bool(downloads_in(ancestor.argv))
        )
