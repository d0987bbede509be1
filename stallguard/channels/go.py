"""Go modules."""

import re
from typing import TYPE_CHECKING

from stallguard.channels.common import repeatable
from stallguard.channels.search import is_public
from stallguard.channels.source import Mirror, Source, Switch
from stallguard.channels.spec import Channel, Syntax, Tool, Upstream, Verdict, always
from stallguard.parsing.arguments import Arguments
from stallguard.parsing.hosts import is_web
from stallguard.parsing.step import Role

if TYPE_CHECKING:
    from stallguard.channels.context import Context

PROXY = Upstream(
    "go",
    public=("https://proxy.golang.org",),
    mirrors=("https://goproxy.cn", "https://mirrors.aliyun.com/goproxy/", "https://goproxy.io"),
    known_mirrors=("https://mirrors.tencent.com/go", "https://mirrors.cloud.tencent.com/go"),
    sample="golang.org/x/text/@v/list",
)


def _go_package(verdict: Verdict, arguments: Arguments) -> Verdict:
    """Without @version, `go install` and `go run` build from the current module."""
    if verdict.verb in ("install", "run") and "@" in "".join(arguments.operands[:1]):
        return verdict._replace(role=Role.DOWNLOAD, runs=verdict.verb == "run")
    return verdict


def _sources(context: "Context") -> list[Source]:
    # Without GOTOOLCHAIN=local, even `go env` may begin by downloading another toolchain.
    answer = context.ask("env", "GOPROXY", "GOAUTH", env={"GOTOOLCHAIN": "local"})
    if answer is None:  # It is not installed here, as with `stallguard explain`.
        answer = context.variable("GOPROXY") or PROXY.public[0]
    setting, _, auth = answer.partition("\n")
    first, *fallbacks = re.split("[,|]", setting)
    if not is_web(first):
        return []
    private = any(is_web(url) and not is_public(PROXY, url) for url in fallbacks)
    has_auth = auth.strip() not in ("", "off", "netrc")
    return [Source(PROXY.key, (first,), _switch, credentials=has_auth, private=private)]


def _switch(context: "Context", source: Source, mirror: Mirror) -> Switch:
    return Switch(context.step.argv, {"GOPROXY": mirror.of(source.urls[0]), "GOAUTH": "off"})


_GO = Syntax(
    downloads="get, mod download, mod tidy, mod vendor, work sync, work vendor",
    builds="install, build, test, vet, list, generate, tool, mod graph, mod why",
    launches="run",
    valued="-C -o -p -tags -ldflags -gcflags -mod -modfile -go -compat -exec",
    idle="-h -help",
    offline="GOPROXY=off",
    source="GOPROXY",
    style="long",
    refine=_go_package,
)

CHANNEL = Channel(
    "go",
    tools=(Tool("go", _GO, fetches=always, sources=_sources, retry=repeatable),),
    upstreams=(PROXY,),
)
