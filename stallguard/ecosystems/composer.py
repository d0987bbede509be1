"""PHP packages."""

import json
import re
import shlex

from stallguard.channels.common import needed_by
from stallguard.channels.context import Context
from stallguard.channels.search import Lookup, urls_in
from stallguard.channels.source import Mirror, Source, Switch, edited
from stallguard.channels.spec import Channel, Syntax, Tool, Upstream, only_downloads

PACKAGIST = Upstream(
    "composer",
    public=("https://repo.packagist.org", "https://packagist.org"),
    mirrors=(
        "https://mirrors.aliyun.com/composer/",
        "https://mirrors.tencent.com/composer/",
        "https://mirrors.huaweicloud.com/repository/php/",
    ),
    sample="packages.json",
)

_HOMES = ("$COMPOSER_HOME", "~/.composer", "~/.config/composer", "$APPDATA/Composer")
_LOGINS = Lookup(
    "COMPOSER_",
    ("auth.json", *(f"{home}/{name}.json" for home in _HOMES for name in ("auth", "config"))),
    secret=r'auth=|.*"(?:http-basic|bearer)"\s*:\s*\{\s*"',
)


def _repositories(context: Context) -> tuple[str | None, list[str]]:
    """What replaces Packagist, if anything does, and the other repositories."""
    own = [] if context.step.verb.startswith("global") else context.texts("composer.json")[:1]
    packagist, others = None, []
    for text in (*own, *context.texts(*(f"{home}/config.json" for home in _HOMES))):
        try:
            listed = dict(json.loads(text)).get("repositories", {})
        except (ValueError, TypeError):  # Composer refuses such a file too.
            continue
        for name, repository in listed.items() if isinstance(listed, dict) else enumerate(listed):
            urls = urls_in([json.dumps(repository)])
            if name in ("packagist", "packagist.org"):
                packagist = packagist or next(iter(urls), None)
            else:
                others += urls
    return packagist, others


def _sources(context: Context) -> list[Source]:
    step = context.step
    context = context.within("-d", "--working-dir")
    lock = context.read("composer.lock") if step.verb in ("install", "i", "reinstall") else ""
    if archive := re.search(r'"dist": \{[^}]*"url": "(https?://[^/"]+)', lock):
        return [Source(None, (archive[1],), advice="tools.composer.locked")]
    if step.verb in ("self-update", "selfupdate"):
        return [Source(None, ("https://getcomposer.org",))]
    packagist, others = _repositories(context)
    primary = step.url if step.arguments.has("--repository", "--repository-url") else packagist
    found = _LOGINS.run(context)._replace(primary=primary, extra=others)
    return [found.source(PACKAGIST, _switch)._replace(advice="tools.composer.byHand")]


def _switch(context: Context, source: Source, mirror: Mirror) -> Switch | None:
    step, address = context.step, mirror.of(source.urls[0])
    if '"packagist' in context.read("composer.json") and not step.verb.startswith("global"):
        return None  # The project's own setting would override ours.
    config = (*step.argv[: step.start], "config", "-g")
    configure = (*config, "repo.packagist", "composer", address)
    argv = edited(step, without="--repository --repository-url")
    if not step.verb.startswith("global"):  # A new home has no logins, and changes no setting.
        return Switch(argv, first=(configure,), setup="export COMPOSER_HOME=$(mktemp -d); ")
    # Global packages are installed in the home, so the real one is changed and then put back.
    before, _ = _repositories(context)
    undo = (*config, "repo.packagist", *(("composer", before) if before else ("--unset",)))
    return Switch(argv, first=(configure,), setup=f"trap {shlex.quote(shlex.join(undo))} EXIT; ")


_COMPOSER = Syntax(
    downloads="""install, i, update, u, upgrade, require, r, req, create-project, reinstall,
            self-update, selfupdate, global require, global update, global install""",
    builds="remove, outdated, search, audit",
    valued="-d -s --working-dir --stability --with",
    idle="-h -V",
    offline="COMPOSER_DISABLE_NETWORK",
    source="--repository --repository-url",
)

CHANNEL = Channel(
    "composer",
    variables=r"COMPOSER",
    tools=(
        Tool(
            "composer",
            _COMPOSER,
            runs_script=only_downloads,
            sources=_sources,
            needs=needed_by("install, i, update, u", "$COMPOSER composer.json"),
            # An interrupted create-project may leave a folder that it then refuses to use.
            retry=lambda context: context.step.verb != "create-project",
        ),
    ),
    upstreams=(PACKAGIST,),
)
