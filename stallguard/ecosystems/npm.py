"""JavaScript packages: npm, pnpm, Yarn and Bun."""

import re

from stallguard.channels.common import packages, runner
from stallguard.channels.context import Context
from stallguard.channels.spec import Channel, Intent, Syntax, Tool, always, never, only_downloads
from stallguard.ecosystems.binaries import own_log
from stallguard.ecosystems.npm_registries import REGISTRY, corepack_sources, sources
from stallguard.parsing.arguments import Arguments
from stallguard.parsing.hosts import scheme_of
from stallguard.parsing.step import Role, Step

_FETCH_ERROR = r"error code E(CONN|TIMEDOUT|AI_AGAIN|NOTFOUND|PROTO|RR_TLS|TARGET|403|429|50\d)"
_EVENT = "npm_lifecycle_event"  # Set for a package's script, to that script's name.


def _node_package(intent: Intent, arguments: Arguments) -> Intent:
    """`npx tsc` runs what the project has installed. A version or a starter has to be fetched."""
    name = arguments.operands[0] if arguments.operands else ""
    is_remote = "@" in name[1:] or re.match(r"(@[\w-]+/)?create\b|github:", name) or scheme_of(name)
    if intent.role is Role.BUILD and intent.verb in ("", "exec", "x") and is_remote:
        return intent._replace(role=Role.DOWNLOAD, runs=True)
    return packages(intent, arguments)


def _has_no_early_script(context: Context) -> bool:
    """Yarn 1 runs the project's preinstall script first, so a retry would repeat it."""
    return '"preinstall"' not in context.within("--cwd").text("package.json")


def _needs(step: Step) -> str:
    if step.verb == "ci":
        return "package-lock.json npm-shrinkwrap.json" if step.tool == "npm" else "package.json"
    installs_project = step.verb in ("install", "i") and not step.arguments.operands
    return "package.json package.yaml pnpm-workspace.yaml" if installs_project else ""


def _runs_install_script(step: Step, child: Step) -> bool:
    if step.verb in ("", "exec", "x", "dlx", "create", "init"):  # Its other child is the program.
        return only_downloads(step) or child.env.get(_EVENT, "").endswith("install")
    return only_downloads(step) or step.verb == "rebuild"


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
    abbreviated="--registry --userconfig",
    refine=_node_package,
)
_PNPM = _NPM._replace(
    downloads="""install, i, add, update, up, upgrade, fetch, store add, env use, env add,
        self-update""",
    runs="dlx, create, install-test, it",
    builds="outdated, audit, dedupe, import, deploy, remove, rm, view, info, rebuild",
    launches="exec",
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
_NPX = runner(_NPM, "* -y|--yes|-p|--package, . -p|--package", launches="*")
_PNPX = runner(_PNPM, "*")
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
_BUNX = runner(_BUN, "* -p|--package", launches="*")
_COREPACK = Syntax(
    downloads="install, prepare, use, up, pack", launches="*", local="enable, disable, cache"
)

_MANAGER = Tool(
    "",
    fetches=always,
    backs_off=always,
    idle_seconds=20,
    buffers=True,
    runs_script=_runs_install_script,
    child_variables=_EVENT,
    is_test=lambda step: step.arguments.operands[:1] in (("t",), ("tst",)) and not step.verb,
    sources=sources,
    needs=_needs,
    was_fetching=lambda context: re.search(_FETCH_ERROR, own_log(context)) is not None,
    cleanup="tools.npm.cleanup",
    retry=always,
)
# It sleeps for up to a minute between attempts, and users often double that.
_NPM_CLIENT = _MANAGER._replace(idle_seconds=120, buffers=False, asks_to_proceed=True)

CHANNEL = Channel(
    "npm",
    variables=r"(?i:p?npm_config_)|NODE_|YARN_|BUN_|PUPPETEER_|PLAYWRIGHT_|ELECTRON_|CYPRESS_",
    tools=(
        _NPM_CLIENT._replace(
            names="npm",
            syntax=_NPM,
            aliases="npm-cli",
            has_title=True,
            lock_files="package-lock.json npm-shrinkwrap.json",
        ),
        _MANAGER._replace(names="pnpm", syntax=_PNPM, lock_files="pnpm-lock.yaml"),
        _MANAGER._replace(
            names="yarn yarnpkg", syntax=_YARN, retry=_has_no_early_script, lock_files="yarn.lock"
        ),
        # Bun can run a program inside its own process.
        _MANAGER._replace(
            names="bun",
            syntax=_BUN,
            fetches=never,
            backs_off=only_downloads,
            idle_seconds=120,
            lock_files="bun.lock",
        ),
        _NPM_CLIENT._replace(names="npx", syntax=_NPX, aliases="npx-cli"),
        _MANAGER._replace(names="pnpx", syntax=_PNPX),
        Tool("corepack", _COREPACK, sources=corepack_sources, retry=always),
        Tool("bunx", _BUNX, sources=sources),
    ),
    upstreams=(REGISTRY,),
)
