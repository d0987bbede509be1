"""Rust: crates and toolchains."""

import functools
import re

from stallguard.channels.common import configured, needed_by, on_campuses
from stallguard.channels.context import Context
from stallguard.channels.source import Mirror, Payload, Proxy, Source, Switch, edited
from stallguard.channels.spec import Channel, Syntax, Tool, Upstream, always
from stallguard.ecosystems import git_source
from stallguard.parsing.hosts import is_web

CRATES = Upstream(
    "cargo",
    public=("https://index.crates.io",),
    mirrors=(
        "https://rsproxy.cn/index/",
        "https://mirrors.ustc.edu.cn/crates.io-index/",
        "https://mirrors.aliyun.com/crates.io-index/",
    ),
    known_mirrors=(
        *on_campuses("crates.io-index"),
        "https://mirrors.tuna.tsinghua.edu.cn/git/crates.io-index.git",
        "https://rsproxy.cn/crates.io-index",
    ),
    file_hosts=("https://static.crates.io",),
    sample="config.json",
)
TOOLCHAINS = Upstream(
    "rustup",
    public=("https://static.rust-lang.org",),
    mirrors=(
        "https://rsproxy.cn",
        "https://mirrors.ustc.edu.cn/rust-static",
        "https://mirrors.tuna.tsinghua.edu.cn/rustup",
    ),
    variables=("RUSTUP_DIST_SERVER", "RUSTUP_UPDATE_ROOT={}/rustup"),
    sample="dist/channel-rust-stable.toml.sha256",
)

# Stable cargo has no command that prints its configuration. The strongest file comes first.
_FILES = (
    *(".cargo/config.toml", ".cargo/config", "$CARGO_HOME/config.toml", "$CARGO_HOME/config"),
    *("$CARGO_HOME/credentials.toml", "~/.cargo/config.toml", "~/.cargo/credentials.toml"),
)
# cargo's built-in git does not read git's variables.
_WITH_GIT = {"CARGO_NET_GIT_FETCH_WITH_CLI": "true"}


def _settings(context: Context) -> dict[str, str]:
    """Each text value by its dotted key, such as `source.crates-io.replace-with`."""
    given = context.step.arguments.values("--config")
    texts = [each if "=" in each else context.read(each) for each in reversed(given)]
    settings = {
        name.removeprefix("CARGO_").lower().replace("_", "."): value
        for name, value in context.env.items()
        if name.startswith("CARGO_REGISTRIES_")
    }
    for text in (*texts, *context.texts(*_FILES)):
        table = ""
        for header, key, value in re.findall(r"(?m)^\s*(?:\[(.+)\]|([^#=\n]+?)\s*=\s*(.*))", text):
            if header:
                table = f"{header}."
            else:
                name = re.sub(r"[\"' ]", "", table + key)
                settings.setdefault(name, re.sub(r"^([\"'])(.*?)\1.*", r"\2", value))
    return settings


def _registry(context: Context) -> Source:
    """crates.io, or whatever replaces it. Other registries keep their own names and tokens."""
    settings = _settings(context)
    name = settings.get("source.crates-io.replace-with")
    index = settings.get(f"source.{name}.registry") or settings.get(f"registries.{name}.index")
    url = (index or "").removeprefix("sparse+") if name else CRATES.public[0]
    logins = (f"registries.{name}.{key}" for key in ("token", "credential-provider"))
    proxy = context.variable("CARGO_HTTP_PROXY") or settings.get("http.proxy")
    return Source(
        CRATES.key,
        (url,),
        _switch,
        payload=functools.partial(_crate, context),
        credentials=any(key in settings for key in logins),
        known=is_web(url) and "source" not in settings and "source.crates-io" not in settings,
        proxy=Proxy(proxy, "cargo http.proxy", env={"no_proxy": "*"}) if proxy else None,
    )


def _crate(context: Context, url: str, settings: bytes) -> Payload | None:
    """A crate of the project's, or else a common one. config.json says where crates are."""
    entry = r'name = "(.+)"\nversion = "(.+)"\nsource = "registry\+.*crates\.io'
    name, version = [*re.findall(entry, context.text("Cargo.lock")), ("libc", "0.2.150")][0]
    if not (found := re.search(r'"dl"\s*:\s*"([^"]+)', settings.decode(errors="replace"))):
        return None
    template = found[1] if "{" in found[1] else found[1] + "/{crate}/{version}/download"
    return template.replace("{crate}", name).replace("{version}", version), None


def _sources(context: Context) -> list[Source]:
    arguments = context.step.arguments
    if arguments.has("--registry", "--index"):
        return []
    in_manifest = re.findall(r"""\bgit\s*=\s*["']([^"']+)""", context.text("Cargo.toml"))
    repositories = [*arguments.values("--git"), *in_manifest]
    dependencies = [
        git_source.dependency(context, url, _WITH_GIT) for url in dict.fromkeys(repositories)
    ]
    registry = _registry(context)
    return [*dependencies, registry] if arguments.has("--git") else [registry, *dependencies]


def _switch(context: Context, source: Source, mirror: Mirror) -> Switch:
    index = f"sparse+{mirror.of(source.urls[0]).rstrip('/')}/"
    # TOML's single quotes get through Windows PowerShell, which drops double ones.
    settings = ["source.crates-io.replace-with='m'", f"source.m.registry='{index}'"]
    return Switch(edited(context.step, first=[w for each in settings for w in ("--config", each)]))


def _was_fetching(context: Context) -> bool:
    step = context.step
    manifest = [f"--manifest-path={path}" for path in step.arguments.values("--manifest-path")]
    return context.fails("tree", "--offline", "--quiet", *manifest)


_CARGO = Syntax(
    downloads="fetch, install, add, update, vendor, generate-lockfile, binstall",
    builds="""build, b, check, c, test, t, run, r, bench, doc, d, clippy, fix, rustc, tree,
            metadata, package, search, info, nextest, install --path""",
    writes="publish, yank, owner",
    local="install --list, add --path",
    valued="""-C -Z -p -F -j --config --color --manifest-path --package --features --jobs --path
            --version --vers --branch --tag --rev --root --target --target-dir --profile --bin
            --example --registry --rename --precise""",
    idle="-h -V --offline --frozen",
    offline="CARGO_NET_OFFLINE",
    source="--git --index",
    selector="+",
)
_RUSTUP = Syntax(
    downloads="""install, update, upgrade, up, toolchain install, toolchain add, target add,
            toolchain update, target install, component add, self update""",
    builds="default *, check, override set",
    launches="run *",
    valued="-c -t --component --target --toolchain --profile",
    idle="-h -V",
    source="RUSTUP_DIST_SERVER",
)

CHANNEL = Channel(
    "cargo",
    variables=r"CARGO_|RUST",
    tools=(
        Tool(
            "cargo",
            _CARGO,
            fetches=always,
            runs_script=lambda step, child: child.tool.startswith("build-script-"),
            sources=_sources,
            retry=always,
            needs=needed_by("fetch, add, update, build, check, test, run", "Cargo.toml"),
            was_fetching=_was_fetching,
            lock_files="Cargo.lock",
        ),
        Tool(
            "rustup",
            _RUSTUP,
            fetches=always,
            sources=lambda context: [configured(context, TOOLCHAINS)],
            retry=always,
        ),
    ),
    upstreams=(CRATES, TOOLCHAINS),
)
