"""The hint for a download that stalled, crawled or failed."""

from dataclasses import replace

from stallguard import locales
from stallguard.channels import Role, tool_of
from stallguard.channels.source import Proxy
from stallguard.config import Config
from stallguard.hints.errand import Errand, errand_of
from stallguard.hints.suggestions import Suggestions
from stallguard.hints.templates import MAX_COMMAND, MAX_TARGET, chosen, number, shipped, shown
from stallguard.mirrors import find_sources, upstreams_of
from stallguard.mirrors.diagnosis import Diagnosis, diagnose
from stallguard.parsing.hosts import host_of, port_of
from stallguard.parsing.syntax import spell
from stallguard.redact import mask
from stallguard.stall import Stall

BYTES_PER_KB = 1000


def advise(stall: Stall, config: Config, lang: str | None = None) -> str:
    """The hint for a stall. No mirror is contacted."""
    return download(stall, diagnose(stall), config, lang)


def proxy_facts(proxy: Proxy, lang: str) -> dict[str, str]:
    """Without the login that its URL may hold."""
    address = ":".join(str(part) for part in (host_of(proxy.url), port_of(proxy.url)) if part)
    return {"proxy": address, "setting": proxy.setting or shipped("systemProxy", lang)}


def download(
    stall: Stall,
    diagnosis: Diagnosis,
    config: Config,
    lang: str | None = None,
    is_retried: bool = False,
) -> str:
    """The hint, given what is to blame."""
    invocation, lang = stall.invocation, locales.language(lang)
    # Under a shim, or in a script, the line has gone on.
    ends_line = stall.aborted and not invocation.in_script and isinstance(invocation.command, str)
    errand = errand_of(invocation, whole_line=ends_line)
    stall, diagnosis, errand = _as_typed(stall, diagnosis, errand)
    values = _facts(stall, diagnosis)
    if stall.cause in ("prompt", "question"):  # A user's template would blame the network.
        template = shipped(stall.cause, lang)
    else:
        template = _template(stall, config, lang)
        values["problem"] = _problem(stall, diagnosis, config, lang)
        suggestions = Suggestions(stall, diagnosis, errand, config, lang).lines(is_retried)
        lines = [*_rest_of_line(stall, errand, lang), *suggestions]
        if proxy := diagnosis.through:
            lines.insert(0, locales.text("hints.through", lang, **proxy_facts(proxy, lang)))
        values["hints"] = "\n".join(lines)
    text = locales.fill(template, values).rstrip()
    return f"{text}\n{_cleanup(stall, lang)}" if stall.aborted or stall.partial_files else text


def _as_typed(
    stall: Stall, diagnosis: Diagnosis, errand: Errand
) -> tuple[Stall, Diagnosis, Errand]:
    """The downloads of a tool that is shell code look like those of any script."""
    for step in () if errand.typed or errand.starters else errand.earlier:
        if tool_of(step).is_shell_code and step.role is Role.DOWNLOAD:
            typed = replace(stall.invocation, step=step, live=None, inner=None)
            if upstreams_of(source := find_sources(typed)[0]) == upstreams_of(diagnosis.source):
                return (
                    replace(stall, invocation=typed),
                    diagnosis._replace(source=source),
                    errand_of(typed),
                )
    return stall, diagnosis, errand


def _template(stall: Stall, config: Config, lang: str) -> str:
    if stall.cause == "network":
        return shipped("failed", lang)
    if stall.aborted:
        return chosen(config, "download", lang)
    return shipped("slow" if stall.cause == "crawl" else "notice", lang)


def _facts(stall: Stall, diagnosis: Diagnosis) -> dict[str, str]:
    step, command = stall.invocation.expanded, stall.invocation.command
    if not isinstance(command, str):
        command = " ".join(spell(word, stall.invocation.shell) for word in command)
    source, host = diagnosis.source, diagnosis.host or ""
    url = source.urls[0] if source.urls else ""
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


def _problem(stall: Stall, diagnosis: Diagnosis, config: Config, lang: str) -> str:
    if diagnosis.proxy:
        return locales.text("hints.network.proxy", lang, **proxy_facts(diagnosis.proxy, lang))
    # A probe's silence says no more than the download's own.
    is_no_news = diagnosis.failure == "silent" and stall.cause != "network"
    is_telling = diagnosis.failure not in (None, "disputed") and not is_no_news
    key = f"network.{diagnosis.failure}" if is_telling else stall.cause
    return locales.text(
        f"hints.{key}",
        lang,
        seconds=number(stall.seconds),
        phase=shipped(stall.phase, lang) if stall.phase else "",
        floor=config.min_bytes_per_second,
        rate=number((stall.rate or 0) / BYTES_PER_KB),
        cap=config.max_seconds,
    )


def _rest_of_line(stall: Stall, errand: Errand, lang: str) -> list[str]:
    if not stall.aborted or stall.cause == "network":
        return []
    if stall.invocation.in_script:
        return [] if errand.typed else [shipped("inScript", lang)]
    is_line = isinstance(stall.invocation.command, str)
    is_last = (errand.typed or stall.invocation.step).in_last_pipeline
    return [shipped("skipped", lang)] if is_line and not is_last else []


def _cleanup(stall: Stall, lang: str) -> str:
    if stall.partial_files:
        files = mask(", ".join(stall.partial_files), stall.invocation.secrets)
        return locales.text("hints.cleanup.moved", lang, files=files)
    return locales.text(tool_of(stall.invocation.expanded).cleanup, lang)
