"""The hint for a stalled download."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from stallguard import locales
from stallguard.channels import Step, mask, secrets_of
from stallguard.channels.hosts import host_of, scheme_of
from stallguard.config import Config
from stallguard.hints.templates import MAX_COMMAND, MAX_TARGET, chosen, number, shipped, shown
from stallguard.mirrors import Mirror, Source, candidates, is_public, switch
from stallguard.parsing.syntax import spell

MAX_WAYS = 3
# Once the ways come to this many characters, the rest name only their mirror. An agent pays for
# every token of a hint.
WAYS_LENGTH = 330
MAX_WAY = 2000
# Advice that is shorter than this has room for what to do if no mirror serves.
ROOMY = 440

_LOCKING = ("npm", "pnpm", "yarn", "bun", "uv", "pipenv", "composer")
_CLEANUPS = ("git", "http", "npm", "pip", "apt", "conda")


@dataclass(frozen=True)
class Stall:
    """What the guard saw."""

    step: Step
    command: str | Sequence[str] = field(repr=False)
    seconds: float  # The budget.
    elapsed: float
    phase: Literal["connecting", "waiting", "transfer"] | None = None
    cause: Literal["silent", "trickle", "cap", "prompt"] = "silent"
    aborted: bool = True
    shell: str = "posix"
    cwd: str | os.PathLike[str] | None = None
    env: Mapping[str, str] | None = field(default=None, repr=False)
    live: Step | None = None  # The stalled process, whose words the shell has expanded.

    @property
    def expanded(self) -> Step:
        """The step, with real values where the line had variables."""
        step, live = self.step, self.live
        if live and live.tool == step.tool and any("$" in word for word in step.argv):
            return replace(live, piped=step.piped)
        return step

    @property
    def secrets(self) -> set[str]:
        return secrets_of(self.command, os.environ if self.env is None else self.env)


def download(stall: Stall, source: Source, config: Config, lang: str | None = None) -> str:
    lang = locales.language(lang)
    step, command = stall.expanded, stall.command
    if not isinstance(command, str):
        command = " ".join(spell(word, stall.shell) for word in command)
    url = next((url for url in source.urls if ":" in url), None)
    target = shown(step.target or url or "", MAX_TARGET, stall.secrets)
    host = step.host or (url and host_of(url)) or ""
    values = {
        "label": " ".join(filter(None, (step.tool, step.verb, host and f"({host})"))),
        "channel": step.channel or "",
        "target": target,
        "host": host,
        "command": shown(command, MAX_COMMAND, stall.secrets),
        "seconds": number(stall.seconds),
        "elapsed": number(stall.elapsed),
    }
    if stall.cause == "prompt":  # Whatever a template says of the network would be wrong.
        template = shipped("prompt", lang)
    else:
        template = chosen(config, "download", lang) if stall.aborted else shipped("notice", lang)
        values["hints"] = "\n".join(_advice(stall, source, config, lang))
        values["problem"] = locales.text(
            f"hints.{stall.cause}",
            lang,
            seconds=values["seconds"],
            phase=shipped(stall.phase, lang) if stall.phase else "",
            rate=config.min_bytes_per_second,
            cap=config.max_seconds,
        )
    text = locales.fill(template, values).rstrip()
    return f"{text}\n{shipped(f'cleanup.{_cleanup(step)}', lang)}" if stall.aborted else text


def _advice(stall: Stall, source: Source, config: Config, lang: str) -> list[str]:
    mirrors = candidates(source, config)[:MAX_WAYS]
    if mirrors:
        heading, ways = "switch", list(_switches(stall, source, mirrors, lang))
        cautions = [shipped(f"caution.{name}", lang) for name in _cautions(stall, source, ways)]
        if sum(map(len, ways + cautions)) < ROOMY:
            cautions.append(shipped("otherwise", lang))
    else:
        registry = source.family not in ("git", "http") and source.known
        private = source.credentials or (registry and not is_public(source))
        heading, cautions = "private" if private else "noMirror", [shipped("report", lang)]
        ways = [shipped(name, lang) for name in ("checkRoute", "useProxy", "askUser")]
        for url in source.urls[:1]:
            if host_of(url) == "github.com" and scheme_of(url) in (None, "ssh"):
                path = re.split("github.com(?::22)?[:/]", url, flags=re.IGNORECASE)[-1]
                port_443 = f"ssh://git@ssh.github.com:443/{path}"
                ways.insert(0, locales.text("hints.sshPort", lang, url=port_443))
    numbered = [f"{count}. {mask(way, stall.secrets)}" for count, way in enumerate(ways, 1)]
    is_whole = stall.step.last or not isinstance(stall.command, str)
    skipped = [shipped("skipped", lang)] if stall.aborted and not is_whole else []
    return [*skipped, shipped(heading, lang), *numbered, *cautions]


def _switches(stall: Stall, source: Source, mirrors: list[Mirror], lang: str) -> Iterator[str]:
    step, length, named = stall.expanded, 0, set()
    for mirror in mirrors:
        form = switch(step, source, mirror)
        line = form.line(step, stall.shell) if form else ""
        if not form or len(line) > MAX_WAY or (form.before and stall.shell != "posix"):
            line = locales.text("hints.byHand", lang, tool=step.tool, mirror=mirror.name)
        elif length and length + len(line) > WAYS_LENGTH:
            # Only a mirror laid out as the first one is can take its place.
            alike = mirror.layout.removeprefix(mirror.name) == mirrors[0].layout.removeprefix(
                mirrors[0].name
            )
            if not alike:
                continue
            line = locales.text("hints.same", lang, mirror=mirror.name)
        if line not in named:
            named.add(line)
            length += len(line)
            yield line


def _cautions(stall: Stall, source: Source, ways: list[str]) -> Iterator[str]:
    step = stall.step
    if source.family == "http" and step.piped:
        yield "piped"
    elif source.family in ("git", "http"):
        yield "proxy"
    elif source.signed_in:
        yield "signedIn"
    if step.tool in _LOCKING and not step.runs and not step.verb.startswith(("pip", "tool")):
        yield "lock"
    if step.tool == "poetry":
        yield "poetry"
    if ways[0].startswith("$env:"):
        yield "powershell"


def _cleanup(step: Step) -> str:
    if step.channel == "git" and step.verb in ("clone", "repo clone", "gist clone"):
        return "clone"
    if step.channel == "http" and step.piped:
        return "piped"
    if step.tool == "gh" and step.verb.endswith("download"):
        return "http"
    return step.channel if step.channel in _CLEANUPS else "cached"
