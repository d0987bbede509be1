"""Node.js itself: its version managers, and the headers that node-gyp builds against."""

from stallguard.channels.common import BINARIES, configured
from stallguard.channels.context import Context
from stallguard.channels.source import Source
from stallguard.channels.spec import Channel, Syntax, Tool, Upstream, always

RELEASES = Upstream(
    "node",
    public=("https://nodejs.org/dist", "https://nodejs.org/download/release"),
    mirrors=(f"{BINARIES}/node", "https://mirrors.ustc.edu.cn/node"),
    known_mirrors=(
        "https://npmmirror.com/mirrors/node",
        "https://npm.taobao.org/mirrors/node",
        "https://mirrors.tuna.tsinghua.edu.cn/nodejs-release",
    ),
    variables=("NVM_NODEJS_ORG_MIRROR", "NODE_MIRROR", "NODEJS_ORG_MIRROR"),
    sample="v20.0.0/SHASUMS256.txt",
)


def release(context: Context, *names: str) -> list[Source]:
    """The source of a tool that reads its mirror from these variables."""
    return [configured(context, RELEASES._replace(variables=names), "Node.js")]


CHANNEL = Channel(
    "node",
    tools=(
        Tool(
            "nvm",
            Syntax(downloads="install, i", builds="ls-remote, list-remote"),
            is_shell_code=True,
            activates=lambda step: step.arguments.operands[:1] == ("use",),
            sources=lambda context: release(context, "NVM_NODEJS_ORG_MIRROR"),
        ),
        Tool(
            "fnm",
            Syntax(
                downloads="install, i, use --install-if-missing",
                builds="ls-remote, list-remote",
                valued="--fnm-dir --arch --log-level --progress",
                source="--node-dist-mirror FNM_NODE_DIST_MIRROR",
            ),
            fetches=always,
            sources=lambda context: release(context, "FNM_NODE_DIST_MIRROR"),
            retry=always,
        ),
        Tool(
            "n",
            Syntax(downloads="install, i, lts, latest, stable"),
            is_shell_code=True,
            sources=lambda context: release(context, "N_NODE_MIRROR"),
        ),
        Tool(
            "node-gyp",
            Syntax(downloads="install", builds="configure, rebuild"),
            fetches=always,
            sources=lambda context: release(context, "NODEJS_ORG_MIRROR"),
            retry=always,
        ),
    ),
    upstreams=(RELEASES,),
)
