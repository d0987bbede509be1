"""Go modules."""

import re

from stallguard.channels.common import needed_by, no_netrc
from stallguard.channels.context import Context
from stallguard.channels.search import Lookup, user_files
from stallguard.channels.source import Source, variables
from stallguard.channels.spec import Channel, Intent, Syntax, Tool, Upstream, always
from stallguard.parsing.arguments import Arguments
from stallguard.parsing.step import Role

PROXY = Upstream(
    "go",
    public=("https://proxy.golang.org",),
    mirrors=("https://goproxy.cn", "https://mirrors.aliyun.com/goproxy/", "https://goproxy.io"),
    known_mirrors=("https://mirrors.tencent.com/go", "https://mirrors.cloud.tencent.com/go"),
    sample="golang.org/x/text/@v/list",
)
_SETTINGS = Lookup(
    "GO",
    ("$GOENV", *user_files("go/env")),
    primary=r"(?:set )?(?:go)?proxy=.*",
    extra=r"(?:set )?(?:go)?proxy=.*",
    secret=r"(?:set )?(?:go)?auth=[\"']?(?!off|netrc)\w",
    # Without GOTOOLCHAIN=local, even `go env` may begin by downloading another toolchain.
    ask=lambda context: context.ask("env", env={"GOTOOLCHAIN": "local"}),
)


def _go_package(intent: Intent, arguments: Arguments) -> Intent:
    """Without @version, `go install` and `go run` build from the current module."""
    if intent.verb in ("install", "run") and "@" in "".join(arguments.operands[:1]):
        return intent._replace(role=Role.DOWNLOAD, runs=intent.verb == "run")
    return intent


def _sources(context: Context) -> list[Source]:
    found = _SETTINGS.run(context)
    known = found.known and not re.search(r"(?im)^(?:set )?(?:go)?proxy=.?(direct|off)", found.text)
    unproxied = re.search(r"(?im)^(?:set )?(?:go)?(?:noproxy|private)=[\"']?[\w*]", found.text)
    # Modules that bypass the proxy need their logins. Nothing else does.
    no_logins = {} if unproxied else {"GOAUTH": "off", **no_netrc(context)}
    form = variables("GOPROXY", *(f"{name}={value}" for name, value in no_logins.items()))
    return [found.source(PROXY, form)._replace(known=known, payload=_archive)]


def _archive(url: str, versions: bytes) -> tuple[str, None] | None:
    version = re.match(rb"v[\w.+-]+", versions)
    return (f"{url.removesuffix('list')}{version[0].decode()}.zip", None) if version else None


def _was_fetching(context: Context) -> bool:
    listing = ("list", "-deps", "-test", "./...")
    return context.step.role is Role.BUILD and context.fails(*listing, env={"GOPROXY": "off"})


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
    variables=r"GO[A-Z0-9]+$|CGO_",
    tools=(
        Tool(
            "go",
            _GO,
            fetches=always,
            sources=_sources,
            retry=always,
            needs=needed_by("get, mod tidy, mod vendor", "go.mod go.work"),
            was_fetching=_was_fetching,
        ),
    ),
    upstreams=(PROXY,),
)
