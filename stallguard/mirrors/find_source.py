"""Find out where a stalled step was downloading from, and whether credentials are involved."""

import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from string import Template

from stallguard.channels import Step, mask
from stallguard.channels.hosts import host_of, scheme_of
from stallguard.hints import Stall
from stallguard.mirrors import Source, git, is_public
from stallguard.mirrors.tool_config import (
    SETTINGS,
    Settings,
    matches,
    paths,
    read,
    requirements,
    texts,
)

_URL = re.compile(r"""https?://[^\s,|"'<>\]]+""", re.IGNORECASE)


def locate(stall: Stall) -> Source:
    step, (cwd, env) = stall.expanded, surroundings(stall)
    family = "rustup" if step.tool == "rustup" else step.channel or "http"
    direct = step.url and any(step.url in word for word in _wanted(step))
    if family == "git" or (direct and (step.arguments.has("--git") or "git+" in str(step.url))):
        source = git.source_of(step, cwd, env)
    elif family == "docker":
        source = _image(step)
    else:
        settings = SETTINGS.get(step.tool) or SETTINGS[family]
        found = texts(step, settings, cwd, env)
        source = _configured(family, settings, found)
        if family == "http" or direct:  # No registry has a say in where a URL comes from.
            known = family == "http" and scheme_of(step.url or "") in ("http", "https")
            source = source._replace(urls=tuple(filter(None, [step.url])), known=known)
        elif refine := _REFINEMENTS.get(family):
            source = refine(source, step, found, cwd, env)
    return _with_logins(source, stall, cwd, env)


def surroundings(stall: Stall) -> tuple[Path, dict[str, str]]:
    """The folder and the variables that the stalled step ran with."""
    env = os.environ if stall.env is None else stall.env
    own = {name: Template(value).safe_substitute(env) for name, value in stall.step.env.items()}
    # Where the line computed a value, the process's own is the true one.
    own = {name: value for name, value in own.items() if "$" not in value or name not in env}
    return Path(os.path.abspath(stall.cwd or ".")), {**env, **own}


def _wanted(step: Step) -> list[str]:
    named = step.arguments.values("--git", "-e", "--editable", "--from", "--spec")
    return [*step.arguments.operands, *named]


def _urls(blocks: Iterable[str]) -> list[str]:
    return [url for block in blocks for url in _URL.findall(block)]


def _configured(family: str, settings: Settings, found: list[str]) -> Source:
    primaries = [blocks for text in found if (blocks := matches(settings.primary, text))]
    primary = _urls(primaries[0]) if primaries else []
    extra = _urls(block for text in found for block in matches(settings.extra, text))
    return Source(
        family,
        tuple(dict.fromkeys(primary + extra)),
        credentials=any(matches(settings.secret, text) for text in found),
        # A setting that is no URL, such as GOPROXY=direct or a variable, is not the default source.
        known=bool(primary or not primaries or family == "cargo"),
    )


def _pip(source: Source, step: Step, found: list[str], cwd: Path, env: Mapping[str, str]) -> Source:
    pattern = r"(?:-i|-f|index-url|extra-index-url|find-links)\b.*|(?<=-)[if]\W.*"
    lines = [line for text in requirements(step, cwd) for line in matches(pattern, text)]
    known = source.known and not any("$" in line for line in lines)
    return source._replace(urls=(*source.urls, *_urls(lines)), known=known)


def _npm(source: Source, step: Step, found: list[str], cwd: Path, env: Mapping[str, str]) -> Source:
    text = "\n".join(found)
    scopes = dict(re.findall(r"""(?m)^["']?(@[\w.-]+):registry["']?[ =]+["']?([^\s"']+)""", text))
    wanted = [url for s, url in scopes.items() if any(w.startswith(f"{s}/") for w in _wanted(step))]
    source = source._replace(urls=(*source.urls, *wanted))
    logins = [f"https:{place}" for place in re.findall(r"(?m)^(//\S+?):(?:_\w+|certfile)\b", text)]
    if is_public(source):  # A login there, or a scope of its own, may mean private packages.
        own = any(is_public(Source("npm", (login,))) for login in logins)
        return source._replace(signed_in=own or bool(scopes) or "npmScopes" in text)
    used = {*map(host_of, source.urls), *map(host_of, scopes.values())}
    return source._replace(
        credentials=source.credentials or not used.isdisjoint(map(host_of, logins))
    )


def _cargo(
    source: Source, step: Step, found: list[str], cwd: Path, env: Mapping[str, str]
) -> Source:
    return source._replace(known=not step.arguments.has("--registry", "--index"))


def _conda(
    source: Source, step: Step, found: list[str], cwd: Path, env: Mapping[str, str]
) -> Source:
    channels = step.arguments.values("-c", "--channel")
    channels += [name.partition("::")[0] for name in step.arguments.operands if "::" in name]
    if not step.arguments.has("--override-channels"):
        for text in found[1:]:
            for block in matches(r"channels[:=].*(?:\n[ \t-].*)*", text):
                channels += re.findall(r"""(?<![^\s,=\["'])\w[^\s,\]"']*""", block.strip()[9:])
    channels = [name for name in channels if name != "nodefaults"]
    default = "defaults" if step.tool == "conda" else "conda-forge"
    # Channel names that the settings send elsewhere are not the public ones.
    known = is_public(source) and not step.arguments.has("-f", "--file")
    return source._replace(urls=tuple(dict.fromkeys(channels or [default])), known=known)


def _huggingface(
    source: Source, step: Step, found: list[str], cwd: Path, env: Mapping[str, str]
) -> Source:
    places = (
        "$HF_TOKEN_PATH",
        "$HF_HOME/token",
        "$XDG_CACHE_HOME/huggingface/token",
        "~/.cache/huggingface/token",
    )
    stored = any(read(path) for place in places for path in paths(place, cwd, env))
    token = stored or bool(env.get("HF_TOKEN") or env.get("HUGGING_FACE_HUB_TOKEN"))
    return _logged_in(source) if token else source


_REFINEMENTS = {
    "pip": _pip,
    "npm": _npm,
    "cargo": _cargo,
    "conda": _conda,
    "huggingface": _huggingface,
}


def _image(step: Step) -> Source:
    if step.verb not in ("pull", "image pull") or not step.arguments.operands:
        return Source("docker", ("docker://docker.io/",), signed_in=True)
    name = step.arguments.operands[0].removeprefix("docker://")
    if not step.host:
        name = f"docker.io/{name}" if "/" in name else f"docker.io/library/{name}"
    return Source("docker", (f"docker://{name}",), signed_in="/library/" not in name)


def _with_logins(source: Source, stall: Stall, cwd: Path, env: Mapping[str, str]) -> Source:
    """Add what holds for every tool: credentials in the command, in a URL or in .netrc."""
    netrc = "\n".join(
        read(path) for name in ("$NETRC", "~/.netrc", "~/_netrc") for path in paths(name, cwd, env)
    )
    step = stall.expanded
    own = " ".join([*step.argv[step.start :], *source.urls])
    if mask(own, stall.secrets) != own or re.search(r"(?m)^\s*default\b", netrc):
        return source._replace(credentials=True)
    if any("$" in url.partition("://")[2].partition("/")[0] for url in source.urls):
        return source._replace(known=False)
    machines = set(re.findall(r"\bmachine\s+([^\s:]+)", netrc.lower()))
    return source if machines.isdisjoint(map(host_of, source.urls)) else _logged_in(source)


def _logged_in(source: Source) -> Source:
    return (
        source._replace(signed_in=True) if is_public(source) else source._replace(credentials=True)
    )
