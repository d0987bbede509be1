"""The numbered suggestions in a hint, which are all commands, and the advice around them.

A suggestion is direct: the stalled step, pointed at a mirror, and the steps after it. Where that
would not finish the job, or would leave the mirror in a lock file, it is the outer form: the
agent's command under a guard that retries.
"""

import re

from stallguard import config as settings
from stallguard import locales
from stallguard.channels import tool_of
from stallguard.config import Config
from stallguard.hints.errand import Errand
from stallguard.hints.pasting import Pasting
from stallguard.mirrors import (
    Mirror,
    Source,
    Switch,
    candidates,
    context_of,
    safety,
    switch,
    upstreams_of,
)
from stallguard.mirrors.catalogue import original
from stallguard.mirrors.diagnosis import Diagnosis
from stallguard.parsing.syntax import spell
from stallguard.process.partial_files import free_name
from stallguard.redact import mask
from stallguard.stall import Stall

MAX_SUGGESTIONS = 3
# An agent pays for every token of a hint. Once the suggestions come to this many characters, the
# other mirrors are only named.
SUGGESTIONS_LENGTH = 300
# A longer command is described instead of being spelled out.
MAX_COMMAND_LENGTH = 2000
# Suggestions and cautions that are shorter than this leave room for what to do if they all fail.
SHORT_ADVICE = 300

# A mirror, and how the step uses it. No mirror stands for the source itself, by a detour.
Option = tuple[Mirror | None, Switch]


class Suggestions:
    def __init__(
        self, stall: Stall, diagnosis: Diagnosis, errand: Errand, config: Config, lang: str
    ) -> None:
        self._stall, self._diagnosis, self._errand = stall, diagnosis, errand
        self._config, self._lang = config, lang
        self._step, self._source = stall.invocation.expanded, diagnosis.detour or diagnosis.source
        self._pasting = Pasting(stall.invocation, errand)

    def lines(self, is_retried: bool) -> list[str]:
        """A heading, the commands and the advice. After a retry, none is suggested again."""
        source, mirrors = self._source, self._mirrors()
        if (failure := self._diagnosis.failure) in ("disputed", "sandbox"):
            return [self._said(f"heading.{failure}"), self._said("report")]
        options = [(each, found) for each in mirrors if (found := switch(self._step, source, each))]
        outer = None if is_retried else self._outer(options)
        commands, advice = ([outer], self._about_outer(options)) if outer else self._direct(options)
        if commands:
            heading = "proxy" if self._diagnosis.proxy else "switch" if options else "again"
            if sum(map(len, commands + advice)) < SHORT_ADVICE:
                advice.append(self._said("otherwise"))
        elif mirrors and mirrors[0]:
            heading = "byHand"
            advice = [self._advice("hints.replace", mirrors[0]), *self._others(mirrors[1:])]
        else:
            heading = _why_no_mirror(source)
            advice = [self._advice("hints.useProxy"), self._said("report")]
        first = _move_cut_file(self._stall)
        numbered = [f"{count}. {first}{command}" for count, command in enumerate(commands, 1)]
        lines = [self._said(f"heading.{heading}"), *numbered, *advice]
        return [mask(line, self._stall.invocation.secrets) for line in lines]

    def _mirrors(self) -> list[Mirror | None]:
        """Best first."""
        diagnosis, source = self._diagnosis, self._source
        mirrors: list[Mirror | None] = [*candidates(source, self._config)]
        if diagnosis.failure in ("denied", "outdated"):
            mirrors[MAX_SUGGESTIONS - 1 :] = original(source)
        if diagnosis.detour:
            mirrors.insert(len(mirrors) if diagnosis.detour_answers is False else 0, None)
        return mirrors[:MAX_SUGGESTIONS]

    def _outer(self, options: list[Option]) -> str | None:
        is_useful = self._needs_retry(*options[0]) if options else self._works_at_times()
        # In a line, only a shim retries, and a tool that is called by its path has none.
        step = self._step
        is_by_path = re.search(r"[/\\]", step.argv[step.program]) and step.start == step.program + 1
        has_shim = not is_by_path or tool_of(step).python
        if not (is_useful and self._errand.allows_retry and (has_shim or self._errand.is_one_step)):
            return None
        if not safety.is_repeatable(self._stall) or not _is_users_own(self._config):
            return None
        line = self._pasting.outer()
        return line if line and len(line) <= MAX_COMMAND_LENGTH else None

    def _needs_retry(self, mirror: Mirror | None, found: Switch) -> bool:
        """Whether a retry would take this mirror, and do what the direct form cannot."""
        if (mirror and self._source.stored_login) or not safety.has_route(self._diagnosis):
            return False
        changes_files = bool(found.edit) or found.may_record
        return changes_files or not self._errand.is_one_step or self._errand.may_run_download

    def _works_at_times(self) -> bool:
        failure = self._diagnosis.failure
        return failure == "reset" or (failure is None and bool(self._stall.peers))

    def _about_outer(self, options: list[Option]) -> list[str]:
        mirror, found = options[0] if options else (None, None)
        said = (
            self._said("outer.mirror", mirror=mirror.name) if mirror else self._said("outer.source")
        )
        if not self._errand.typed:
            said += f" {self._said('outer.repeats')}"
        return [said, self._advice()] if found and found.edit and self._source.advice else [said]

    def _direct(self, options: list[Option]) -> tuple[list[str], list[str]]:
        commands, cautions, left_out = list[str](), list[str](), list[Mirror | None]()
        for mirror, found in options:
            line = None if found.edit else self._pasting.direct(self._source, mirror, found)
            if not line or len(line) > MAX_COMMAND_LENGTH:
                continue
            if commands and sum(map(len, [*commands, line])) > SUGGESTIONS_LENGTH:
                left_out.append(mirror)
                continue
            commands.append(line)
            applies = {
                "caution.checkLock": found.may_record,
                "caution.ifPublic": mirror and self._source.stored_login,
                "caution.oneProxy": mirror and safety.is_public_proxy(mirror, self._config),
                "caution.readFirst": mirror and self._errand.may_run_download,
                "caution.inside": not self._errand.typed,
                "caution.powershell": re.search(r"\$\{?env:[^ ]*=", line),
            }
            cautions += (self._said(key) for key in applies if applies[key])
        return commands, [*self._others(left_out), *dict.fromkeys(cautions)]

    def _others(self, mirrors: list[Mirror | None]) -> list[str]:
        names = dict.fromkeys(mirror.name for mirror in mirrors if mirror and mirror.name)
        return [self._said("others", mirrors=", ".join(names))] if names else []

    def _advice(self, default: str = "", mirror: Mirror | None = None) -> str:
        """The source's own advice, if it has any."""
        address = self._source.urls[0] if mirror else ""
        values = {"source": address, "mirror": mirror.of(address)} if mirror else {}
        text = locales.text(self._source.advice or default, self._lang, **values)
        # Advice on how to use a mirror does not apply if there is none.
        return locales.text(default, self._lang) if "{{" in text else text

    def _said(self, key: str, **values: str) -> str:
        return locales.text(f"hints.{key}", self._lang, **values)


def _move_cut_file(stall: Stall) -> str:
    """A command that frees a cut file's name. Otherwise wget saves the whole file as NAME.1.

    Only its time suggests that the file is wget's. So it is renamed, and never overwritten.
    """
    context = context_of(stall.invocation)
    tool = tool_of(step := context.step)
    name = tool.numbers_copies(step) and tool.saved_file and tool.saved_file(step)
    if not name or stall.aborted or stall.partial_files:  # The guard has moved what it had to.
        return ""
    if not context.is_new(context.cwd / name) or context.is_new(context.cwd / f"{name}.1"):
        return ""
    path, shell = (context.cwd / name).absolute().as_posix(), stall.invocation.shell
    return f"mv {spell(path, shell)} {spell(free_name(path), shell)}; "


def _why_no_mirror(source: Source) -> str:
    if source.credentials:
        return "credentials"
    is_other = source.known and source.urls and not source.exact and not upstreams_of(source)
    return "private" if source.private or (is_other and source.key) else "noMirror"


def _is_users_own(config: Config) -> bool:
    """A pasted guard reads the user's file, so that must allow the same mirrors as `config`."""
    try:
        own = settings.load()
    except settings.ConfigError:
        return False
    has_same_catalogue = own.builtin_mirrors == config.builtin_mirrors
    return own.enabled and has_same_catalogue and own.mirrors == config.mirrors
