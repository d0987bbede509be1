"""The numbered suggestions in a hint, and the cautions that go with them."""

import re
from collections.abc import Iterable

from stallguard import locales
from stallguard.channels import tool_of, upstreams
from stallguard.channels.spec import Text
from stallguard.config import Config
from stallguard.hints.pasting import pasted, rerun_with_mirrors
from stallguard.hints.templates import shipped
from stallguard.mirrors import Mirror, Source, candidates, switch, upstreams_of
from stallguard.mirrors.rewrite import installer_variables
from stallguard.redact import mask
from stallguard.stall import Stall

MAX_SUGGESTIONS = 3
# An agent pays for every token of a hint. Once the suggestions come to this many characters, the
# rest name only their mirror.
SUGGESTIONS_LENGTH = 330
# A longer command is described instead of being spelled out.
MAX_COMMAND_LENGTH = 2000
# Suggestions and cautions that are shorter than this leave room for what to do if they all fail.
SHORT_ADVICE = 340


def suggestions(stall: Stall, source: Source, config: Config, lang: str) -> list[str]:
    """A heading, the suggestions and the cautions, one a line."""
    mirrors = candidates(source, config)[:MAX_SUGGESTIONS]
    if mirrors and (again := rerun_with_mirrors(stall)) and len(again) <= MAX_COMMAND_LENGTH:
        heading, items = "switch", [again]
        cautions = [locales.text("hints.caution.rerun", lang, mirror=mask(mirrors[0].name))]
    elif mirrors:
        heading = "switch"
        items, cautions = _with_mirrors(stall, source, mirrors, lang)
        if sum(map(len, items + cautions)) < SHORT_ADVICE:
            cautions.append(shipped("otherwise", lang))
    else:
        heading, cautions = _why_no_mirror(source), [shipped("report", lang)]
        general = (shipped(name, lang) for name in ("checkRoute", "useProxy", "askUser"))
        items = [*_said(source.advice, lang), *general][:MAX_SUGGESTIONS]
    numbered = [
        f"{count}. {mask(item, stall.invocation.secrets)}" for count, item in enumerate(items, 1)
    ]
    return [shipped(heading, lang), *numbered, *cautions]


def _why_no_mirror(source: Source) -> str:
    if source.credentials:
        return "credentials"
    is_other = source.known and source.urls and not source.exact and not upstreams_of(source)
    return "private" if source.private or (is_other and source.key) else "noMirror"


def _with_mirrors(
    stall: Stall, source: Source, mirrors: list[Mirror], lang: str
) -> tuple[list[str], list[str]]:
    step, items = stall.invocation.expanded, list[str]()
    cautions: list[Text | None] = []
    for mirror in mirrors:
        found = switch(step, source, mirror)
        line = pasted(stall, found) if found else None
        if not found or not line or len(line) > MAX_COMMAND_LENGTH:
            template = (
                locales.text(source.by_hand, lang) if source.by_hand else shipped("byHand", lang)
            )
            old = source.urls[0]
            line = locales.fill(template, {"source": old, "mirror": mirror.of(old)})
            if items and source.by_hand:
                line = locales.text("hints.same", lang, mirror=mirror.of(old))
        elif items and sum(map(len, items)) + len(line) > SUGGESTIONS_LENGTH:
            if _shape(mirror) != _shape(mirrors[0]):
                continue  # Its name cannot simply take the place of the first one's.
            line = locales.text("hints.same", lang, mirror=mirror.name)
        cautions += found.cautions if found else ()
        upstream = upstreams().get(mirror.key)
        cautions.append(upstream and upstream.caution)
        items.append(line)
    said = _said(filter(None, cautions), lang)
    is_scripted = stall.invocation.in_script or not isinstance(stall.invocation.command, str)
    env = installer_variables(source, mirrors[0])
    if env and is_scripted and tool_of(step).output_is_file:
        assignments = " ".join(f"{name}={value}" for name, value in env.items())
        said.append(locales.text("hints.caution.installer", lang, variables=assignments))
    if re.search(r"\$\{?env:[^ ]*=", items[0]):
        said.append(shipped("caution.powershell", lang))
    return items, said


def _shape(mirror: Mirror) -> str:
    return mirror.layout.removeprefix(mirror.name.rstrip("/"))


def _said(texts: Iterable[Text], lang: str) -> list[str]:
    return list(dict.fromkeys(locales.text(text, lang) for text in texts))
