"""Where npm, pnpm, Yarn and Bun download from, and how each is pointed at a mirror."""

import os
import re
from collections.abc import Iterator

from stallguard.channels.common import configured
from stallguard.channels.context import Context
from stallguard.channels.learned import Learned
from stallguard.channels.search import BLOCK, TABLE, Lookup, matches, proxy_in, user_files
from stallguard.channels.source import (
    Edit,
    Mirror,
    Proxy,
    Source,
    Switch,
    edited,
)
from stallguard.channels.spec import Upstream
from stallguard.ecosystems import binaries, git_source, http, node
from stallguard.parsing.hosts import host_of, is_web, path_under
from stallguard.parsing.step import Role


def _default_registry(context: Context) -> list[str]:
    """npm lists its defaults first, as comments where a setting overrides them."""
    listing = context.answer(["npm", "config", "list", "--long"], _STAY_LOCAL) or ""
    return re.findall(r'(?m)^(?:; )?registry = "(.+?)/?"', listing)[:1]


_PUBLIC = Learned(_default_registry, "https://registry.yarnpkg.com")
REGISTRY = Upstream(
    "npm",
    public=_PUBLIC,
    pattern="(?i)npm|yarn|nlark",
    mirrors=(
        "https://registry.npmmirror.com",
        "https://mirrors.cloud.tencent.com/npm/",
        "https://mirrors.huaweicloud.com/repository/npm/",
    ),
    known_mirrors=(
        "https://registry.npm.taobao.org",  # Closed, but still named in old lock files.
        "https://registry.nlark.com",
        "https://r.cnpmjs.org",
        "https://npmreg.proxy.ustclug.org",
        "https://repo.huaweicloud.com/repository/npm",
        "https://mirrors.tencent.com/npm",
    ),
    sample="is-number",
)

_FOLDER_OPTIONS = ("--prefix", "--cwd", "--dir", "-C")
_CONFIG_OPTIONS = ("--userconfig", "--globalconfig", "--use-yarnrc")
# Asking must not make it look for updates, or fetch the version that the project names.
_STAY_LOCAL = {
    "COREPACK_ENABLE_NETWORK": "0",
    "npm_config_update_notifier": "false",
    "npm_config_manage_package_manager_versions": "false",
}
_SCOPE = r"""(?m)^[ \t"'-]*(@[\w.-]+):registry["']?[ =:]+["']?(http[^\s"']+)"""
_SCOPE_ENTRY = r"""(?ms)^ *["']?@?([\w.-]+)["']? *(?::$|=).*?(https?://[^\s"']+)"""
_LOGIN = r"""(?m)^[ \t"']*(//\S+?):(?:_\w+|certfile)\b"""
_PACKAGE = r'(?:@[^/"]+/)?[^/"]+'
_PIN = r"""(?<![\w@/.-])(\w[\w.-]*)(?:@|": *")[~^]?(\d+(?:\.\d+)*)"""
_ON_GITHUB = r"(?:github:|(?:git\+)?https://github\.com/)?(\w[\w.-]*/[\w.-]+)"
_NO_PROXY = Proxy(
    "", "npm config proxy", env={"npm_config_proxy": "false", "npm_config_https_proxy": "false"}
)
_TARBALL = rf'resolved"?:? "(https?://[^"]+?)/{_PACKAGE}/(?:-|download)/{_PACKAGE}"'


def _ask(context: Context) -> str | None:
    step = context.step
    options = [f"{n}={value}" for n, value, _ in step.arguments.options if n in _CONFIG_OPTIONS]
    if step.tool in ("npm", "npx", "pnpm", "pnpx"):
        manager = step.tool.replace("px", "pm")
        program = step.argv[step.program : step.start] if step.tool == manager else [manager]
        scope = ["--global"] if step.arguments.has("-g", "--global") and manager == "npm" else []
        listing = context.answer([*program, "config", "list", *options, *scope], _STAY_LOCAL)
        return listing and listing.partition('; "publishConfig"')[0]  # That is only for uploads.
    if "yarn" not in step.tool or _is_modern_yarn(context):
        return None
    # Yarn 1 lists its own settings and then npm's, which are the stronger.
    listing = context.ask("config", "list", "--json", "--offline", *options, env=_STAY_LOCAL)
    return listing and re.sub(r'[{,](?=")', "\n", "\n".join(reversed(listing.splitlines())))


_SETTINGS = Lookup(
    "p?npm_config_|YARN_|BUN_CONFIG_",
    (
        *(".yarnrc.yml", "bunfig.toml", ".npmrc", ".yarnrc", "$NPM_CONFIG_USERCONFIG"),
        *("~/.yarnrc.yml", "~/.bunfig.toml", "$XDG_CONFIG_HOME/.bunfig.toml", "~/.npmrc"),
        *("~/.yarnrc", *user_files("pnpm/rc")),
    ),
    # In .yarnrc.yml, an indented one belongs to a scope.
    primary=r"(?:registry|(?<![ \t])npm_?registry_?server)\b.*",
    secret=r"(?:_auth|_authToken|_password|token|npm_?auth_?(?:token|ident)|cert|key)\b"
    r"|registry\b.*\b(?:token|password)\s*=",
    ask=_ask,
)


def sources(context: Context) -> list[Source]:
    step = context.step
    _PUBLIC.learn(context)
    if step.verb.startswith("env"):
        return [source._replace(form=_node_switch) for source in node.release(context)]
    if step.tool == "bun" and step.verb == "upgrade":
        return [Source(None, ("https://github.com",))]
    if step.verb in ("set version", "policies set-version", "plugin import"):
        return []
    if (failed := binaries.failed_script(context)) is not None:
        return failed
    project = context.within(*_FOLDER_OPTIONS)
    named = step.arguments.values("-c", "--config") if step.tool.startswith("bun") else []
    found = _SETTINGS._replace(files=(*named, *_SETTINGS.files)).run(project)
    wanted = [*step.arguments.values("-p", "--package"), *step.arguments.operands]
    scopes = _scopes(found.text)
    logins = {host_of(place.lstrip("/")) for place in re.findall(_LOGIN, found.text)}
    if host_of(REGISTRY.public[0]) in logins:  # Yarn's default is another name for it.
        logins.update(map(host_of, REGISTRY.public))
    manifest = _manifest(project)
    pins = re.findall(_PIN, " ".join(wanted) or manifest)
    registry = found.source(REGISTRY, _switch)._replace(
        sample=_first_package(project, wanted),
        pins=tuple(pins),
        proxy=proxy_in(found.text, _NO_PROXY),
        known=found.known and not _hides_registry(context),
    )
    scoped = {scope: registry._replace(urls=(url,), form=None) for scope, url in scopes.items()}
    listed = [
        *_direct(context, wanted),
        *(scoped[scope] for scope in scopes if any(w.startswith(f"{scope}/") for w in wanted)),
        *_locked(project, registry, scopes),
        registry,
        *(source for scope, source in scoped.items() if scope != "@jsr"),
        *_direct(context, re.findall(r'": *"([^"]+/[^"]+)', manifest)),
    ]
    return [
        source._replace(credentials=True) if logins & {*map(host_of, source.urls)} else source
        for source in listed
    ]


def _hides_registry(context: Context) -> bool:
    """npm overwrites its arguments with a title that has no options. Its log still has them."""
    if context.step.arguments.has("--registry", *_CONFIG_OPTIONS):
        return False
    option = r'verbose argv (?!"config").*"--(reg|userconfig|globalconfig)'
    return any(re.search(option, log) for log in binaries.npm_logs(context))


def _scopes(text: str) -> dict[str, str]:
    """The registry of each scope that has its own: in .npmrc, .yarnrc.yml or bunfig.toml."""
    pairs = re.findall(_SCOPE, text)
    for block in matches(rf"npmScopes:{BLOCK}|\[install\.scopes\]{TABLE}", text):
        entries = re.findall(_SCOPE_ENTRY, block.partition("\n")[2])
        pairs += [(f"@{name}", url) for name, url in entries]
    return dict(reversed(pairs))


def _manifest(project: Context) -> str:
    """The parts of package.json that list dependencies."""
    return "".join(re.findall(r'(?i)dependencies"\s*:\s*\{([^}]*)', project.text("package.json")))


def _first_package(project: Context, wanted: list[str]) -> str | None:
    """For probes. Scoped packages are passed over, as they may be private."""
    listed = re.findall(r'"([^"]+)"\s*:\s*"[\^~\d*]', _manifest(project))
    for each in wanted or listed:
        name = re.fullmatch(r"(\w[\w.-]*)(?:@[^:/]*)?", each)
        if name and project.step.verb not in ("create", "init"):
            return name[1]
    return None


def _direct(context: Context, specs: list[str]) -> Iterator[Source]:
    for spec in specs:
        if repository := re.fullmatch(rf"{_ON_GITHUB}(?:#.*)?", spec):
            if not (context.cwd / spec).exists():
                yield _on_github(
                    context, spec.partition("#")[0], repository[1].removesuffix(".git")
                )
        elif spec.startswith("git+") or spec.partition("#")[0].endswith(".git"):
            yield git_source.dependency(context, spec)
        elif is_web(spec):
            yield http.file_source(spec)


def _on_github(context: Context, spec: str, name: str) -> Source:
    """git finds its commit. The archive then comes from a host that no setting can replace.

    So the dependency is given the mirror's address while the command runs, and is cloned.
    """
    step, project = context.step, context.within(*_FOLDER_OPTIONS)
    plain = git_source.dependency(context, url := f"https://github.com/{name}.git")
    lock = {"npm": "package-lock.json", "pnpm": "pnpm-lock.yaml"}.get(step.tool)

    def form(context: Context, source: Source, mirror: Mirror) -> Switch | None:
        found = plain.form(context, source, mirror) if plain.form else None
        # With another address, pnpm would not keep to the commit that it has locked.
        is_locked = step.tool == "pnpm" and name in project.text(lock or "")
        if not found or not lock or is_locked or step.runs or step.arguments.has("-g", "--global"):
            return found
        moved, resolved = f"git+{mirror.of(url)}", '"resolved": "'
        swaps = {f"{resolved}git+ssh://git@github.com/{name}.git": resolved + moved}
        swaps |= {f'"{spec}{end}': f'"{moved}{end}' for end in '"#'}
        files = [project.cwd / "package.json", project.cwd / lock]
        edit = Edit(files, swaps, also_undone={moved: spec, mirror.of(url): url})
        argv = (re.sub(rf"^{re.escape(spec)}(?=#|$)", moved, word) for word in step.argv)
        return found._replace(argv=tuple(argv), edit=edit)

    archive = f"{http.GITHUB_FILES.file_hosts[0]}/{name}/tar.gz/HEAD", None
    return plain._replace(form=form, payload=lambda url, refs: archive)


def _locked(project: Context, registry: Source, scopes: dict[str, str]) -> Iterator[Source]:
    """Registries that the lock file names, and that no setting redirects."""
    step = project.step
    name = {"npm": "package-lock.json", "yarn": "yarn.lock", "yarnpkg": "yarn.lock"}.get(step.tool)
    lock = project.nearest(name or "")
    if not lock or step.runs or step.role is not Role.DOWNLOAD or step.arguments.has("-g"):
        return
    if step.arguments.operands and (lock.parent / "node_modules").is_dir():
        return  # It needs only the new packages, which are not in the lock file.
    roots = dict.fromkeys(re.findall(_TARBALL, project.read(lock, limit=-1)))
    # npm swaps the default registry's address for the configured one.
    followed = [*scopes.values(), *(REGISTRY.public[:1] if step.tool == "npm" else ())]
    own = [root for root in roots if all(path_under(url, root) is None for url in followed)]

    def form(context: Context, source: Source, mirror: Mirror) -> Switch | None:
        # The configured registry moves too, but only if the mirror stands in for it.
        moves_registry = mirror.of(registry.urls[0]) != registry.urls[0]
        found = _switch(context, source, mirror) if moves_registry else Switch(step.argv)
        return found._replace(edit=Edit([lock], {each: mirror.of(each) for each in own}))

    for root in own:
        yield registry._replace(urls=(root,), form=form, name=name or "")


def _is_modern_yarn(context: Context) -> bool:
    return bool(context.texts(".yarnrc.yml")) or "__metadata:" in context.read("yarn.lock")


def _switch(context: Context, source: Source, mirror: Mirror) -> Switch:
    """A login in .npmrc is tied to its host, so none is sent to the mirror."""
    step, found = context.step, _own_switch(context, source, mirror)
    program = os.path.realpath(context.which(step.argv[step.program]) or step.tool)
    if "corepack" not in (*step.argv[: step.start], *program.split(os.sep)):
        return found
    # Corepack may first have to download the package manager itself.
    address = mirror.of(source.urls[0]).rstrip("/")
    return found._replace(env={**found.env, "COREPACK_NPM_REGISTRY": address})


def corepack_sources(context: Context) -> list[Source]:
    source = configured(context, REGISTRY._replace(variables=("COREPACK_NPM_REGISTRY",)))
    login = context.variable("COREPACK_NPM_TOKEN", "COREPACK_NPM_PASSWORD")
    return [source._replace(credentials=bool(login))]


def _own_switch(context: Context, source: Source, mirror: Mirror) -> Switch:
    step, address = context.step, mirror.of(source.urls[0])
    launches = step.runs or step.tool in ("npx", "bunx") or step.verb in ("exec", "x")
    writes_lock = not launches and step.verb != "ci" and not step.arguments.has("-g", "--global")
    may_record = writes_lock and step.tool != "pnpm"  # It leaves addresses out of its lock file.
    if step.tool in ("npm", "npx") and not context.nested:
        # An audit would send the name of every package, private ones included.
        options = [f"--registry={address}", *([] if launches else ["--no-audit"])]
        first, last = (options, []) if launches else ([], options)
        return Switch(edited(step, first, last, without="--registry"), may_record=may_record)
    if step.tool in ("pnpm", "bun") and not launches and not context.nested:
        argv = edited(step, last=[f"--registry={address}"], without="--registry")
        return Switch(argv, may_record=may_record)
    if "yarn" in step.tool and _is_modern_yarn(context):
        env = {"YARN_NPM_REGISTRY_SERVER": address, "YARN_NPM_AUTH_TOKEN": ""}
        return Switch(step.argv, env)
    env = {"npm_config_registry": address}
    if step.tool == "npm":
        env["npm_config_audit"] = "false"
    elif step.tool.startswith("pnp"):
        env["pnpm_config_registry"] = address
    elif step.tool.startswith("bun"):
        env["BUN_CONFIG_REGISTRY"] = address
    return Switch(edited(step, without="--registry"), env, may_record=may_record)


def _node_switch(context: Context, source: Source, mirror: Mirror) -> Switch:
    option = f"--config.node-mirror:release={mirror.of(source.urls[0]).rstrip('/')}/"
    return Switch(edited(context.step, last=[option]))
