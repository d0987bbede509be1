"""Debian's and Ubuntu's packages."""

import re
import shlex
from collections.abc import Mapping
from typing import TYPE_CHECKING

from stallguard.channels.common import packages
from stallguard.channels.context import Context
from stallguard.channels.search import grouped, is_public
from stallguard.channels.source import Mirror, Source, Switch, edited, given_words, sed_script
from stallguard.channels.spec import Channel, Syntax, Tool, Upstream, always
from stallguard.parsing.hosts import host_of
from stallguard.parsing.step import Word

if TYPE_CHECKING:
    from pathlib import Path

ARCHIVES = Upstream(
    "apt",
    public=("https://*.debian.org", "https://*.ubuntu.com"),
    mirrors=(
        "https://mirrors.tuna.tsinghua.edu.cn",
        "https://mirrors.ustc.edu.cn",
        "https://mirrors.aliyun.com",
    ),
    known_mirrors=(
        *("https://mirrors.bfsu.edu.cn", "https://mirrors.163.com", "https://repo.huaweicloud.com"),
        *("https://mirrors.huaweicloud.com", "https://mirrors.cloud.tencent.com"),
    ),
    pattern=r"//[^/]+/(debian|ubuntu)(-security|-ports)?(/|$)",
    # Users often list a mirror with its distribution's folder.
    layouts=lambda mirror, url: [re.sub(r"(/debian|/ubuntu)?/*$", "", mirror) + "/{path}"],
    any_tool=False,
    example="https://debian.org/debian",
    sample="dists/stable/InRelease",
)
_SETTING_OPTIONS = ("-o", "--option", "-c")
_PLACES = {
    "netrc": "Dir::Etc::netrc/f",
    "netrcparts": "Dir::Etc::netrcparts/d",
    "sourcelist": "Dir::Etc::sourcelist/f",
    "sourceparts": "Dir::Etc::sourceparts/d",
    "indexes": "Dir::State::lists/d",
}


def _ask(context: Context, program: str, *arguments: str) -> str:
    """With the step's own settings."""
    options = given_words(context.step, *_SETTING_OPTIONS)
    return context.answer([program, *options, *arguments]) or ""


def _places(context: Context) -> dict[str, "Path"]:
    """Where apt keeps each of `_PLACES`."""
    keys = (word for pair in _PLACES.items() for word in pair)
    answer = _ask(context, "apt-config", "shell", *keys)
    return {name: context.cwd / path for name, path in re.findall(r"(\w+)='(.*)'", answer)}


def _files(main: "Path", parts: "Path", *suffixes: str) -> list[str]:
    """The files of one kind: apt has a main one, and a folder of further ones."""
    further = sorted(path for path in parts.glob("*") if path.suffix in suffixes)
    return [str(path) for path in (main, *further) if path.is_file()]


def _index_prefix(url: str) -> str:
    """How the names of an archive's index files start, as a shell word."""
    address = re.sub(r"^\w+://([^/]*@)?", "", url).rstrip("/")
    escaped = re.sub(r"[]\\|{}[<>\"^~_=!@#$%&* ]", lambda c: f"%{ord(c[0]):02x}", address)
    return shlex.quote(escaped.replace("/", "_"))


def _keep_indexes(folder: "Path", mirrored: Mapping[str, str]) -> str:
    """A hook that copies each mirror's indexes to the names under which later commands look."""
    prefixes = (map(_index_prefix, pair) for pair in mirrored.items())
    copies = (f"for f in {new}*; do cp -p $f {old}${{f#{new}}}; done" for old, new in prefixes)
    script = " && ".join([f"cd {shlex.quote(str(folder))}", *copies])
    return f"APT::Update::Post-Invoke-Success::={script}"


def _sources(context: Context) -> list[Source]:
    """One source for the distribution's archives, and one for each other repository."""
    listing = _ask(context, "apt-get", "--print-uris", "update")
    releases = dict(re.findall(r"(?m)^'(https?://\S+?)/((?:dists/\S+/|\./)?InRelease)'", listing))
    if (places := _places(context)).keys() != _PLACES.keys():
        return []
    logins = "".join(map(context.read, _files(places["netrc"], places["netrcparts"], ".conf", "")))
    lists = _files(places["sourcelist"], places["sourceparts"], ".list", ".sources")
    groups = sorted(grouped(ARCHIVES, releases), key=lambda urls: not is_public(ARCHIVES, urls[0]))

    def form(context: Context, source: Source, mirror: Mirror) -> Switch:
        """No option names a source, so apt is given edited copies of its lists."""
        step = context.step
        # /debian is also the start of /debian-security, so one replacement does for both.
        starts = [u for u in source.urls if not any(u.startswith(f"{o}-") for o in source.urls)]
        mirrored = {url: mirror.of(url) for url in starts}
        setup = f"d=$(mktemp -d); cp {shlex.join(lists)} $d; sed -i {sed_script(mirrored)} $d/*; "
        options = ["-o", "Dir::Etc::sourcelist=-", "-o", Word("Dir::Etc::sourceparts=$d")]
        updating = [*options, "-o", "APT::Get::List-Cleanup=0"]  # The usual sources' lists stay.
        if step.verb == "update":
            hook = _keep_indexes(places["indexes"], mirrored)
            return Switch(edited(step, last=[*updating, "-o", hook]), setup=setup)
        update = (
            *step.argv[: step.start],
            "update",
            *given_words(step, *_SETTING_OPTIONS),
            *updating,
        )
        return Switch(edited(step, last=options), first=(update,), setup=setup)

    return [
        Source(
            ARCHIVES.key,
            urls,
            form,
            sample=releases[urls[0]],
            credentials=any(f"{host_of(url)}" in logins for url in urls),
        )
        for urls in groups
    ]


_APT = Syntax(
    downloads="""install, reinstall, update, upgrade, dist-upgrade, full-upgrade, safe-upgrade,
            download, source, build-dep, satisfy""",
    writes="remove, purge, autoremove, autopurge",
    valued="-o -c -t -a --option --config-file --target-release --host-architecture",
    idle="-h -v -s --simulate --dry-run --just-print --no-act --print-uris --no-download",
    refine=packages,
)
_DPKG = Syntax(writes="*, .", local=". --print-foreign-architectures")

CHANNEL = Channel(
    "apt",
    variables=r"DEBIAN_",
    tools=(
        Tool(
            "apt apt-get aptitude",
            _APT,
            asks_to_proceed=True,
            sources=_sources,
            retry=always,
            cleanup="tools.apt.cleanup",
        ),
        Tool("dpkg dpkg-reconfigure dpkg-preconfigure", _DPKG),
    ),
    upstreams=(ARCHIVES,),
    is_helper=lambda step: "/apt/methods/" in "".join(step.argv[:1]),
)
