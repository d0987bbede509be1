"""Which processes the abort of a download would end, whether it may, and which need care."""

import itertools
import re

from stallguard import channels
from stallguard.channels import Step
from stallguard.channels.readers import Use, use_of
from stallguard.detect.member import Member
from stallguard.detect.process_roles import Download, Kind, Roles

# Programs that only print what they are given, and may hold it back until their input ends.
_FILTERS = ("tail", "head", "cat", "tee", "grep", "egrep", "rg", "sed", "awk", "cut", "tr", "sort")
# A script that is no known tool may still say in its name that it must not be interrupted.
_TEST = {"test", "tests", "spec", "specs"}
_CHANGE = {"migrate", "migration", "migrations", "seed", "publish", "deploy", "upload"}
# The name is among these first words: an interpreter, its script, and that script's verb.
_NAMING_WORDS = 3


def outermost(roles: Roles, download: Download, whole_script: bool) -> Member | None:
    """The process that an abort ends with its descendants, or None for the whole command.

    A step of the line ends the line. A tool in a script ends alone, and the script goes on, unless
    it would read the cut-off download or `whole_script` is set.
    """
    owner = download.owner
    if owner.typed:
        return None
    top = owner.head
    if (whole_script or _is_piped(owner)) and top.parent and top.parent.is_shell:
        script = top.parent.argv  # Its subshells have the same arguments.
        *_, top = itertools.takewhile(lambda each: each.argv == script, top.ancestors)
    return None if top is roles.root else top


class Scope:
    """`top` and its descendants, or the whole command if `top` is None."""

    def __init__(self, roles: Roles, top: Member | None) -> None:
        self.roles, self.top = roles, top
        self.members = [each for each in roles.members if top is None or each.is_under(top)]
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
        self._others = [each for each in leaves if tools.isdisjoint((each, *each.ancestors))]

    def may_end(self, download: Download) -> bool:
        """Whether the command is waiting for this download, and for nothing that must finish."""
        owner = download.owner
        if download.in_program or download.kind is Kind.PROGRAM or self.roles.must_finish:
            return False
        if any(_is_named(each.step, _TEST) for each in download.head.ancestors if not each.fetches):
            return False
        if download.kind is Kind.INSTALL_SCRIPT:
            above = itertools.takewhile(lambda each: not each.fetches, download.head.ancestors)
            if any(_is_named(each.step, _TEST | _CHANGE) for each in (download.head, *above)):
                return False
        if not owner.typed:
            # In a script, a shell may be at any of its statements, and an orphan blocks nothing.
            return owner.kind is Kind.TOOL and not self.roles.is_orphan(owner.head)
        if owner.typed.background:
            return not self._others
        # The others are beside it in a pipe, or are jobs that the line does not wait for. But a
        # shell that it is piped into may have begun on the part of the script that has arrived.
        return not any(_runs_its_input(each) for leaf in self._others for each in leaf.ancestors)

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
        if any(channels.tool_of(each.step).output_is_file for each in self._piped()):
            return set()
        names = self.roles.line.pipe_readers.intersection(_FILTERS)
        return {each.pid for each in self.members if each.step.tool in names}

    def interrupted(self) -> set[int]:
        """The processes that clean up after Ctrl-C, but not after SIGTERM."""
        return {m.pid for m in self.members if channels.tool_of(m.step).stop_signal == "SIGINT"}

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
            if not any(each.is_under(tool) or tool.is_under(each) for tool in tools)
        }
        above = [each for download in piped for each in download.head.ancestors if each in members]
        subshells = {m.pid for m in members if m.is_shell and any(m.argv == a.argv for a in above)}
        return (later | {each.pid for each in above if each.reads_substitution}) - subshells


def _is_piped(download: Download) -> bool:
    if download.typed:
        return download.typed.piped
    prints = channels.tool_of(download.step).prints_file(download.step)
    return download.kind is Kind.TOOL and prints and download.head.reading.output != "file"


def _pipeline_stage(member: Member, members: list[Member]) -> Member:
    """Its outermost ancestor below the top of `members`, or itself."""
    return [member, *(each for each in member.ancestors if each.parent in members)][-1]


def is_test(step: Step) -> bool:
    """A known test runner, a build tool's `test`, or a script that is named so."""
    if channels.tool_of(step).is_test(step):
        return True
    return step.verb in _TEST if step.channel else _is_named(step, _TEST)


def _is_named(step: Step, names: set[str]) -> bool:
    """As `./run_tests.sh`, an interpreter with `--test`, and `manage.py migrate` are."""
    words = step.argv[step.program :][:_NAMING_WORDS]
    # Neither a URL nor a line for a shell is a name. The line's other steps do not matter yet.
    paths = [word for word in words if " " not in word and "://" not in word]
    files = [re.split(r"[/\\]", path)[-1].lower() for path in paths]
    parts = {part for file in files for part in re.split(r"[._:-]", file)}
    return not parts.isdisjoint(names)


def _runs_its_input(member: Member) -> bool:
    return member.is_shell and use_of(member.step) is Use.RUN and not member.reads_substitution
