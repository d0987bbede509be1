"""The hint for a download that stalled, crawled or failed."""

from dataclasses import replace

from stallguard import locales
from stallguard.channels import Role, tool_of
from stallguard.config import Config
from stallguard.hints.pasting import earlier_steps
from stallguard.hints.suggestions import suggestions
from stallguard.hints.templates import MAX_COMMAND, MAX_TARGET, chosen, number, shipped, shown
from stallguard.mirrors import Source, candidates, locate, upstreams_of
from stallguard.parsing.hosts import host_of
from stallguard.parsing.syntax import spell
from stallguard.redact import mask
from stallguard.stall import Stall

BYTES_PER_KB = 1000


def advise(stall: Stall, config: Config, lang: str | None = None) -> str:
    """The hint for a stall. See `locate` for how its source is found. No mirror is contacted."""
    return download(stall, locate(stall), config, lang)


def has_mirror(stall: Stall, config: Config) -> bool:
    return bool(candidates(locate(stall), config))


def download(stall: Stall, source: Source, config: Config, lang: str | None = None) -> str:
    """The hint, given the source that is to blame."""
    stall, source = _as_typed(stall, source)
    lang = locales.language(lang)
    values = _facts(stall, source)
    if stall.cause in ("prompt", "question"):  # A user's template would blame the network.
        template = shipped(stall.cause, lang)
    else:
        template = _template(stall, config, lang)
        values["problem"] = _problem(stall, config, lang)
        lines = [*_rest_of_line(stall, lang), *suggestions(stall, source, config, lang)]
        values["hints"] = "\n".join(lines)
    text = locales.fill(template, values).rstrip()
    return f"{text}\n{_cleanup(stall, lang)}" if stall.aborted or stall.partial_files else text


def _as_typed(stall: Stall, source: Source) -> tuple[Stall, Source]:
    """The downloads of a tool that is shell code look like those of any script."""
    for step in earlier_steps(stall) if stall.invocation.in_script else ():
        if tool_of(step).is_shell_code and step.role is Role.DOWNLOAD:
            typed = replace(
                stall, invocation=replace(stall.invocation, step=step, live=None, inner=None)
            )
            if upstreams_of(locate(typed)) == upstreams_of(source):
                return typed, locate(typed)
    return stall, source


def _template(stall: Stall, config: Config, lang: str) -> str:
    if stall.cause == "network":
        return shipped("failed", lang)
    if stall.aborted:
        return chosen(config, "download", lang)
    return shipped("slow" if stall.cause == "crawl" else "notice", lang)


def _facts(stall: Stall, source: Source) -> dict[str, str]:
    step, command = stall.invocation.expanded, stall.invocation.command
    if not isinstance(command, str):
        command = " ".join(spell(word, stall.invocation.shell) for word in command)
    url = source.urls[0] if source.urls else ""
    host = host_of(url) or (None if stall.invocation.inner else step.host) or ""
    where = ", ".join(filter(None, (source.name, host)))
    return {
        "label": " ".join(filter(None, (step.tool, step.verb, where and f"({where})"))),
        "channel": step.channel or "",
        "target": shown(step.target or url, MAX_TARGET, stall.invocation.secrets),
        "host": host,
        "command": shown(command, MAX_COMMAND, stall.invocation.secrets),
        "seconds": number(stall.seconds),
        "elapsed": number(stall.elapsed),
    }


def _problem(stall: Stall, config: Config, lang: str) -> str:
    key = f"network.{stall.failure}" if stall.cause == "network" and stall.failure else stall.cause
    return locales.text(
        f"hints.{key}",
        lang,
        seconds=number(stall.seconds),
        phase=shipped(stall.phase, lang) if stall.phase else "",
        floor=config.min_bytes_per_second,
        rate=number((stall.rate or 0) / BYTES_PER_KB),
        cap=config.max_seconds,
    )


def _rest_of_line(stall: Stall, lang: str) -> list[str]:
    if not stall.aborted or stall.cause == "network":
        return []
    if stall.invocation.in_script:
        return [shipped("inScript", lang)]
    is_last = stall.invocation.step.in_last_pipeline or not isinstance(
        stall.invocation.command, str
    )
    return [] if is_last else [shipped("skipped", lang)]


def _cleanup(stall: Stall, lang: str) -> str:
    if stall.partial_files:
        files = mask(", ".join(stall.partial_files), stall.invocation.secrets)
        return locales.text("hints.cleanup.moved", lang, files=files)
    describe = tool_of(stall.invocation.expanded).cleanup
    own = describe(stall.invocation.expanded) if describe else None
    return locales.text(own, lang) if own else shipped("cleanup.cached", lang)
