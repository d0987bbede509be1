"""Debian's and Ubuntu's packages."""

import re
import shlex
from typing import TYPE_CHECKING

from stallguard.channels.common import packages
from stallguard.channels.search import is_public
from stallguard.channels.source import Mirror, Source, Switch, edited
from stallguard.channels.spec import Channel, Syntax, Tool, Upstream
from stallguard.parsing.hosts import host_of
from stallguard.parsing.step import Word

if TYPE_CHECKING:
    from stallguard.channels.context import Context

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
    example="https://deb.debian.org/debian",
    sample="dists/stable/InRelease",
)
_CLEANUP = {
    "en": "Cleanup: partial files resume by themselves. If apt asks for it, run `dpkg --configure "
    "-a`. Never delete its lock files.",
    "zh": "清理：未下完的文件会自动续传。若 apt 有提示，运行 `dpkg --configure -a`。"
    "切勿删除它的锁文件。",
}


def _sources(context: "Context") -> list[Source]:
    """One source for the distribution's archives, and one for each other repository."""
    options = [w for each in context.step.arguments.values("-o", "--option") for w in ("-o", each)]
    listing = context.run(["apt-get", *options, "--print-uris", "update"]) or ""
    releases = dict(re.findall(r"(?m)^'(https?://\S+?)/(dists/\S+/InRelease)'", listing))
    public = tuple(url for url in releases if is_public(ARCHIVES, url))
    groups = [*filter(None, [public]), *((url,) for url in releases if url not in public)]
    logins = context.texts("/etc/apt/auth.conf")
    logins += [context.read(path) for path in (context.cwd / "/etc/apt/auth.conf.d").glob("*")]
    return [
        Source(
            ARCHIVES.key,
            urls,
            _switch,
            sample=releases[urls[0]],
            exact=True,
            credentials=any(f"{host_of(url)}" in text for url in urls for text in logins),
        )
        for urls in groups
    ]


def _switch(context: "Context", source: Source, mirror: Mirror) -> Switch:
    """No option names a source, so apt is given an edited copy of its lists."""
    step = context.step
    swaps = ";".join(f"s#{url}#{mirror.of(url)}#" for url in sorted(source.urls, key=len)[:1])
    if len({host_of(url) for url in source.urls}) > 1 or len(source.urls) > 1:
        hosts = "|".join(dict.fromkeys(url.split("/")[2] for url in source.urls))
        swaps = f"s#https?://({hosts})#{mirror.layout.removesuffix('/{path}')}#"
    setup = "d=$(mktemp -d); cp /etc/apt/sources.list /etc/apt/sources.list.d/* $d; "
    setup += f"sed -Ei {shlex.quote(swaps)} $d/*; "
    options = ["-o", "Dir::Etc::sourcelist=-", "-o", Word("Dir::Etc::sourceparts=$d")]
    updating = [*options, "-o", "APT::Get::List-Cleanup=0"]  # The lists of the usual sources stay.
    if step.verb == "update":
        return Switch(edited(step, first=updating), setup=setup)
    update = (*step.argv[: step.start], *updating, "update")
    return Switch(edited(step, first=options), first=(update,), setup=setup)


_APT = Syntax(
    downloads="""install, reinstall, update, upgrade, dist-upgrade, full-upgrade, safe-upgrade,
            download, source, build-dep, satisfy""",
    writes="remove, purge, autoremove, autopurge",
    valued="-o -c -t -a --option --config-file --target-release --host-architecture",
    idle="-h -v -s --simulate --dry-run --just-print --no-act --print-uris --no-download",
    refine=packages,
)
_DPKG = Syntax(
    writes="*, .",
    local=". --print-foreign-architectures",
)

CHANNEL = Channel(
    "apt",
    tools=(
        Tool("apt apt-get aptitude", _APT, sources=_sources, cleanup=lambda step: _CLEANUP),
        Tool("dpkg dpkg-reconfigure dpkg-preconfigure", _DPKG),
    ),
    upstreams=(ARCHIVES,),
    is_helper=lambda step: "/apt/methods/" in "".join(step.argv[:1]),
)
