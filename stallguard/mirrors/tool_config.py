"""What a tool's options, variables and files say about its sources.

They are searched as text, for every URL or secret that could apply. Seeing one too many costs a
mirror that is not offered; seeing one too few would leak it.
"""

import os
import re
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path
from string import Template
from typing import NamedTuple

from stallguard.channels import Step

MAX_FILE = 1 << 20
MAX_INCLUDED = 100


class Settings(NamedTuple):
    """The patterns each match from the start of a line, in any case."""

    variables: str = ""  # The prefix of the tool's variables.
    files: str = ""  # Strongest first, split at |. A bare name is sought in each folder upwards.
    primary: str = ""  # The source that a mirror replaces. Only the strongest one counts.
    extra: str = ""  # Sources that are asked as well.
    secret: str = ""  # Credentials that the tool would use for any source.


_BLOCK = r".*(?:\n[ \t\]-].*)*"  # A value, with the lines that continue it.
_TABLE = r".*(?:\n(?!\[).*)*"  # A TOML table.
_USER = "$XDG_CONFIG_HOME/{0}|~/.config/{0}|~/Library/Application Support/{0}|$APPDATA/{0}"
_PIP_SECRET = r"client.cert|keyring.provider\W+(?!disabled|auto)"

_PIP = Settings(
    "PIP_",
    "$PIP_CONFIG_FILE|$PREFIX/pip.conf|$PREFIX/pip.ini|$VIRTUAL_ENV/pip.conf|$VIRTUAL_ENV/pip.ini|"
    f"{_USER.format('pip/pip.conf')}|$APPDATA/pip/pip.ini|~/.pip/pip.conf|~/pip/pip.ini|"
    "/etc/pip.conf|/etc/xdg/pip/pip.conf|/Library/Application Support/pip/pip.conf|"
    "$PROGRAMDATA/pip/pip.ini",
    primary=r"(?:i|index.url|pypi.url)\b.*",
    extra=rf"(?:extra.index.url|find.links|f)\b{_BLOCK}",
    secret=_PIP_SECRET,
)
_PROJECT = Settings(
    "UV_|POETRY_|PDM_|PIPENV_",
    f"$UV_CONFIG_FILE|uv.toml|pdm.toml|pyproject.toml|Pipfile|{_USER.format('uv/uv.toml')}|"
    f"{_USER.format('pdm/config.toml')}|/etc/uv/uv.toml|$PROGRAMDATA/uv/uv.toml",
    primary=r"(?:i|index.url|default.index|pypi.url|pypi.mirror)\b.*",
    extra=rf"(?:extra.index.url|find.links|f|index)\b{_BLOCK}"
    rf"|\[\[?(?:tool\.\w+\.)?(?:index|source|pypi)\b{_TABLE}",
    secret=rf"{_PIP_SECRET}|(?:index|http.basic|pypi)_\w*password|password\s*=",
)
_NPM = Settings(
    "p?npm_config_|YARN_|BUN_CONFIG_",
    ".npmrc|.yarnrc|.yarnrc.yml|bunfig.toml|$USERCONFIG|~/.npmrc|~/.yarnrc|~/.yarnrc.yml|"
    f"~/.bunfig.toml|{_USER.format('pnpm/rc')}|$GLOBALCONFIG|$PREFIX/etc/npmrc|/etc/npmrc|"
    "$APPDATA/npm/etc/npmrc",
    primary=r"(?:registry|npm_?registry_?server)\b.*",
    secret=r"(?:_auth|_authToken|_password|token|npm_?auth_?(?:token|ident)|cert|key)\b|registry\b.*\b(?:token|password)\s*=",
)
SETTINGS = {
    "pip": _PIP,
    **dict.fromkeys(("uv", "uvx", "poetry", "pdm", "pipenv"), _PROJECT),
    "npm": _NPM,
    "cargo": Settings(
        "CARGO_",
        ".cargo/config.toml|.cargo/config|$CARGO_HOME/config.toml|$CARGO_HOME/config|"
        "$CARGO_HOME/credentials.toml|~/.cargo/config.toml|~/.cargo/credentials.toml",
        primary=rf"(?:config=)?source\.\S+\s*=.*://.*|index=.*|\[source\.(?!\"){_TABLE}",
        extra=rf"\[registries\b{_TABLE}|registries[._].*",
        secret=rf"\[registries\b{_TABLE}\ntoken|registries_\w+_token",
    ),
    "rustup": Settings("RUSTUP_", primary="dist_server=.*"),
    "go": Settings(
        "GO",
        f"$GOENV|{_USER.format('go/env')}",
        "(?:go)?proxy=.*",
        secret="(?:go)?auth=(?!off|netrc)",
    ),
    "conda": Settings(
        "CONDA_|MAMBA_",
        "$CONDARC|$CONDA_PREFIX/.condarc|~/.mambarc|~/.condarc|~/.conda/.condarc|"
        "~/.config/conda/.condarc|$PREFIX/.condarc|/etc/conda/.condarc",
        extra=rf"(?:default_channels|custom_\w*channels|channel_alias)\b{_BLOCK}",
    ),
    "huggingface": Settings("HF_", primary="endpoint=.*"),
    "apt": Settings(
        files="/etc/apt/sources.list|/etc/apt/sources.list.d/debian.sources|"
        "/etc/apt/sources.list.d/ubuntu.sources",
        extra=r"(?:deb|uris)\b.*/(?:debian|ubuntu)\b.*",
    ),
    "maven": Settings(
        files="$SETTINGS|~/.m2/settings.xml|pom.xml",
        extra=r".*<(mirror|repository)>(?s:.*?)</\1>",
        secret=".*<password>",
    ),
    "gem": Settings(
        "BUNDLE_",
        "Gemfile|.bundle/config|~/.gemrc|~/.bundle/config",
        extra=rf":?(?:s|sources?|(?:bundle_)?mirror\w*)\b{_BLOCK}",
    ),
    "composer": Settings(
        "COMPOSER_",
        "composer.json|auth.json|$COMPOSER_HOME/config.json|~/.composer/config.json|"
        "~/.config/composer/config.json",
        extra=r'repository.*|.*"repositories"(?s:.*)',
        secret=r'auth=|.*"(?:http-basic|bearer)"',
    ),
    "brew": Settings("HOMEBREW_", primary="(?:bottle|artifact)_domain=.*"),
    "http": Settings(
        files="$CURL_HOME/.curlrc|$XDG_CONFIG_HOME/curlrc|~/.curlrc|~/_curlrc|~/.config/curlrc|"
        "$WGETRC|~/.wgetrc",
        secret=r"(?:(?-i:H|u|b|E)|headers?|user|(?:http.)?password|(?:load.)?cookies?|cert\w*|oauth2.bearer|netrc.*|credential|token|websession)\b(?!-)",
    ),
}


def texts(step: Step, settings: Settings, cwd: Path, env: Mapping[str, str]) -> list[str]:
    """The options, the variables and each file, strongest first, all as lines of `name=value`."""
    options = [f"{name.lstrip('-')}={value or ''}" for name, value, _ in step.arguments.options]
    variables = [
        f"{name[prefix.end() :]}={value}"
        for name, value in env.items()
        if settings.variables and value and (prefix := re.match(settings.variables, name, re.I))
    ]
    own = "\n".join(reversed(options)), "\n".join(variables)
    program = shutil.which(step.argv[step.program], path=env.get("PATH")) or step.argv[step.program]
    places = {
        **env,
        "PREFIX": str((cwd / program).parent.parent),
        **{
            name.upper(): str(cwd / found[1])
            for name in ("userconfig", "globalconfig", "settings")
            if (found := re.search(f"^{name}=(.+)", "\n".join(own), re.I | re.M))
        },
    }
    # pip's documented way to have no configuration file at all.
    files = "" if settings is _PIP and env.get("PIP_CONFIG_FILE") == os.devnull else settings.files
    folders = dict.fromkeys((project(step, cwd), cwd))
    found_in = (
        path for name in files.split("|") for at in folders for path in paths(name, at, places)
    )
    return [*own, *map(read, found_in)]


def project(step: Step, cwd: Path) -> Path:
    """The folder that the step works on."""
    named = step.arguments.values("--prefix", "--cwd", "--dir", "-C", "--directory", "--project")
    return cwd.joinpath(*named[-1:])


def paths(name: str, cwd: Path, env: Mapping[str, str]) -> list[Path]:
    home = env.get("HOME") or env.get("USERPROFILE") or os.path.expanduser("~")
    if name.startswith("~"):
        return [Path(home + name[1:])]
    if name.startswith(("$", "/")):
        expanded = Template(name).safe_substitute(env)
        return [] if expanded.startswith("$") else [cwd / expanded]
    return [folder / name for folder in (cwd, *cwd.parents)] if name else []


def requirements(step: Step, cwd: Path) -> Iterator[str]:
    """The requirements files that a step names, and those that they name."""
    named = step.arguments.values("-r", "--requirement", "--requirements", "-c", "--constraint")
    if step.verb in ("pip sync", "pip compile"):
        named += step.arguments.operands
    waiting = [cwd / name for name in named]
    for _, path in zip(range(MAX_INCLUDED), waiting, strict=False):
        yield (text := read(path))
        included = re.findall(r"^\s*(?:-[rc]|--requirement|--constraint)[ =]*(\S+)", text, re.M)
        waiting += [path.parent / name for name in included]


def read(path: Path, limit: int = MAX_FILE) -> str:
    """The ASCII in a file, which is all that is sought, whether it is UTF-8, UTF-16 or GBK."""
    try:
        if not path.is_file():  # Reading a pipe or a device could block.
            return ""
        with path.open("rb") as file:
            return file.read(limit).translate(None, b"\0\r").decode("ascii", "ignore")
    except (OSError, ValueError):
        return ""


def matches(pattern: str, text: str) -> list[str]:
    found = re.finditer(rf"^[ \t\"-]{{0,16}}(?:{pattern})", text, re.I | re.M) if pattern else ()
    return [re.sub(r"(?m)(^|\s)#.*", "", match[0]) for match in found]
