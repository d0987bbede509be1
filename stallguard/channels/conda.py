"""conda, mamba and micromamba."""

from typing import TYPE_CHECKING

from stallguard.channels.common import packages, repeatable
from stallguard.channels.source import Mirror, Source, Switch, edited
from stallguard.channels.spec import Channel, Syntax, Tool, Upstream, always

if TYPE_CHECKING:
    from stallguard.channels.context import Context

ANACONDA = Upstream(
    "conda",
    public=("https://conda.anaconda.org/conda-forge",),
    paths={"https://conda.anaconda.org/conda-forge": "cloud/conda-forge"},
    mirrors=(
        "https://mirrors.tuna.tsinghua.edu.cn/anaconda",
        "https://mirrors.bfsu.edu.cn/anaconda",
        "https://mirrors.ustc.edu.cn/anaconda",
    ),
    sample="noarch/repodata.json",
)
_CLEANUP = {
    "en": "Cleanup: a partial environment may be left. Remove it only if this command created it.",
    "zh": "清理：可能留下不完整的环境，仅当它是本命令创建的才可删除。",
}


def _sources(context: "Context") -> list[Source]:
    names = context.step.arguments.values("-c", "--channel")
    urls = tuple(name if "://" in name else f"https://conda.anaconda.org/{name}" for name in names)
    return [Source(ANACONDA.key, urls, _switch, exact=True)]


def _switch(context: "Context", source: Source, mirror: Mirror) -> Switch:
    channels = [word for url in source.urls for word in ("-c", mirror.of(url))]
    without = "-c --channel --override-channels"
    return Switch(edited(context.step, last=["--override-channels", *channels], without=without))


_CONDA = Syntax(
    downloads="""install, update, upgrade, create *, create -f|--file, env create, env update,
            self-update""",
    builds="create, create --clone, search, repoquery, build",
    launches="run",
    valued="""-n -p -f -r --name --prefix --file --root-prefix --clone --solver --repodata-fn
            --revision --rc-file --cwd --platform --subdir""",
    idle="-h -V --offline",
    offline="CONDA_OFFLINE MAMBA_OFFLINE",
    source="-c --channel",
    refine=packages,
)

CHANNEL = Channel(
    "conda",
    tools=(
        Tool(
            "conda",
            _CONDA,
            python=True,
            stop_signal="SIGINT",
            fetches=always,
            sources=_sources,
            cleanup=lambda step: _CLEANUP,
            retry=repeatable,
        ),
        Tool(
            "mamba micromamba",
            _CONDA,
            stop_signal="SIGINT",
            fetches=always,
            sources=_sources,
            cleanup=lambda step: _CLEANUP,
            retry=repeatable,
        ),
    ),
    upstreams=(ANACONDA,),
)
