"""Python interpreters: pyenv's sources, and the standalone builds that uv installs."""

from stallguard.channels.common import BINARIES, configured
from stallguard.channels.context import Context
from stallguard.channels.source import Source, variables
from stallguard.channels.spec import Channel, Syntax, Tool, Upstream, always

STANDALONE_BUILDS = Upstream(
    "python",
    public=(
        "https://github.com/astral-sh/python-build-standalone/releases/download",
        "https://releases.astral.sh/github/python-build-standalone/releases/download",
    ),
    mirrors=(
        f"{BINARIES}/python-build-standalone",
        "https://mirrors.ustc.edu.cn/github-release/astral-sh/python-build-standalone",
    ),
    variables=("UV_PYTHON_INSTALL_MIRROR",),
    sample="20250818/SHA256SUMS",
)
RELEASES = Upstream(
    "pyenv",
    public=("https://www.python.org/ftp/python",),
    mirrors=(f"{BINARIES}/python",),
    # Despite its name, the second only changes the mirror's paths. The checksum is still checked.
    variables=("PYTHON_BUILD_MIRROR_URL", "PYTHON_BUILD_MIRROR_URL_SKIP_CHECKSUM=1"),
    sample="3.12.0/Python-3.12.0.tar.xz.asc",
)


def standalone_build(context: Context) -> Source:
    source = configured(context, STANDALONE_BUILDS, "Python")
    own = context.step.arguments.values("--mirror")
    form = variables(*STANDALONE_BUILDS.variables, without="--mirror")
    return source._replace(urls=(*own[-1:],) or source.urls, form=form)


CHANNEL = Channel(
    "python",
    tools=(
        Tool(
            "pyenv",
            Syntax(downloads="install", launches="exec", idle="-h -l --list"),
            is_shell_code=True,
            sources=lambda context: [configured(context, RELEASES, "Python")],
            retry=always,
        ),
    ),
    upstreams=(STANDALONE_BUILDS, RELEASES),
)
