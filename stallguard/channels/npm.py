"""JavaScript packages: npm, pnpm, Yarn and Bun."""

import re
from typing import TYPE_CHECKING

from stallguard.channels.common import packages, repeatable
from stallguard.channels.search import Search
from stallguard.channels.source import Mirror, Source, Switch, edited
from stallguard.channels.spec import (
    Channel,
    Syntax,
    Tool,
    Upstream,
    Verdict,
    only_downloads,
)
from stallguard.parsing.arguments import Arguments
from stallguard.parsing.hosts import scheme_of
from stallguard.parsing.step import Role, Step

if TYPE_CHECKING:
    from stallguard.channels.context import Context

REGISTRY = Upstream(
    "npm",
    public=("https://registry.npmjs.org", "https://registry.yarnpkg.com"),
    mirrors=(
        "https://registry.npmmirror.com",
        "https://mirrors.cloud.tencent.com/npm/",
        "https://mirrors.huaweicloud.com/repository/npm/",
    ),
    sample="is-number",
)
_SETTINGS = Search(
    "p?npm_config_|YARN_|BUN_CONFIG_",
    (".npmrc", ".yarnrc", ".yarnrc.yml", "bunfig.toml", "~/.npmrc", "~/.yarnrc"),
    primary=r"(?:registry|npm_?registry_?server)\b.*",
    secret=r".*(?:_auth|_authToken|_password|token|npm_?auth_?(?:token|ident))\b",
)


def _node_package(verdict: Verdict, arguments: Arguments) -> Verdict:
    """`npx tsc` runs what the project has installed. A version or a starter has to be fetched."""
    name = arguments.operands[0] if arguments.operands else ""
    is_remote = "@" in name[1:] or re.match(r"(@[\w-]+/)?create\b|github:", name) or scheme_of(name)
    if verdict.role is Role.BUILD and verdict.verb in ("", "exec", "x") and is_remote:
        return verdict._replace(role=Role.DOWNLOAD, runs=True)
    return packages(verdict, arguments)


def _runs_tests(step: Step) -> bool:
    words = " ".join([step.verb, *step.arguments.operands]).strip()
    return re.match(r"((run|run-script) )?(t|tst|test\S*)( |$)", words) is not None


def _switch(context: "Context", source: Source, mirror: Mirror) -> Switch:
    option = f"--registry={mirror.of(source.urls[0])}"
    return Switch(edited(context.step, first=[option], without="--registry"))


def _tool(names: str, syntax: Syntax, aliases: str = "") -> Tool:
    return Tool(
        names,
        syntax,
        aliases,
        has_title=names == "npm",
        backs_off=lambda step: step.tool == "npm",
        fetches=lambda step: "bun" not in step.tool,
        runs_script=lambda step, child: only_downloads(step) or step.verb == "rebuild",
        is_test=_runs_tests,
        sources=lambda context: _SETTINGS.sources(context, REGISTRY, _switch),
        retry=repeatable,
        lock_files="package-lock.json npm-shrinkwrap.json pnpm-lock.yaml yarn.lock",
    )


_NPM_VALUED = """-C -w -p -c --prefix --workspace --loglevel --cache --userconfig --globalconfig
    --tag --omit --include --only --before --scope --otp --proxy --https-proxy --noproxy --package
    --call --install-strategy --fetch-timeout --fetch-retries --maxsockets --cpu --os --libc
    --location --cafile --script-shell --save-prefix --replace-registry-host"""
_NPM = Syntax(
    downloads="""install, i, in, ins, inst, insta, instal, isnt, isnta, isntal, isntall, add, ci,
        clean-install, ic, install-clean, isntall-clean, update, up, upgrade, udpate, cache add""",
    runs="""create *, init *, innit *, install-test, it, install-ci-test, cit, sit,
        exec -y|--yes|-p|--package, x -y|--yes|-p|--package""",
    builds="""view, v, info, show, search, outdated, audit, ping, doctor, dedupe, ddp, link, ln,
        pack, rebuild, uninstall, remove, rm, prune""",
    launches="exec, x",
    writes="publish, unpublish, deprecate, dist-tag, owner, access",
    valued=_NPM_VALUED,
    idle="-h -v --offline --no --no-install",
    offline="npm_config_offline",
    source="--registry npm_config_registry",
    refine=_node_package,
)
_PNPM = _NPM._replace(
    downloads="""install, i, add, update, up, upgrade, fetch, store add, env use, env add,
        self-update""",
    runs="dlx, create, install-test, it",
    builds="outdated, audit, dedupe, import, deploy, remove, rm, view, info",
    launches="",
    valued="""-C -F --dir --filter --filter-prod --store-dir --virtual-store-dir --lockfile-dir
        --reporter --loglevel --package --network-concurrency --workspace-concurrency --prefix""",
    source="--registry pnpm_config_registry npm_config_registry",
)
_BUN = _NPM._replace(
    downloads="install, i, add, a, update, ci, upgrade",
    runs="create, c, x -p|--package",
    builds="outdated, audit, remove, rm, info",
    launches="x",
    valued="-c -F -p --cwd --config --filter --backend --cache-dir --package --omit",
    source="--registry BUN_CONFIG_REGISTRY npm_config_registry",
)
_NPX = _NPM._replace(
    downloads="",
    builds="",
    writes="",
    runs="* -y|--yes|-p|--package, . -p|--package",
    launches="*",
)
_PNPX = _PNPM._replace(
    downloads="",
    builds="",
    writes="",
    runs="*",
)
_YARN = _NPM._replace(
    downloads="""., install, add, up, upgrade, global add, global upgrade, workspace * add,
            workspace * upgrade, workspace * up, workspace * install, workspaces focus,
            set version, policies set-version, plugin import""",
    runs="dlx, create",
    builds="info, outdated, audit, dedupe, remove, upgrade-interactive, npm info, npm audit",
    launches="",
    writes="publish, npm publish",
    valued="""-p --cwd --cache-folder --modules-folder --global-folder --network-timeout --mutex
            --network-concurrency --proxy --https-proxy --mode --package --use-yarnrc""",
    source="--registry YARN_NPM_REGISTRY_SERVER YARN_REGISTRY npm_config_registry",
)
_BUNX = _BUN._replace(
    downloads="",
    builds="",
    writes="",
    runs="* -p|--package",
    launches="*",
)

CHANNEL = Channel(
    "npm",
    tools=(
        _tool("npm", _NPM, "npm-cli"),
        _tool("npx", _NPX, "npx-cli"),
        _tool("pnpm", _PNPM),
        _tool("pnpx", _PNPX),
        _tool("yarn yarnpkg", _YARN),
        _tool("bun", _BUN),
        _tool("bunx", _BUNX),
    ),
    upstreams=(REGISTRY,),
)
