"""Which processes the abort of a download would end, whether it may, and which need care."""

import itertools
from collections.abc import Collection

from stallguard.channels.readers import Use, use_of
from stallguard.detect.member import Member
from stallguard.detect.process_roles import Download, Kind, Roles
from stallguard.detect.protected import changes_data, must_finish

# Programs that only print what they are given, and may hold it back until their input ends.
_FILTERS = ("tail", "head", "cat", "tee", "grep", "egrep", "rg", "sed", "awk", "cut", "tr", "sort")


def targets(roles: Roles, download: Download, whole_script: bool) -> frozenset[int] | None:
    """The processes that an abort ends with their descendants, or None for the whole command.

    A step of the line ends the line. Any other tool ends alone, and its script goes on, unless
    the script would read the cut-off download or `whole_script` is set.
    """
    owner = download.owner
    if owner.typed:
        return None
    top, readers = owner.head, owner.fetcher.process.readers
    if roles.watched.is_agent and readers is not None:
        return frozenset({top.pid, *(each.pid for each in roles.members if each.pid in readers)})
    if (whole_script or _is_piped(owner)) and top.parent and top.parent.is_shell:
        script = top.parent.argv  # Its subshells have the same arguments.
        *_, top = itertools.takewhile(lambda each: each.argv == script, top.ancestors)
    return None if top is roles.root else frozenset({top.pid})


class Scope:
    """`targets` and their descendants, or the whole command if `targets` is None."""

    def __init__(self, roles: Roles, targets: Collection[int] | None) -> None:
        self.roles, self.targets = roles, targets
        self.members = [
            m for m in roles.members if targets is None or any(a.pid in targets for a in m.lineage)
        ]
        held = set(self.members)
        self.downloads = [each for each in roles.downloads if each.head in held]
        # These do nothing but download, so each one's own clock says whether it makes progress.
        # For all other processes, any work or traffic counts.
        installers = {
            each.installer for each in self.downloads if each.is_known or each.is_connected
        }
        self.plain_downloads = [
            each for each in self.downloads if each.only_downloads and each not in installers
        ]
        fetching = {member for each in self.plain_downloads for member in each.members}
        self.bystanders = [each for each in self.members if each not in fetching]
        # The ends of the branches that hold no download.
        tools = {each.head for each in self.downloads if each.is_known}
        leaves = [each for each in self.members if not each.has_children]
        self._others = [each for each in leaves if tools.isdisjoint(each.lineage)]

    def may_end(self, download: Download) -> bool:
        """Whether the command is waiting for this download, and for nothing that must finish."""
        owner, above = download.owner, download.head.ancestors
        if download.in_program or download.kind is Kind.PROGRAM:
            return False
        # `cargo test` may be ended while it fetches. Its tests are other processes.
        tools = {each for each in (*above, *download.members) if each.fetches}
        if any(must_finish(each.step) for each in (*self.members, *above) if each not in tools):
            return False
        if download.kind is Kind.INSTALL_SCRIPT:
            script = itertools.takewhile(lambda each: not each.fetches, above)
            if any(changes_data(each.step) for each in (download.head, *script)):
                return False
        if owner.typed and owner.typed.background:
            return not self._others
        if not owner.typed and (owner.kind is not Kind.TOOL or self.roles.is_orphan(owner.head)):
            return False  # A script's shell may be at any statement, and an orphan blocks nothing.
        # The others are beside it in a pipe, or are jobs that the line does not wait for. But a
        # shell that it is piped into may have begun on the part of the script that has arrived.
        shells = {each for leaf in self._others for each in leaf.ancestors}.difference(above)
        return not any(map(_runs_its_input, shells))

    def shells(self) -> set[int]:
        """The shells that would go on to their next command, with their subshells."""
        starters = [each for download in self.downloads for each in download.head.ancestors]
        scripts = {each.argv for each in starters if each.is_shell}
        return {each.pid for each in self.members if each.argv in scripts} - self._receivers()

    def readers(self) -> set[int]:
        """Whatever may be reading a download through a pipe, other than a filter."""
        return self._receivers() - self.filters()

    def filters(self) -> set[int]:
        """The readers that hold a command's messages, as after `| tail`, and not a cut-off file."""
        if any(each.tool.output_is_file for each in self._piped()):
            return set()
        names = self.roles.line.pipe_readers.intersection(_FILTERS)
        return {each.pid for each in self.members if each.step.tool in names}

    def interrupted(self) -> set[int]:
        """The processes that clean up after Ctrl-C, but not after SIGTERM."""
        return {m.pid for m in self.members if m.tool.stop_signal == "SIGINT"}

    def _piped(self) -> list[Download]:
        return [each for each in self.downloads if _is_piped(each)]

    def _receivers(self) -> set[int]:
        """Not every system shows who holds a pipe, so take all that began after its writer."""
        if not (piped := self._piped()):
            return set()
        members = self.members
        # In `{ download; } | sh` the reader is older than the download, but not than its subshell.
        first = min(members.index(_pipeline_stage(each.head, members)) for each in piped)
        tools = [each.head for each in self.downloads if each.is_known]
        later = {
            each.pid
            for each in members[first:]
            if not any(tool in each.lineage or each in tool.lineage for tool in tools)
        }
        above = [each for download in piped for each in download.head.ancestors if each in members]
        subshells = {m.pid for m in members if m.is_shell and any(m.argv == a.argv for a in above)}
        later.update(pid for each in piped for pid in each.fetcher.process.readers or ())
        later.update(each.pid for each in above if each.reads_substitution)
        return later - subshells


def _is_piped(download: Download) -> bool:
    return download.typed.piped if download.typed else download.head.prints_into_pipe


def _pipeline_stage(member: Member, members: list[Member]) -> Member:
    """Its outermost ancestor below the top of `members`, or itself."""
    return [member, *(each for each in member.ancestors if each.parent in members)][-1]


def _runs_its_input(member: Member) -> bool:
    return member.is_shell and use_of(member.step) is Use.RUN and not member.reads_substitution
