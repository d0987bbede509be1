"""Ruby's gems."""

from typing import TYPE_CHECKING

from stallguard.channels.common import packages
from stallguard.channels.search import BLOCK, Search
from stallguard.channels.source import Mirror, Source, Switch, edited, variables
from stallguard.channels.spec import Channel, Syntax, Tool, Upstream

if TYPE_CHECKING:
    from stallguard.channels.context import Context

RUBYGEMS = Upstream(
    "gem",
    public=("https://rubygems.org",),
    mirrors=("https://gems.ruby-china.com/", "https://mirrors.ustc.edu.cn/rubygems/"),
    sample="latest_specs.4.8.gz",
)
_SETTINGS = Search(
    "BUNDLE_",
    ("Gemfile", ".bundle/config", "~/.gemrc", "~/.bundle/config"),
    extra=rf":?(?:s|sources?|(?:bundle_)?mirror\w*)\b{BLOCK}",
)


def _switch(context: "Context", source: Source, mirror: Mirror) -> Switch:
    options = ["--clear-sources", "--source", mirror.of(source.urls[0])]
    return Switch(edited(context.step, last=options, without="-s --source"))


_GEM = Syntax(
    downloads="install, i, update, fetch",
    builds="outdated, search",
    writes="push, yank",
    valued="-v -i -n -p --version --install-dir --bindir --platform --http-proxy --config-file",
    idle="-h -l --local",
    source="-s --source",
    refine=packages,
)
_BUNDLER = Syntax(
    downloads="., install, i, update, add, lock, cache, package",
    builds="outdated",
    launches="exec",
    valued="-j -r -g --jobs --retry --path --gemfile --without --with --group",
    idle="-h -v --local",
    source="--source",
)

CHANNEL = Channel(
    "gem",
    tools=(
        Tool("gem", _GEM, sources=lambda context: _SETTINGS.sources(context, RUBYGEMS, _switch)),
        Tool(
            "bundle bundler",
            _BUNDLER,
            sources=lambda context: _SETTINGS.sources(
                context, RUBYGEMS, variables("BUNDLE_MIRROR__ALL")
            ),
        ),
    ),
    upstreams=(RUBYGEMS,),
)
