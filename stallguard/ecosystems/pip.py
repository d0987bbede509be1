"""Python packages: pip, pipx, Poetry, PDM and Pipenv here, and uv in its own module."""

import os
import re

from stallguard.channels.common import needed_by, no_netrc, packages
from stallguard.channels.context import Context
from stallguard.channels.search import BLOCK, TABLE, Found, Lookup, is_public, proxy_in, user_files
from stallguard.channels.source import (
    Form,
    Mirror,
    Proxy,
    Source,
    Switch,
    edited,
    replaced,
    variables,
)
from stallguard.channels.spec import Channel, Syntax, Tool, always, only_downloads
from stallguard.ecosystems import indexes, uv
from stallguard.ecosystems.indexes import PYPI, TORCH
from stallguard.parsing.hosts import host_of, is_loopback, scheme_of


def _ask_pip(context: Context) -> str | None:
    """`pip config list` prints every section. The command's own overrides the global one."""
    isolated = ["--isolated"] if context.step.arguments.has("--isolated") else []
    if (listing := context.ask(*isolated, "config", "list")) is None:
        return None
    entries = re.findall(r"(?m)^([^.=]+)\.([\w-]+)=.(.*).$", listing)
    sections = ("global", context.step.verb, ":env:")
    values = {name: value for wanted in sections for at, name, value in entries if at == wanted}
    return "\n".join(f"{name}={value}" for name, value in values.items()).replace("\\n", " ")


_PIP_SETTINGS = Lookup(
    "PIP_",
    (
        *("$PIP_CONFIG_FILE", "$VIRTUAL_ENV/pip.conf", *user_files("pip/pip.conf")),
        *("$APPDATA/pip/pip.ini", "~/.pip/pip.conf", "~/pip/pip.ini", "/etc/pip.conf"),
        *("/etc/xdg/pip/pip.conf", "$PROGRAMDATA/pip/pip.ini"),
    ),
    primary=r"(?:i|index.url|pypi.url)\b.*",
    extra=rf"(?:extra.index.url|find.links|f)\b{BLOCK}",
    secret=r"client.cert|keyring.provider\W+(?!disabled|auto)",
    ask=_ask_pip,
)
# pipx installs with uv if that is there, and otherwise with a pip of its own.
_PIPX_SETTINGS = _PIP_SETTINGS._replace(
    variables="PIP_|UV_",
    files=(*_PIP_SETTINGS.files, *uv.USER_FILES),
    primary=r"(?:i|index.url|default.index)\b.*",
    extra=rf"{_PIP_SETTINGS.extra}|{uv.SETTINGS.extra}|pip-args=.*",
    ask=None,
)
# The others keep their sources in the project's own files.
_PROJECT_SETTINGS = Lookup(
    "PDM_|PIPENV_|POETRY_|PIP_(?=EXTRA_INDEX)",  # Pipenv hands that one on to pip.
    ("pdm.toml", "pyproject.toml", "Pipfile", *user_files("pdm/config.toml")),
    primary=r"(?:pypi.url|pypi.mirror(?:.url)?)\b.*",
    extra=r"(?:i|index|extra.index.url|pypi_\w+_url)=.*"
    rf"|\[\[?(?:tool\.(?:pdm|poetry)\.)?(?:source|pypi)\b{TABLE}",
    secret=r"(?:\w+_)?password\s*=",
)


def _pip_sources(context: Context) -> list[Source]:
    found = _PIP_SETTINGS.run(context)
    primary = found.primary or PYPI.public[0]

    def form(context: Context, source: Source, mirror: Mirror) -> Switch:
        step, address = context.step, mirror.of(source.urls[0])
        env = no_netrc(context)
        # Options only add to the configured extra indexes, while this variable replaces them.
        configured = [url for url in found.extra if not any(url in word for word in step.argv)]
        if set(configured) & set(source.urls):
            env["PIP_EXTRA_INDEX_URL"] = " ".join(map(mirror.of, configured))
        if context.nested:
            env |= {"PIP_INDEX_URL": mirror.of(primary), "PIP_NO_INPUT": "1"}
            return Switch(replaced(step.argv, source, mirror), env)
        options = ["--no-input"]  # It then asks neither the user nor a keyring for a login.
        if scheme_of(address) == "http" and not is_loopback(host_of(address)):
            # Only a user's own mirror can be plain http, and pip skips it unless it is named here.
            options += ["--trusted-host", address.split("/")[2].rpartition("@")[2]]
        if primary not in source.urls:
            return Switch(replaced(edited(step, last=options), source, mirror), env)
        step = step._replace(argv=replaced(step.argv, source, mirror))
        options += ["-i", mirror.of(primary)]
        return Switch(edited(step, last=options, without="-i --index-url --pypi-url"), env)

    proxy = proxy_in(found.text, Proxy("", "pip config proxy", ("--proxy", "")))
    return [source._replace(proxy=proxy) for source in indexes.sources(context, found, form)]


def _pipx_sources(context: Context) -> list[Source]:
    form = variables("PIP_INDEX_URL", "UV_DEFAULT_INDEX", without="-i --index-url")
    found = _PIPX_SETTINGS.run(context)
    if len(found.extra) == 1 and not found.primary and is_public(PYPI, found.extra[0]):
        found = found._replace(primary=found.extra[0])
    return indexes.sources(context, found, _for_main_index(form, found))


def _project_sources(context: Context, form: Form | None) -> list[Source]:
    if context.step.verb == "python install":
        return [Source(None, ("https://github.com",))]
    context = context.within("-C", "-P", "-p", "--directory", "--project")
    found = _PROJECT_SETTINGS.run(context)
    if found.extra and not found.primary:
        found = found._replace(primary=found.extra[0])
    # These variables replace only PyPI itself, and not a source that the project names.
    is_replaceable = all(host_of(url) == host_of(PYPI.public[0]) for url in found.extra)
    form = _for_main_index(form, found) if form and is_replaceable else None
    return indexes.sources(context, found, form)


def _poetry_sources(context: Context) -> list[Source]:
    program = os.path.realpath(context.which("poetry") or os.devnull)
    prefix = (context.cwd / program).parent.parent
    folders = ("lib/python*/*-packages", "Lib/site-packages")
    has_plugin = any(any(prefix.glob(f"{each}/poetry_plugin_pypi_mirror")) for each in folders)
    sources = _project_sources(context, variables("POETRY_PYPI_MIRROR_URL") if has_plugin else None)
    return [
        s._replace(advice="tools.pip.poetrySource") if s.key == PYPI.key else s for s in sources
    ]


def _for_main_index(form: Form, settings: Found) -> Form:
    """A form that moves the main index must not be given another, such as PyTorch's."""

    def switch(context: Context, source: Source, mirror: Mirror) -> Switch | None:
        is_main = (settings.primary or PYPI.public[0]) in source.urls
        found = form(context, source, mirror) if is_main else None
        return found and found._replace(env={**no_netrc(context), **found.env})

    return switch


_PIP = Syntax(
    downloads="install, download, wheel, lock",
    builds="index, list -o|--outdated|-u|--uptodate",
    writes="uninstall",
    valued=uv.PIP_VALUED,
    idle="-h -V",
    offline="PIP_NO_INDEX",
    source="-i --index-url --pypi-url PIP_INDEX_URL",
    extra="--extra-index-url -f --find-links -e -r --editable",
    abbreviated="--index-url --extra-index-url --find-links --requirement --constraint",
    refine=packages,
)
_PIPX = Syntax(
    downloads="install, install-all, inject, upgrade, upgrade-all, reinstall, reinstall-all",
    runs="run *",
    valued="--python --pip-args --suffix --preinstall --backend",
    source="-i --index-url PIP_INDEX_URL",
    extra="--spec",
    refine=packages,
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
_PDM = _POETRY._replace(
    builds="build, remove, search, outdated",
    valued="-c -p -G -L --config --project --group --lockfile --without",
    source="PDM_PYPI_URL",
)
_PIPENV = Syntax(
    downloads="install, sync, lock, update, upgrade",
    launches="run",
    valued="--python --requirements --categories",
    source="--pypi-mirror -i --index PIPENV_PYPI_MIRROR",
    extra="-e -r --editable",
)
_PYPROJECT = needed_by("install, add, update, lock, sync", "pyproject.toml")
_PDM_FORM = variables("PDM_PYPI_URL", "PDM_CHECK_UPDATE=false")
_PIPENV_FORM = variables("PIPENV_PYPI_MIRROR", "PIP_INDEX_URL", without="--pypi-mirror")

# What they have in common as Python programs. Python cleans up after Ctrl-C, not after SIGTERM.
_INSTALLER = Tool(
    "",
    python=True,
    stop_signal="SIGINT",
    fetches=always,
    runs_script=only_downloads,
    retry=always,
)

CHANNEL = Channel(
    "pip",
    variables=r"PIP|UV_|POETRY_|PDM_",
    tools=(
        _INSTALLER._replace(
            names="pip pip3",
            syntax=_PIP,
            aliases="__pip-runner__.py",
            prompts_on_stdin=True,
            backs_off=always,
            runs_script=always,  # Its children are build backends.
            sources=_pip_sources,
            lock_files="pylock.toml",
        ),
        *uv.TOOLS,
        _INSTALLER._replace(names="pipx", syntax=_PIPX, sources=_pipx_sources),
        _INSTALLER._replace(
            names="poetry", syntax=_POETRY, sources=_poetry_sources, needs=_PYPROJECT
        ),
        _INSTALLER._replace(
            names="pdm",
            syntax=_PDM,
            needs=_PYPROJECT,
            sources=lambda context: _project_sources(context, _PDM_FORM),
            lock_files="pdm.lock",
        ),
        _INSTALLER._replace(
            names="pipenv",
            syntax=_PIPENV,
            sources=lambda context: _project_sources(context, _PIPENV_FORM),
            lock_files="Pipfile.lock",
        ),
        Tool("twine", Syntax(writes="upload")),
    ),
    upstreams=(PYPI, TORCH),
)
