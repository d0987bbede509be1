"""Homebrew."""

from stallguard.channels.context import Context
from stallguard.channels.search import Lookup
from stallguard.channels.source import Source, variables
from stallguard.channels.spec import Channel, Syntax, Tool, Upstream

BOTTLES = Upstream(
    "brew",
    public=("https://ghcr.io/v2/homebrew/core",),
    mirrors=(
        "https://mirrors.ustc.edu.cn/homebrew-bottles",
        "https://mirrors.tuna.tsinghua.edu.cn/homebrew-bottles",
    ),
    known_mirrors=("https://mirrors.aliyun.com/homebrew/homebrew-bottles",),
    any_tool=False,
    sample="api/formula.jws.json",
)

_SETTINGS = Lookup(
    "HOMEBREW_",
    ("~/.homebrew/brew.env", "/etc/homebrew/brew.env"),
    primary="(?:homebrew_)?(?:bottle|artifact)_domain=.*",
    secret=r"(?:homebrew_)?docker_registry_\w*token=",
)
# Before it installs anything, brew would update itself from GitHub.
_FORM = variables(
    "HOMEBREW_NO_AUTO_UPDATE=1", "HOMEBREW_BOTTLE_DOMAIN", "HOMEBREW_API_DOMAIN={}/api"
)


def _sources(context: Context) -> list[Source]:
    step = context.step
    if step.verb in ("tap", "update", "cask install") or step.arguments.has("--cask", "--HEAD"):
        return [Source(None, advice="tools.brew.notBottles")]
    return [_SETTINGS.run(context).source(BOTTLES, _FORM)]


_BREW = Syntax(
    downloads="install, reinstall, upgrade, update, fetch, tap *, bundle, cask install",
    builds="search, outdated",
    local="bundle dump, bundle list, bundle check, bundle cleanup, bundle exec, bundle edit",
    valued="--file --appdir --cc",
    idle="-h -n --dry-run",
    source="HOMEBREW_BOTTLE_DOMAIN",
)

CHANNEL = Channel(
    "brew",
    variables=r"HOMEBREW_",
    tools=(Tool("brew", _BREW, aliases="brew.rb brew.sh", sources=_sources),),
    upstreams=(BOTTLES,),
)
