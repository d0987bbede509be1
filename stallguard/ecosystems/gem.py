"""Ruby's gems."""

import re

from stallguard.channels.common import packages
from stallguard.channels.context import Context
from stallguard.channels.search import BLOCK, Lookup
from stallguard.channels.source import Mirror, Source, Switch, edited, variables
from stallguard.channels.spec import Channel, Syntax, Tool, Upstream, always, only_downloads
from stallguard.parsing.hosts import host_of

RUBYGEMS = Upstream(
    "gem",
    public=("https://rubygems.org",),
    mirrors=("https://gems.ruby-china.com/", "https://mirrors.ustc.edu.cn/rubygems/"),
    sample="latest_specs.4.8.gz",
)
_GEM_SETTINGS = Lookup(
    files=("$GEMRC", "~/.gemrc", "~/.config/gem/gemrc", "/etc/gemrc"),
    extra=rf":?(?:s|sources?)\b{BLOCK}|http.*",
    ask=lambda context: context.ask("sources"),
)
_BUNDLER_SETTINGS = Lookup(
    "BUNDLE_",
    ("$BUNDLE_GEMFILE", "Gemfile", "gems.rb", ".bundle/config", "~/.bundle/config"),
    extra=r"source\b.*|gem\b.*\bsource\b.*",
    secret=r"(?:bundle_)?ssl_client_cert",
)


def _gem_sources(context: Context) -> list[Source]:
    found = _GEM_SETTINGS.run(context)
    arguments = context.step.arguments
    urls = arguments.values("-s", "--source") if arguments.has("--clear-sources") else found.extra
    urls = urls or [RUBYGEMS.public[0]]

    def form(context: Context, source: Source, mirror: Mirror) -> Switch:
        options = [
            word for url in dict.fromkeys(map(mirror.of, urls)) for word in ("--source", url)
        ]
        without = "-s --source --clear-sources"
        return Switch(edited(context.step, last=["--clear-sources", *options], without=without))

    return [found._replace(primary=url, extra=urls).source(RUBYGEMS, form) for url in urls]


def _bundler_sources(context: Context) -> list[Source]:
    found = _BUNDLER_SETTINGS.run(context)
    named = found.extra or [RUBYGEMS.public[0]]
    # The name of a mirror's setting holds the source's URL, and the mirror's follows it.
    mirror = re.search(r"(?im)^(?:bundle_)?mirror__\S*?(?:=|: )\W*(http[^\s\"']+)", found.text)
    form = variables("BUNDLE_MIRROR__ALL") if len(named) == 1 else None
    source = found._replace(primary=mirror[1] if mirror else named[0]).source(RUBYGEMS, form)
    # A login is stored under the source's host name, as in BUNDLE_GEMS__EXAMPLE__COM.
    host = (host_of(source.urls[0]) or "").replace("-", "___").replace(".", "__")
    has_login = re.search(rf"(?im)^(?:bundle_)?{host}\b", found.text) is not None
    return [source._replace(credentials=found.credentials or has_login)]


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
    variables=r"BUNDLE_|GEM_",
    tools=(
        Tool("gem", _GEM, runs_script=only_downloads, sources=_gem_sources, retry=always),
        Tool(
            "bundle bundler",
            _BUNDLER,
            runs_script=only_downloads,
            sources=_bundler_sources,
            needs=lambda step: "$BUNDLE_GEMFILE Gemfile gems.rb",
            retry=always,
        ),
    ),
    upstreams=(RUBYGEMS,),
)
