"""Browsers and other binaries that npm packages download for themselves, outside the registry."""

import re
from typing import TYPE_CHECKING

from stallguard.channels.common import BINARIES, configured
from stallguard.channels.context import Context
from stallguard.channels.recognize import identify
from stallguard.channels.registry import tool_of
from stallguard.channels.source import Mirror, Source, Switch, edited
from stallguard.channels.spec import Channel, Syntax, Tool, Upstream, always, only_downloads
from stallguard.parsing.step import Role, Step

if TYPE_CHECKING:
    from pathlib import Path


def _upstream(key: str, public: str, folder: str, sample: str, variables: str) -> Upstream:
    older = ("npmmirror.com/mirrors", "registry.npmmirror.com/-/binary", "npm.taobao.org/mirrors")
    mirrors, known = (f"{BINARIES}/{folder}",), tuple(f"https://{each}/{folder}" for each in older)
    return Upstream(
        key, public.split(), mirrors, known, variables=(*variables.split(),), sample=sample
    )


_ELECTRON = _upstream(
    "electron",
    "https://github.com/electron/electron/releases/download",
    "electron",
    "v30.0.0/SHASUMS256.txt",
    "ELECTRON_MIRROR={}/",
)
_ELECTRON_BUILDER = _upstream(
    "electronbuilder",
    "https://github.com/electron-userland/electron-builder-binaries/releases/download",
    "electron-builder-binaries",
    "nsis-resources-3.4.1/nsis-resources-3.4.1.7z",
    "ELECTRON_BUILDER_BINARIES_MIRROR={}/",
)
_PLAYWRIGHT = _upstream(
    "playwright",
    "https://cdn.playwright.dev https://playwright.azureedge.net",
    "playwright",
    "builds/ffmpeg/1011/ffmpeg-linux.zip",
    "PLAYWRIGHT_DOWNLOAD_HOST",
)
_PUPPETEER = _upstream(
    "puppeteer",
    "https://storage.googleapis.com/chrome-for-testing-public",
    "chrome-for-testing",
    "131.0.6778.85/linux64/chromedriver-linux64.zip",
    "PUPPETEER_CHROME_DOWNLOAD_BASE_URL PUPPETEER_CHROME_HEADLESS_SHELL_DOWNLOAD_BASE_URL",
)
_CYPRESS = _upstream(
    "cypress",
    "https://cdn.cypress.io/desktop https://download.cypress.io/desktop",
    "cypress",
    "13.0.0/linux-x64/cypress.zip",
    "CYPRESS_DOWNLOAD_PATH_TEMPLATE={}/${version}/${platform}-${arch}/cypress.zip",
)
_PRISMA = _upstream("prisma", "https://binaries.prisma.sh", "prisma", "", "PRISMA_ENGINES_MIRROR")
_SASS = _upstream(
    "sass",
    "https://github.com/sass/node-sass/releases/download",
    "node-sass",
    "v9.0.0/linux-x64-115_binding.node",
    "SASS_BINARY_SITE",
)
_CHROMEDRIVER = _PUPPETEER._replace(variables=("CHROMEDRIVER_CDNBINARIESURL",))

# Each with its name for people, and a pattern for the npm packages that download it.
_INSTALLERS = (
    (_ELECTRON, "Electron", r"(install-)?electron"),
    (_ELECTRON_BUILDER, "electron-builder", r"electron-builder|app-builder.*"),
    (_PLAYWRIGHT, "Playwright", r"@?(playwright|patchright).*"),
    (_PUPPETEER, "Puppeteer", r"@?puppeteer.*|browsers"),
    (_CYPRESS, "Cypress", r"cypress"),
    (_PRISMA, "Prisma", r"@?prisma.*"),
    (_SASS, "node-sass", r"node-sass"),
    (_CHROMEDRIVER, "ChromeDriver", r"chromedriver"),
)


def script_sources(context: Context) -> list[Source]:
    """The installer is known by its script's path, or else by the package that is being built."""
    step = context.step
    script = "".join(step.argv[step.program + 1 : step.program + 2])
    path = (context.cwd / script).as_posix() + "/"
    installed = re.findall(r"/(?:node_modules(?:/\.bin)?|site-packages)/([^/]+)(?=/)", path)
    packages = [step.tool, *installed[-1:]]
    if "prebuild-install" in packages:
        return _prebuilt(context)
    for upstream, name, pattern in _INSTALLERS:
        if any(re.fullmatch(pattern, package) for package in packages):
            return [configured(context, upstream, name)]
    return []


def failed_script(context: Context) -> list[Source] | None:
    """If npm's log shows that a package's script has just failed: the sources of that script."""
    own = own_log(context) if context.step.tool == "npm" else ""
    if not (failed := re.search(r"(?m)^\d+ error path (.*)\n\d+ error command failed", own)):
        return None
    script = Step(Role.OTHER, "node", argv=("node",))
    inner = context._replace(step=script, cwd=context.cwd / failed[1], nested=True, outer=context)
    return [source._replace(context=inner) for source in script_sources(inner)]


def npm_logs(context: Context) -> list[str]:
    """What npm has logged since the step started. Other commands write their logs there too."""
    logs = (log for cache in _npm_caches(context) for log in cache.glob("_logs/*.log"))
    return [context.read(log) for log in logs if context.is_new(log)]


def own_log(context: Context) -> str:
    """The log of the step's npm, once that has failed."""
    return "".join(text for text in npm_logs(context) if f" verbose cwd {context.cwd}\n" in text)


def _npm_caches(context: Context) -> "list[Path]":
    names = ("$npm_config_cache", "$NPM_CONFIG_CACHE", "~/.npm", "$LOCALAPPDATA/npm-cache")
    return [path for name in names for path in context.paths(name)]


def _tool_sources(context: Context) -> list[Source]:
    """A runner such as npx first fetches the tool itself, unless that is installed already."""
    step = context.step
    runner = identify(step.argv[: step.program + 1], step.env)._replace(argv=step.argv)
    find = tool_of(runner).sources if context.started and runner.channel == "npm" else None
    program = f"node_modules/.bin/{step.argv[step.program].partition('@')[0]}"
    cached = (path for cache in _npm_caches(context) for path in cache.glob(f"_npx/*/{program}"))
    places = [*context.paths(program), *cached]
    own = script_sources(context)
    if own[0].key == _PUPPETEER.key:  # Its command line does not read the variables.
        own = [own[0]._replace(urls=(step.url or _PUPPETEER.public[0],), form=_base_url)]
    if not find or any(path.exists() for path in places) or context.which(step.tool):
        return own
    return [*find(context._replace(step=runner)), *own]


def _base_url(context: Context, source: Source, mirror: Mirror) -> Switch:
    option = f"--base-url={mirror.of(source.urls[0])}"
    return Switch(edited(context.step, last=[option], without="--base-url"))


def _prebuilt(context: Context) -> list[Source]:
    """prebuild-install downloads from the GitHub releases of the package that runs it."""
    manifest = context.read("package.json")
    name = context.variable("npm_package_name")
    repository = re.search(r"github\.com[/:]([\w.-]+/[\w.-]+?)(?:\.git)?[\"#/]", manifest)
    version = context.variable("npm_package_version")
    if not name or not repository or '"host"' in manifest:
        return []
    variable = f"npm_config_{re.sub(r'[^a-zA-Z0-9]', '_', name).lstrip('_')}_binary_host"
    releases = f"https://github.com/{repository[1]}/releases/download/"
    upstream = Upstream("http", (releases,), variables=(variable,))
    return [configured(context, upstream, name)._replace(sample=f"v{version}/")]


_INSTALLER = Tool("", via_runner=True, sources=_tool_sources, retry=always)
_BROWSERS = Syntax(valued="--platform --path", source="--base-url")

CHANNEL = Channel(
    "binaries",
    variables=r"PLAYWRIGHT_|PUPPETEER_|CYPRESS_",
    tools=(
        _INSTALLER._replace(
            names="playwright",
            syntax=Syntax(downloads="install", idle="-h --dry-run --list"),
            aliases="playwright-core",
            runs_script=only_downloads,
        ),
        _INSTALLER._replace(
            names="puppeteer", syntax=_BROWSERS._replace(downloads="browsers install")
        ),
        # This is the program of @puppeteer/browsers.
        _INSTALLER._replace(names="browsers", syntax=_BROWSERS._replace(downloads="install *")),
        _INSTALLER._replace(
            names="cypress",
            syntax=Syntax(downloads="install"),
            is_test=lambda step: step.arguments.operands[:1] == ("run",),
        ),
    ),
    upstreams=(_ELECTRON, _ELECTRON_BUILDER, _PLAYWRIGHT, _PUPPETEER, _CYPRESS, _PRISMA, _SASS),
    script_sources=script_sources,
)
