"""uv and uvx, which belong to the pip channel."""

import os
import re
from typing import TYPE_CHECKING

from stallguard.channels.common import needed_by, no_netrc, packages, runner
from stallguard.channels.context import Context
from stallguard.channels.search import BLOCK, TABLE, Found, Lookup, user_files
from stallguard.channels.source import (
    Edit,
    Form,
    Mirror,
    Source,
    Switch,
    edited,
    given_words,
    replaced,
)
from stallguard.channels.spec import Syntax, Tool, always, only_downloads
from stallguard.ecosystems import git_source, indexes, python
from stallguard.ecosystems.indexes import PYPI, TORCH
from stallguard.parsing.hosts import host_of
from stallguard.parsing.step import Step

if TYPE_CHECKING:
    from pathlib import Path

USER_FILES = (*user_files("uv/uv.toml"), "/etc/uv/uv.toml", "$PROGRAMDATA/uv/uv.toml")

_PROJECT_VERBS = ("sync", "run", "add", "remove", "lock", "export", "tree")
_PROJECT_FILES = ("uv.toml", "pyproject.toml", "uv.lock")
_UNSHOWN = r"UV_(INDEX_\w+_PASSWORD|(BUILD_)?CONSTRAINT|OVERRIDE)$"
_INDEX_OPTIONS = "-i --index-url --default-index"
_LOGIN_FOLDERS = ("$XDG_DATA_HOME", "~/.local/share", "$APPDATA")
_LOGIN_FILES = (
    "$UV_CREDENTIALS_DIR/credentials.toml",
    *(f"{folder}/uv/credentials/credentials.toml" for folder in _LOGIN_FOLDERS),
)
# The options of `uv sync` that choose packages. `uv export` takes them too.
_SELECTION = """--extra --all-extras --no-extra --no-dev --only-dev --group --no-group --only-group
    --all-groups --no-default-groups --package --all-packages"""


def _ask(context: Context) -> str | None:
    """With --show-settings, uv prints the settings that the command would use, and exits."""
    step = context.step
    settings = context.ask("--show-settings", *step.argv[step.start :], env={"UV_OFFLINE": "1"})
    if not settings or "GlobalSettings" not in settings:
        return None
    lines = re.findall(r"keyring_provider: Subprocess", settings)
    for index in re.split(r"\bIndex \{", settings)[1:]:
        fields = re.search(r'(?s)given: Some\(\s*"(.*?)".*?default: (\w+)', index)
        if not fields:  # Its format has changed.
            return None
        lines.append(f"{'default-index' if fields[2] == 'true' else 'index'}={fields[1]}")
    lines += [
        f"{name.removeprefix('UV_')}={value}"
        for name, value in context.env.items()
        if re.match(_UNSHOWN, name)
    ]
    return "\n".join(lines)


SETTINGS = Lookup(
    "UV_",
    ("$UV_CONFIG_FILE", "uv.toml", "pyproject.toml", *USER_FILES),
    primary=r"(?:i|index.url|default.index)\b.*[=:].*",
    extra=rf"(?:extra.index.url|find.links|f|index)\s*={BLOCK}|\[\[(?:tool\.uv\.)?index\b{TABLE}",
    secret=r"keyring.provider\W+subprocess|index_\w+_password",
    ask=_ask,
)


def _sources(context: Context) -> list[Source]:
    step = context.step
    if step.verb == "self update":
        return [Source(None, ("https://github.com",))]
    if step.verb.startswith("python") or _lacks_python(context):
        return [python.standalone_build(context)]
    found = SETTINGS.run(context)
    form: Form | None = _form(found)
    locked = []
    if lock := _lock_file(context):
        text = context.read(lock, limit=-1)
        locked = list(dict.fromkeys(re.findall(r'source = \{ git = "([^"?#]+)', text)))
        registries = list(dict.fromkeys(re.findall(r'source = \{ registry = "(http[^"]+)', text)))
        if registries and _is_frozen(context):  # It follows the lock, whatever the settings say.
            found = found._replace(primary=registries[0], extra=registries[1:])
            form = _export_form(lock) if len(registries) == 1 else None
    backend = [context.variable("UV_TORCH_BACKEND"), *step.arguments.values("--torch-backend")][-1]
    if backend:
        found = found._replace(extra=[*found.extra, f"{TORCH.public[0]}/{backend}"])
    logins = "".join(context.texts(*_LOGIN_FILES))
    sources = []
    for source in indexes.sources(context, found, form):
        if backend and source.key == TORCH.key:
            # With `auto`, only uv knows which build suits this machine.
            source = source._replace(
                form=None, advice="tools.uv.torchIndex", known=backend != "auto"
            )
        has_login = any(f"//{host_of(url)}" in logins for url in source.urls)
        sources.append(source._replace(credentials=source.credentials or has_login))
    return [*sources, *(git_source.dependency(context, url) for url in locked)]


def _lacks_python(context: Context) -> bool:
    """Whether it has to begin by downloading an interpreter."""
    step = context.step
    if step.verb.startswith("pip") or step.tool != "uv" or not context.ask("--version"):
        return False
    request = step.arguments.values("-p", "--python")[-1:]
    return context.within("--directory", "--project").ask("python", "find", *request) is None


def _lock_file(context: Context) -> "Path | None":
    if context.step.verb not in _PROJECT_VERBS or context.step.arguments.has("--no-project"):
        return None
    return context.within("--directory", "--project").nearest("uv.lock")


def _is_frozen(context: Context) -> bool:
    is_set = context.variable("UV_FROZEN", "UV_LOCKED").lower() in ("1", "true")
    return is_set or context.step.arguments.has("--frozen", "--locked")


def _form(found: Found) -> Form:
    default = found.primary or PYPI.public[0]

    def switch(context: Context, source: Source, mirror: Mirror) -> Switch | None:
        step, env = context.step, no_netrc(context)
        typed = " ".join([*step.argv, *(text for _, text in indexes.requirements_files(context))])
        step = step._replace(argv=replaced(step.argv, source, mirror))
        # No option replaces a further index that a settings file names.
        pinned = {url: mirror.of(url) for url in source.urls if url != default and url not in typed}
        files = [path for path in map(context.nearest, _PROJECT_FILES) if path]
        if not all(url in "".join(map(context.read, files)) for url in pinned):
            return None
        if default in source.urls:
            # `uv add` saves a default index in pyproject.toml, but not one given by its older name.
            env["UV_INDEX_URL" if step.verb == "add" else "UV_DEFAULT_INDEX"] = mirror.of(default)
            if context.variable("UV_DEFAULT_INDEX"):
                env.setdefault("UV_DEFAULT_INDEX", "")  # It would outrank the older name.
        argv = edited(step, without=_INDEX_OPTIONS) if default in source.urls else step.argv
        edit = Edit(files, pinned) if pinned else None
        return Switch(argv, env, edit=edit, may_record=step.verb in _PROJECT_VERBS)

    return switch


def _export_form(lock: "Path") -> Form:
    """Install the locked versions and hashes from the mirror. The command then has them all."""

    def switch(context: Context, source: Source, mirror: Mirror) -> Switch:
        step = context.step
        uv = step.argv[: step.start]
        if lock.parent != context.cwd:
            uv += ("--directory", os.path.relpath(lock.parent, context.cwd))
        venv = context.variable("UV_PROJECT_ENVIRONMENT") or ".venv"
        listing = f"{venv}/locked.txt"
        skips = (name for name, _, _ in step.arguments.options if name.startswith("--no-install-"))
        chosen = given_words(step, *_SELECTION.split(), *skips)
        export = [*uv, "export", "--frozen", "-q", "-o", listing]
        export += [word.replace("--no-install-", "--no-emit-") for word in chosen]
        index = ("--default-index", mirror.of(source.urls[0]))
        install = (*uv, "pip", "install", "-p", venv, "--no-deps", "-r", listing, *index)
        first = [(*export,), install]
        if not (lock.parent / venv / "pyvenv.cfg").exists():
            first.insert(0, (*uv, "venv", venv))
        return Switch(step.argv, no_netrc(context), first=tuple(first))

    return switch


def _runs_build_backend(step: Step, child: Step) -> bool:
    return (
        only_downloads(step) or re.search(r"[/\\]builds-v\d", "".join(child.argv[:1])) is not None
    )


def _was_fetching(context: Context) -> bool:
    step = context.step
    if step.verb == "run":
        return not step.runs and context.fails("sync", "--offline", "--inexact")
    if step.tool != "uvx" and step.verb != "tool run":
        return False
    package = [*step.arguments.values("--from"), *step.arguments.operands][0]
    return context.fails(*step.verb.split(), "--offline", "--from", package, "python", "-c", "")


PIP_VALUED = """-r -c -e -t -d -w -C --requirement --constraint --editable --target --dest --prefix
    --root --src --wheel-dir --config-settings --python --python-version --platform --abi --group
    --implementation --upgrade-strategy --no-binary --only-binary --progress-bar --report --log
    --proxy --retries --timeout --default-timeout --trusted-host --cert --client-cert --cache-dir
    --exists-action --use-feature --use-deprecated --keyring-provider --root-user-action
    --resume-retries --global-option"""
_UV = Syntax(
    downloads="""sync, add, lock, pip install, pip sync, pip compile, tool install, tool upgrade,
        python install, python upgrade, self update""",
    runs="tool run *, tool uvx *, run --with|--with-requirements",
    builds="venv, build, remove, export, tree, pip list --outdated",
    launches="run",
    writes="publish",
    local="add --frozen, lock --check-exists",
    valued=f"""{PIP_VALUED} -p -o -P --directory --project --config-file --color --from --with
        --with-requirements --with-editable --extra --package --output-file --upgrade-package
        --index-strategy --resolution --prerelease --exclude-newer --link-mode --optional --env-file
        --python-platform --python-preference --allow-insecure-host --no-group --only-group
        --override --overrides --constraints --mirror --torch-backend --tag --branch --rev""",
    idle="-h -V --offline",
    offline="UV_OFFLINE",
    source="--default-index -i --index-url UV_DEFAULT_INDEX UV_INDEX_URL",
    extra="--index --extra-index-url -f --find-links -e -r --editable --from",
    refine=packages,
)
_UVX = Tool(
    "uvx",
    runner(_UV, "*"),
    fetches=always,
    runs_script=_runs_build_backend,
    sources=_sources,
    retry=always,
    was_fetching=_was_fetching,
)
TOOLS = (
    _UVX,
    _UVX._replace(
        names="uv",
        syntax=_UV,
        idle_seconds=20,
        buffers=True,
        needs=needed_by("sync, add, lock", "pyproject.toml"),
        lock_files="uv.lock pylock.toml pyproject.toml",
    ),
)
