"""Python packages: pip, uv, Poetry, PDM, pipx and Pipenv."""

from typing import TYPE_CHECKING

from stallguard.channels.common import packages, repeatable
from stallguard.channels.search import BLOCK, TABLE, Search, user_files
from stallguard.channels.source import Form, Mirror, Source, Switch, edited, variables
from stallguard.channels.spec import Channel, Syntax, Tool, Upstream, always, only_downloads

if TYPE_CHECKING:
    from stallguard.channels.context import Context

PYPI = Upstream(
    "pip",
    public=("https://pypi.org/simple",),
    mirrors=(
        "https://pypi.tuna.tsinghua.edu.cn/simple",
        "https://mirrors.aliyun.com/pypi/simple",
        "https://mirrors.ustc.edu.cn/pypi/simple",
        "https://mirrors.cloud.tencent.com/pypi/simple",
        "https://mirrors.huaweicloud.com/repository/pypi/simple",
    ),
    sample="six/",
    serves_html=True,
)
_SETTINGS = Search(
    "PIP_|UV_|PDM_|PIPENV_",
    (
        "$PIP_CONFIG_FILE",
        *user_files("pip/pip.conf"),
        "~/.pip/pip.conf",
        "uv.toml",
        "pyproject.toml",
    ),
    primary=r"(?:i|index.url|default.index|pypi.url|pypi.mirror)\b.*",
    extra=rf"(?:extra.index.url|find.links|f|index)\b{BLOCK}|\[\[?(?:tool\.\w+\.)?(?:index|source|pypi)\b{TABLE}",
)


def _pip(context: "Context", source: Source, mirror: Mirror) -> Switch:
    return Switch(
        edited(context.step, last=["-i", mirror.of(source.urls[0])], without="-i --index-url")
    )


def _tool(names: str, syntax: Syntax, form: Form, python: bool = True) -> Tool:
    return Tool(
        names,
        syntax,
        aliases="__pip-runner__.py" if names == "pip" else "",
        python=python,
        stop_signal="SIGINT",
        prompts_on_stdin=names == "pip",
        fetches=always,
        runs_script=only_downloads,
        sources=lambda context: _SETTINGS.sources(context, PYPI, form),
        retry=repeatable,
        lock_files="uv.lock pylock.toml pyproject.toml",
    )


_PIP_VALUED = """-r -c -e -t -d -w -C --requirement --constraint --editable --target --dest --prefix
    --root --src --wheel-dir --config-settings --python --python-version --platform --abi --group
    --implementation --upgrade-strategy --no-binary --only-binary --progress-bar --report --log
    --proxy --retries --timeout --default-timeout --trusted-host --cert --client-cert --cache-dir
    --exists-action --use-feature --use-deprecated --keyring-provider --root-user-action
    --resume-retries --global-option"""
_UV = Syntax(
    downloads="""sync, add, lock, pip install, pip sync, pip compile, tool install, tool upgrade,
        python install, python upgrade, self update""",
    runs="tool run *, run --with|--with-requirements",
    builds="venv, build, remove, export, tree, pip list --outdated",
    launches="run",
    writes="publish",
    local="add --frozen, lock --check-exists",
    valued=f"""{_PIP_VALUED} -p -o -P --directory --project --config-file --color --from --with
        --with-requirements --with-editable --extra --package --output-file --upgrade-package
        --index-strategy --resolution --prerelease --exclude-newer --link-mode --optional --env-file
        --python-platform --python-preference --allow-insecure-host --no-group --only-group
        --override --torch-backend --tag --branch --rev""",
    idle="-h -V --offline",
    offline="UV_OFFLINE",
    source="--default-index -i --index-url UV_DEFAULT_INDEX UV_INDEX_URL",
    extra="--index --extra-index-url -f --find-links -e -r --editable --from",
    refine=packages,
)
_PIP = Syntax(
    downloads="install, download, wheel, lock",
    builds="index, list -o|--outdated|-u|--uptodate",
    writes="uninstall",
    valued=_PIP_VALUED,
    idle="-h -V",
    offline="PIP_NO_INDEX",
    source="-i --index-url --pypi-url PIP_INDEX_URL",
    extra="--extra-index-url -f --find-links -e -r --editable",
    refine=packages,
)
_UVX = _UV._replace(
    downloads="",
    builds="",
    writes="",
    runs="*",
    launches="",
    local="",
)
_POETRY = Syntax(
    downloads="install, add, update, lock, sync, self add, self update, python install",
    builds="build, remove, search, show -o|--outdated|-l|--latest",
    launches="run",
    writes="publish",
    local="lock --check",
    valued="""-C -P -G -E --directory --project --group --extras --with --without --only
            --source""",
    idle="-h -V",
)
_PDM = Syntax(
    downloads="install, add, update, lock, sync, self add, self update, python install",
    builds="build, remove, search, outdated",
    launches="run",
    writes="publish",
    local="lock --check",
    valued="-c -p -G -L --config --project --group --lockfile --without",
    idle="-h -V",
    source="PDM_PYPI_URL",
)
_PIPX = Syntax(
    downloads="install, install-all, inject, upgrade, upgrade-all, reinstall, reinstall-all",
    runs="run *",
    valued="--python --pip-args --suffix --preinstall",
    extra="--spec",
    source="-i --index-url PIP_INDEX_URL",
    refine=packages,
)
_PIPENV = Syntax(
    downloads="install, sync, lock, update, upgrade",
    launches="run",
    valued="--python --requirements --categories",
    extra="-e -r --editable",
    source="--pypi-mirror -i --index PIPENV_PYPI_MIRROR",
)

CHANNEL = Channel(
    "pip",
    tools=(
        _tool("pip pip3", _PIP, _pip)._replace(aliases="__pip-runner__.py", prompts_on_stdin=True),
        _tool("uv", _UV, variables("UV_DEFAULT_INDEX"), python=False),
        _tool("uvx", _UVX, variables("UV_DEFAULT_INDEX"), python=False),
        _tool("poetry", _POETRY, variables("POETRY_PYPI_MIRROR_URL")),
        _tool("pdm", _PDM, variables("PDM_PYPI_URL")),
        _tool("pipx", _PIPX, variables("PIP_INDEX_URL", "UV_DEFAULT_INDEX")),
        _tool("pipenv", _PIPENV, variables("PIPENV_PYPI_MIRROR")),
        Tool("twine", Syntax(writes="upload")),
    ),
    upstreams=(PYPI,),
)
