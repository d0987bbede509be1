"""Windows' package managers. Both fetch each installer from its vendor, so no mirror has them."""

from stallguard.channels.source import Source
from stallguard.channels.spec import Channel, Syntax, Tool

_WINGET = {
    "en": "winget downloads from each vendor. `winget show ID` prints the installer's URL: "
    "download that yourself, with a mirror if it is on GitHub, and compare its SHA256.",
    "zh": "winget 直接从各软件厂商下载。`winget show ID` 会给出安装包地址："
    "可自行下载（GitHub 上的可走镜像），并核对 SHA256。",
}
_SCOOP = {
    "en": "Scoop downloads from each vendor. `scoop cat NAME` prints the URL and its hash: "
    "download that yourself, with a mirror if it is on GitHub. `--no-update-scoop` skips Scoop's "
    "own update.",
    "zh": "Scoop 直接从各软件厂商下载。`scoop cat 名称` 会给出地址和哈希："
    "可自行下载（GitHub 上的可走镜像）。加 `--no-update-scoop` 可跳过 Scoop 自身的更新。",
}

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
            sources=lambda context: [Source(None, advice=(_WINGET,))],
        ),
        Tool(
            "scoop",
            Syntax(
                downloads="install, update, download, bucket add",
                builds="search",
                writes="uninstall",
                valued="-a --arch",
            ),
            sources=lambda context: [Source(None, advice=(_SCOOP,))],
        ),
        Tool("msiexec", Syntax(writes="*")),
    ),
)
