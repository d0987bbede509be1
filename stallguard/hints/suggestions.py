"""The numbered suggestions in a hint, which are all commands, and the advice around them."""

import re
from collections.abc import Iterator

from stallguard import config as settings
from stallguard import locales
from stallguard.channels import tool_of
from stallguard.config import Config
from stallguard.hints.errand import Errand
from stallguard.hints.pasting import Pasting
from stallguard.hints.templates import shipped
from stallguard.mirrors import Mirror, Source, Switch, candidates, safety, switch, upstreams_of
from stallguard.mirrors.catalogue import original
from stallguard.mirrors.diagnosis import Diagnosis
from stallguard.mirrors.rewrite import installer_variables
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
        if self._diagnosis.failure == "disputed":
            return [self._said("hints.heading.disputed"), self._said("hints.report")]
        ways = [(each, found) for each in mirrors if (found := switch(self._step, source, each))]
        outer = None if is_retried else self._outer(ways)
        commands, advice = ([outer], [self._of_outer()]) if outer else self._direct(ways)
        if commands:
            heading = "proxy" if self._diagnosis.proxy else "switch" if ways else "again"
            if sum(map(len, commands + advice)) < SHORT_ADVICE:
                advice.append(self._said("hints.otherwise"))
        elif mirrors:
            heading, (address, *_) = "byHand", source.urls
            text = source.by_hand or "hints.replace"
            advice = [
                self._said(
                    text, source=address, mirror=mirrors[0].of(address) if mirrors[0] else address
                )
            ]
            advice += self._others(mirrors[1:])
        else:
            heading = _why_no_mirror(source)
            advice = [
                *map(self._said, source.advice or ("hints.useProxy",)),
                self._said("hints.report"),
            ]
        numbered = [f"{count}. {command}" for count, command in enumerate(commands, 1)]
        lines = [shipped(f"heading.{heading}", self._lang), *numbered, *advice]
        return [mask(line, self._stall.invocation.secrets) for line in lines]

    def _mirrors(self) -> list[Mirror | None]:
        """Best first. None stands for the source itself, by a detour."""
        diagnosis, source = self._diagnosis, self._source
        mirrors: list[Mirror | None] = [*candidates(source, self._config)]
        if diagnosis.failure in ("denied", "outdated"):
            mirrors[MAX_SUGGESTIONS - 1 :] = original(source)
        if diagnosis.detour:
            mirrors.insert(len(mirrors) if diagnosis.detour_answers is False else 0, None)
        return mirrors[:MAX_SUGGESTIONS]

    def _outer(self, ways: list[tuple[Mirror | None, Switch]]) -> str | None:
        """The agent's command again with retry on, if that does what no direct form can."""
        diagnosis, errand, step = self._diagnosis, self._errand, self._step
        if ways:
            mirror, found = ways[0]
            is_alone = errand.typed and not errand.rest[1:]
            is_run = errand.typed and errand.typed.piped and tool_of(step).output_is_file
            is_run = is_run and errand.typed and not errand.typed.tail
            if is_alone and not is_run and _CHECK_LOCK not in found.cautions:
                return None
            if (mirror and self._source.stored_login) or not safety.may_take_detour(diagnosis):
                return None
        elif diagnosis.failure not in (None, "reset") or (
            not self._stall.peers and not diagnosis.failure
        ):
            return None  # Without a mirror, a retry helps only if the source works at times.
        # In a line, only a shim retries, and a tool that is called by its path has none.
        passes_shims = (
            re.search(r"[/\\]", step.argv[step.program]) and step.start == step.program + 1
        )
        if passes_shims and not tool_of(step).python and (errand.rest[1:] or not errand.typed):
            return None
        if not safety.is_repeatable(self._stall) or not _is_users_own(self._config):
            return None
        line = self._pasting.outer()
        return line if line and len(line) <= MAX_COMMAND_LENGTH else None

    def _of_outer(self) -> str:
        mirrors = candidates(self._source, self._config)
        said = self._said("hints.outer.mirror", mirror=mirrors[0].name) if mirrors else ""
        repeats = "" if self._errand.typed else self._said("hints.outer.repeats")
        return f"{said or self._said('hints.outer.source')} {repeats}".strip()

    def _direct(self, ways: list[tuple[Mirror | None, Switch]]) -> tuple[list[str], list[str]]:
        commands, cautions, left_out = list[str](), list[str](), list[Mirror | None]()
        for mirror, found in ways:
            line = self._pasting.direct(self._source, mirror, found)
            if not line or len(line) > MAX_COMMAND_LENGTH:
                continue
            if commands and sum(map(len, [*commands, line])) > SUGGESTIONS_LENGTH:
                left_out.append(mirror)
                continue
            commands.append(line)
            cautions += (*map(self._said, found.cautions), *self._cautions(mirror, line))
        return commands, [*self._others(left_out), *dict.fromkeys(cautions)]

    def _cautions(self, mirror: Mirror | None, line: str) -> Iterator[str]:
        if mirror and self._source.stored_login:
            yield self._said("hints.caution.ifPublic")
        if mirror and safety.is_public_proxy(mirror, self._config):
            yield self._said("hints.caution.oneProxy")
        if mirror and not self._errand.typed and tool_of(self._step).output_is_file:
            env = installer_variables(self._source, mirror)
            variables = " ".join(f"{name}={value}" for name, value in env.items())
            yield self._said(
                "hints.caution.installer" if env else "hints.caution.inside", variables=variables
            )
        if re.search(r"\$\{?env:[^ ]*=", line):
            yield self._said("hints.caution.powershell")

    def _others(self, mirrors: list[Mirror | None]) -> list[str]:
        names = ", ".join(
            dict.fromkeys(mirror.name for mirror in mirrors if mirror and mirror.name)
        )
        return [self._said("hints.others", mirrors=names)] if names else []

    def _said(self, key: str, **values: str) -> str:
        return locales.text(key, self._lang, **values)


_CHECK_LOCK = "tools.checkLock"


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
    return own.enabled and (own.mirrors, own.builtin_mirrors) == (
        config.mirrors,
        config.builtin_mirrors,
    )
