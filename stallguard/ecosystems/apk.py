"""Alpine's packages."""

import os

from stallguard.channels.common import packages
from stallguard.channels.context import Context
from stallguard.channels.search import grouped
from stallguard.channels.source import Mirror, Source, Switch, edited
from stallguard.channels.spec import Channel, Syntax, Tool, Upstream
from stallguard.parsing.hosts import is_web

ALPINE = Upstream(
    "apk",
    public=("https://dl-cdn.alpinelinux.org/alpine",),
    mirrors=(
        "https://mirrors.tuna.tsinghua.edu.cn/alpine",
        "https://mirrors.aliyun.com/alpine",
        "https://mirrors.ustc.edu.cn/alpine",
    ),
    example="https://dl-cdn.alpinelinux.org/alpine/latest-stable/main",
    sample="x86_64/APKINDEX.tar.gz",
)


def _sources(context: Context) -> list[Source]:
    arguments = context.step.arguments
    file = [*arguments.values("--repositories-file"), "/etc/apk/repositories"][0]
    lines = [line.strip() for line in context.read(file).splitlines()]
    listed = arguments.values("-X", "--repository") + [
        each for each in lines if each[:1] not in "#"
    ]

    def form(context: Context, source: Source, mirror: Mirror) -> Switch:
        options = ["--repositories-file", os.devnull]
        options += [word for each in listed for word in ("-X", mirror.of(each))]
        without = "-X --repository --repositories-file"
        return Switch(edited(context.step, last=options, without=without))

    return [Source(ALPINE.key, urls, form) for urls in grouped(ALPINE, filter(is_web, listed))]


_APK = Syntax(
    downloads="add, update, upgrade, fetch",
    writes="del, fix",
    valued="-p -t --root --virtual --repositories-file --arch --cache-dir",
    idle="-h -s --simulate --no-network",
    source="-X --repository",
    refine=packages,
)

CHANNEL = Channel("apk", tools=(Tool("apk", _APK, sources=_sources),), upstreams=(ALPINE,))
