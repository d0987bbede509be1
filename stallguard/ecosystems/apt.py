"""Debian's and Ubuntu's packages."""

import re
import shlex

from stallguard.channels.common import packages
from stallguard.channels.context import Context
from stallguard.channels.search import grouped, is_public
from stallguard.channels.source import Mirror, Source, Switch, edited, given_words, sed_script
from stallguard.channels.spec import Channel, Syntax, Tool, Upstream, always
from stallguard.parsing.hosts import host_of
from stallguard.parsing.step import Word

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


def _ask(context: Context, program: str, *arguments: str) -> str:
    """With the step's own settings."""
    options = given_words(context.step, *_SETTING_OPTIONS)
    return context.answer([program, *options, *arguments]) or ""


def _files(context: Context, main: str, parts: str) -> list[str]:
    """The files of one kind: apt has a main one, and a folder of further ones."""
    keys = ("MAIN", f"Dir::Etc::{main}/f", "PARTS", f"Dir::Etc::{parts}/d")
    places = dict(re.findall(r"(\w+)='(.*)'", _ask(context, "apt-config", "shell", *keys)))
    further = sorted((context.cwd / places["PARTS"]).glob("*")) if "PARTS" in places else []
    paths = [context.cwd / places.get("MAIN", ""), *further]
    return [str(path) for path in paths if path.is_file()]


def _sources(context: Context) -> list[Source]:
    """One source for the distribution's archives, and one for each other repository."""
    listing = _ask(context, "apt-get", "--print-uris", "update")
    releases = dict(re.findall(r"(?m)^'(https?://\S+?)/((?:dists/\S+/|\./)?InRelease)'", listing))
    logins = "".join(map(context.read, _files(context, "netrc", "netrcparts")))
    lists = _files(context, "sourcelist", "sourceparts")
    groups = sorted(grouped(ARCHIVES, releases), key=lambda urls: not is_public(ARCHIVES, urls[0]))

    def form(context: Context, source: Source, mirror: Mirror) -> Switch:
        """No option names a source, so apt is given edited copies of its lists."""
        step = context.step
        # /debian is also the start of /debian-security, so one replacement does for both.
        starts = [u for u in source.urls if not any(u.startswith(f"{o}-") for o in source.urls)]
        script = sed_script({url: mirror.of(url) for url in starts})
        setup = f"d=$(mktemp -d); cp {shlex.join(lists)} $d; sed -i {script} $d/*; "
        options = ["-o", "Dir::Etc::sourcelist=-", "-o", Word("Dir::Etc::sourceparts=$d")]
        updating = [*options, "-o", "APT::Get::List-Cleanup=0"]  # The usual sources' lists stay.
        if step.verb == "update":
            return Switch(edited(step, last=updating), setup=setup)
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
