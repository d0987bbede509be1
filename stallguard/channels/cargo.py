"""Rust: crates and toolchains."""

import re
from typing import TYPE_CHECKING

from stallguard.channels import git
from stallguard.channels.common import repeatable
from stallguard.channels.search import TABLE, Search
from stallguard.channels.source import Mirror, Source, Switch, edited, variables
from stallguard.channels.spec import Channel, Syntax, Tool, Upstream, always
from stallguard.parsing.step import Step

if TYPE_CHECKING:
    from stallguard.channels.context import Context

CRATES = Upstream(
    "cargo",
    public=("https://index.crates.io",),
    mirrors=(
        "https://rsproxy.cn/index/",
        "https://mirrors.ustc.edu.cn/crates.io-index/",
        "https://mirrors.aliyun.com/crates.io-index/",
    ),
    known_mirrors=(
        "https://mirrors.tuna.tsinghua.edu.cn/crates.io-index",
        "https://mirrors.tuna.tsinghua.edu.cn/git/crates.io-index.git",
        "https://mirrors.bfsu.edu.cn/crates.io-index",
        "https://mirrors.sjtug.sjtu.edu.cn/crates.io-index",
        "https://rsproxy.cn/crates.io-index",
    ),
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
    sample="dist/channel-rust-stable.toml.sha256",
)

# Stable cargo has no command that prints its configuration.
_SETTINGS = Search(
    "CARGO_",
    (
        *(".cargo/config.toml", ".cargo/config", "$CARGO_HOME/config.toml", "$CARGO_HOME/config"),
        *("$CARGO_HOME/credentials.toml", "~/.cargo/config.toml", "~/.cargo/credentials.toml"),
    ),
    primary=rf"(?:config=)?source\.\S+\s*=.*://.*|\[source\.(?!\"|crates-io){TABLE}",
    extra=rf"\[registries\b{TABLE}|registries[._].*",
    secret=rf"\[registries\b{TABLE}\ntoken|registries_\w+_token",
)
_RUSTUP_SETTINGS = Search("RUSTUP_", primary="dist_server=.*")
_RUSTUP_FORM = variables("RUSTUP_DIST_SERVER", "RUSTUP_UPDATE_ROOT={}/rustup")


def _sources(context: "Context") -> list[Source]:
    arguments = context.step.arguments
    if arguments.has("--registry", "--index"):
        return []
    repositories = arguments.values("--git")
    for manifest in context.texts("Cargo.toml")[:1]:
        repositories += re.findall(r"""\bgit\s*=\s*["']([^"']+)""", manifest)
    dependencies = [_git_dependency(context, url) for url in dict.fromkeys(repositories)]
    registry = _SETTINGS.sources(context, CRATES, _switch)
    return [*dependencies, *registry] if arguments.has("--git") else [*registry, *dependencies]


def _git_dependency(context: "Context", url: str) -> Source:
    plain = git.dependency(context, url)

    def form(context: "Context", source: Source, mirror: Mirror) -> Switch | None:
        found = plain.form(context, source, mirror) if plain.form else None
        # cargo's built-in git does not read git's variables.
        return found and found._replace(env={**found.env, "CARGO_NET_GIT_FETCH_WITH_CLI": "true"})

    return plain._replace(form=form)


def _switch(context: "Context", source: Source, mirror: Mirror) -> Switch:
    index = f"sparse+{mirror.of(source.urls[0]).rstrip('/')}/"
    # TOML's single quotes get through Windows PowerShell, which drops double ones.
    settings = ["source.crates-io.replace-with='m'", f"source.m.registry='{index}'"]
    return Switch(edited(context.step, first=[w for each in settings for w in ("--config", each)]))


def _runs_build_script(step: Step, child: Step) -> bool:
    return child.tool.startswith("build-script-")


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
    tools=(
        Tool(
            "cargo",
            _CARGO,
            fetches=always,
            runs_script=_runs_build_script,
            sources=_sources,
            retry=repeatable,
            lock_files="Cargo.lock",
        ),
        Tool(
            "rustup",
            _RUSTUP,
            fetches=always,
            sources=lambda context: _RUSTUP_SETTINGS.sources(context, TOOLCHAINS, _RUSTUP_FORM),
            retry=repeatable,
        ),
    ),
    upstreams=(CRATES, TOOLCHAINS),
)
