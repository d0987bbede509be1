"""Windows' package managers. Both fetch each installer from its vendor, so no mirror has them."""

from stallguard.channels.source import Source
from stallguard.channels.spec import Channel, Syntax, Tool

CHANNEL = Channel(
    "windows",
    tools=(
        Tool(
            "winget",
            Syntax(
                downloads="install, add, upgrade *, upgrade --all|--id, download, source update",
                builds="search, show",
                writes="uninstall",
                valued="-s -v -l --id --name --source --version --scope --location --override",
                idle="-?",
            ),
            sources=lambda context: [Source(None, advice=("tools.windows.winget",))],
        ),
        Tool(
            "scoop",
            Syntax(
                downloads="install, update, download, bucket add",
                builds="search",
                writes="uninstall",
                valued="-a --arch",
            ),
            sources=lambda context: [Source(None, advice=("tools.windows.scoop",))],
        ),
        Tool("msiexec", Syntax(writes="*")),
    ),
)
