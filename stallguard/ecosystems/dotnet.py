"""NuGet packages, as the dotnet command restores them."""

import re

from stallguard.channels.context import Context
from stallguard.channels.search import Lookup, is_public
from stallguard.channels.source import Mirror, Source, Switch, edited
from stallguard.channels.spec import Channel, Syntax, Tool, Upstream

NUGET = Upstream(
    "nuget",
    public=("https://api.nuget.org/v3",),
    mirrors=("https://repo.huaweicloud.com/repository/nuget/v3",),
    known_mirrors=(
        "https://nuget.cdn.azure.cn/v3",
        "https://mirrors.huaweicloud.com/repository/nuget/v3",
    ),
    example="https://api.nuget.org/v3/index.json",
)

_QUIET = {"DOTNET_NOLOGO": "1", "DOTNET_CLI_TELEMETRY_OPTOUT": "1"}
_SETTINGS = Lookup(
    files=(
        "nuget.config",
        "NuGet.Config",
        "~/.nuget/NuGet/NuGet.Config",
        "$APPDATA/NuGet/NuGet.Config",
    ),
    primary=r"(?:s|source)=.*",
    extra=r"E .*|add-source=.*|.*<add .*value=.http.*",  # The tool marks an enabled source with E.
    ask=lambda context: context.ask("nuget", "list", "source", "--format", "short", env=_QUIET),
)


def _sources(context: Context) -> list[Source]:
    found = _SETTINGS.run(context)
    first = found.primary or next(iter(found.extra), NUGET.example)
    source = found._replace(primary=first).source(NUGET, _switch)
    files = "".join(context.texts(*_SETTINGS.files))
    has_login = not is_public(NUGET, first) and re.search("(?i)packageSourceCredentials", files)
    # --source replaces every source, so it cannot be used where there are others to keep.
    has_others = any(url != first and not is_public(NUGET, url) for url in found.extra)
    return [source._replace(credentials=bool(has_login), form=None if has_others else _switch)]


def _switch(context: Context, source: Source, mirror: Mirror) -> Switch:
    step, option = context.step, ["--source", mirror.of(source.urls[0])]
    if step.verb in ("test", "run"):  # These take no source, but find what was restored before.
        restore = (
            *step.argv[: step.start],
            "restore",
            *step.arguments.values("--project"),
            *option,
        )
        return Switch(edited(step, last=["--no-restore"]), first=(restore,))
    return Switch(edited(step, last=option, without="-s --source"))


_DOTNET = Syntax(
    downloads="""restore, add package, add * package, package add, tool install, tool update,
        workload install""",
    builds="build, test, run, pack, publish",
    writes="nuget push, nuget delete, ef",
    valued="-c -f -o -r -v --configuration --framework --output --runtime --project --configfile",
    idle="-h --no-restore --no-build",
    source="-s --source",
    extra="--add-source",
    style="long",
)

CHANNEL = Channel(
    "dotnet",
    tools=(
        Tool(
            "dotnet",
            _DOTNET,
            fetches=lambda step: step.verb in ("build", "pack", "publish"),
            sources=_sources,
            retry=lambda context: context.step.verb not in ("test", "run"),
        ),
    ),
    upstreams=(NUGET,),
)
