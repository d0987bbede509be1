"""The one-shot way to point each tool at a mirror. None of them changes a setting."""

import html
import json
import shlex
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple
from urllib.parse import urlsplit

from stallguard.channels import Step
from stallguard.channels.hosts import is_loopback
from stallguard.channels.wrappers import name_of
from stallguard.mirrors.catalogue import Mirror, Source
from stallguard.parsing.syntax import Word, spell


class Switch(NamedTuple):
    """A step, rewritten to use a mirror."""

    argv: tuple[str, ...]
    env: Mapping[str, str] = {}
    before: str = ""  # POSIX text to run around it, where options and variables are not enough.
    after: str = ""

    def line(self, step: Step, shell: str) -> str:
        """Ready to paste, with the variables that the step had."""
        words = [spell(word, shell) for word in self.argv]
        env = {
            name: value
            for name, value in step.env.items()
            if f"{name}={value}" not in step.argv[: step.program]
        } | dict(self.env)
        if shell == "powershell":
            call = "& " * (words[0][0] in "'\"") + " ".join(words)
            assigned = [
                f"$env:{name}={spell(value, shell, quoted=True)}" for name, value in env.items()
            ]
            return "; ".join([*assigned, call]) + self.after.replace(" && ", "; ")
        assigned = [f"{name}={spell(value, shell)}" for name, value in env.items()]
        # sudo drops what is set before it, and env may set it again.
        if assigned and {"sudo", "doas", "env"} & set(map(name_of, step.argv[: step.program])):
            words[step.program : step.program] = ["env", *assigned]
            assigned = []
        return self.before + " ".join([*assigned, *words]) + self.after


Form = Callable[[Step, Source, Mirror], Switch | None]


def switch(step: Step, source: Source, mirror: Mirror) -> Switch | None:
    """None if the tool has no such way for this verb."""
    form = _git if source.family == "git" else _FORMS.get(step.tool) or _FORMS.get(source.family)
    return form(step, source, mirror) if form else None


def _edited(
    step: Step, first: Sequence[str] = (), last: Sequence[str] = (), without: str = ""
) -> tuple[str, ...]:
    """The step's words, with options added before and after the tool's own and others removed."""
    dropped = {
        index
        for name, _, span in step.arguments.options
        if name in without.split() and step.argv[span.start].startswith(name)
        for index in span
    }
    start = step.start + "".join(step.argv[step.start : step.start + 1]).startswith("+")
    own = [word for index, word in enumerate(step.argv) if index >= start and index not in dropped]
    end = own.index("--") if "--" in own else len(own)
    return (*step.argv[:start], *first, *own[:end], *last, *own[end:])


def _variables(*templates: str, without: str = "") -> Form:
    """A form that sets `NAME=value`, with {} for the mirror, or a bare NAME to the mirror."""

    def form(step: Step, source: Source, mirror: Mirror) -> Switch:
        pairs = (template.partition("=") for template in templates)
        env = {name: (value or "{}").format(mirror.listed.rstrip("/")) for name, _, value in pairs}
        return Switch(_edited(step, without=without), env)

    return form


def _launches(step: Step) -> bool:
    """Options at the end would go to the program that it runs."""
    return step.runs or step.tool in ("npx", "bunx") or step.verb in ("exec", "x", "run")


def _git(step: Step, source: Source, mirror: Mirror) -> Switch:
    # Rewriting the address on the way out leaves `origin` as it was typed.
    root = "/".join(source.urls[0].split("/")[:3]) + "/"
    key = f"url.{mirror.of(root)}.insteadOf"
    if step.tool == "git":
        return Switch(_edited(step, ["-c", f"{key}={root}", "-c", "credential.helper="]))
    env = {"GIT_CONFIG_COUNT": "1", "GIT_CONFIG_KEY_0": key, "GIT_CONFIG_VALUE_0": root}
    if step.tool == "cargo":  # Its built-in git does not read these.
        env["CARGO_NET_GIT_FETCH_WITH_CLI"] = "true"
    return Switch(step.argv, env)


def _http(step: Step, source: Source, mirror: Mirror) -> Switch | None:
    url = source.urls[0]
    if step.tool == "invoke-webrequest" and step.argv[-2:] == ("-Method", "GET"):
        return Switch((step.argv[0], mirror.of(url)))
    argv = tuple(word.replace(url, mirror.of(url)) if url in word else word for word in step.argv)
    return Switch(argv) if argv != step.argv else None


def _npm(step: Step, source: Source, mirror: Mirror) -> Switch | None:
    options = [f"--registry={mirror.listed}"]
    if step.tool == "npm" and not step.runs:
        options.append("--no-audit")  # An audit would send the name of every package.
    if step.tool in ("npm", "npx") and _launches(step):
        return Switch(_edited(step, first=options, without="--registry"))
    if _launches(step):
        names = ["BUN_CONFIG_REGISTRY"] if "bun" in step.tool else ["pnpm_config_registry"]
        return _variables("npm_config_registry", *names, without="--registry")(step, source, mirror)
    return Switch(_edited(step, last=options, without="--registry"))


def _pip(step: Step, source: Source, mirror: Mirror) -> Switch:
    options = ["-i", mirror.listed]
    parts = urlsplit(mirror.listed)
    if parts.scheme == "http" and not is_loopback(parts.hostname):
        # Only a user's own mirror can be plain http, and pip skips one that is not named here.
        options += ["--trusted-host", parts.netloc.rpartition("@")[2]]
    return Switch(_edited(step, last=options, without="-i --index-url --pypi-url"))


def _uv(step: Step, source: Source, mirror: Mirror) -> Switch | None:
    if step.verb.startswith(("python", "self")):
        return None
    # `uv add` saves a default index in pyproject.toml, but not one given by its older name.
    env = {"UV_INDEX_URL" if step.verb == "add" else "UV_DEFAULT_INDEX": mirror.listed}
    if source.urls:
        env.setdefault("UV_DEFAULT_INDEX", "")  # If it is set, it outranks the older name.
    return Switch(_edited(step, without="-i --index-url --default-index"), env)


def _cargo(step: Step, source: Source, mirror: Mirror) -> Switch:
    index = json.dumps(f"sparse+{mirror.listed.rstrip('/')}/", ensure_ascii=False)
    # TOML's single quotes get through Windows PowerShell, which drops double ones.
    settings = ["source.crates-io.replace-with='m'", f"source.m.registry='{index[1:-1]}'"]
    words = [word for s in settings for word in ("--config", _double_quoted(s))]
    return Switch(_edited(step, first=words))


def _double_quoted(text: str) -> str:
    return text if set(text) & set("$`!") else Word(text, f'"{text}"')


def _conda(step: Step, source: Source, mirror: Mirror) -> Switch | None:
    if step.verb.startswith("env") or step.verb == "run":
        return None
    channels = [word for channel in source.urls for word in ("-c", mirror.of(channel))]
    without = "-c --channel --override-channels"
    return Switch(_edited(step, last=["--override-channels", *channels], without=without))


def _docker(step: Step, source: Source, mirror: Mirror) -> Switch | None:
    if step.verb not in ("pull", "image pull") or len(step.arguments.operands) != 1:
        return None
    image, renamed = step.arguments.operands[0], mirror.of(source.urls[0]).partition("://")[2]
    argv = tuple(renamed if word == image else word for word in step.argv)
    tag = shlex.join([*step.argv[: step.start], "tag", renamed, image])
    return Switch(argv, after="" if "@" in image else f" && {tag}")


def _apt(step: Step, source: Source, mirror: Mirror) -> Switch:
    base = mirror.listed.rstrip("/").removesuffix("/debian").removesuffix("/ubuntu")
    swap = rf"s#https?://[^/ ]+/(debian|ubuntu)#{base}/\1#"
    options = ["-o", "Dir::Etc::sourcelist=-", "-o", Word("Dir::Etc::sourceparts=$d")]
    updating = [*options, "-o", "APT::Get::List-Cleanup=0"]  # The lists of the usual sources stay.
    before = "d=$(mktemp -d); cp /etc/apt/sources.list /etc/apt/sources.list.d/* $d; "
    before += f"sed -Ei {shlex.quote(swap)} $d/*; "
    if step.verb == "update":
        return Switch(_edited(step, first=updating), before=before)
    update = (*step.argv[: step.start], *updating, "update")
    before += " ".join(spell(word, "posix") for word in update) + " && "
    return Switch(_edited(step, first=options), before=before)


def _maven(step: Step, source: Source, mirror: Mirror) -> Switch:
    entry = f"<id>m</id><mirrorOf>central</mirrorOf><url>{html.escape(mirror.listed)}</url>"
    settings = f"<settings><mirrors><mirror>{entry}</mirror></mirrors></settings>"
    argv = _edited(step, first=["-s", Word("$f")], without="-s --settings")
    return Switch(argv, before=f"f=$(mktemp); echo {shlex.quote(settings)} >$f; ")


def _gem(step: Step, source: Source, mirror: Mirror) -> Switch:
    options = ["--clear-sources", "--source", mirror.listed]
    return Switch(_edited(step, last=options, without="-s --source"))


def _composer(step: Step, source: Source, mirror: Mirror) -> Switch:
    if step.verb == "create-project":
        return Switch(_edited(step, last=[f"--repository={mirror.listed}"], without="--repository"))
    setting = ["config", "-g", "repo.packagist", "composer", mirror.listed]
    configure = shlex.join([*step.argv[step.program : step.start], *setting])
    before = f"(export COMPOSER_HOME=$(mktemp -d); {configure} && "
    return Switch(step.argv, before=before, after=")")


# By tool, else by family.
_FORMS: dict[str, Form] = {
    "http": _http,
    "npm": _npm,
    **dict.fromkeys(
        ("yarn", "yarnpkg"),
        _variables(
            "npm_config_registry", "YARN_REGISTRY", "YARN_NPM_REGISTRY_SERVER", without="--registry"
        ),
    ),
    "pip": _pip,
    "uv": _uv,
    "uvx": _uv,
    "pipx": _variables("PIP_INDEX_URL", without="-i --index-url"),
    "pipenv": _variables("PIPENV_PYPI_MIRROR", without="--pypi-mirror"),
    "pdm": _variables("PDM_PYPI_URL"),
    "poetry": _variables("POETRY_PYPI_MIRROR_URL"),
    "cargo": _cargo,
    "rustup": _variables("RUSTUP_DIST_SERVER", "RUSTUP_UPDATE_ROOT={}/rustup"),
    "go": _variables("GOPROXY"),
    "conda": _conda,
    "huggingface": _variables("HF_ENDPOINT", "HF_HUB_DISABLE_IMPLICIT_TOKEN=1"),
    "docker": _docker,
    "apt": _apt,
    "mvn": _maven,
    "mvnw": _maven,
    "gem": _gem,
    **dict.fromkeys(("bundle", "bundler"), _variables("BUNDLE_MIRROR__ALL")),
    "composer": _composer,
    "brew": _variables("HOMEBREW_BOTTLE_DOMAIN", "HOMEBREW_API_DOMAIN={}/api"),
}
