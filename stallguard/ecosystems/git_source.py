"""Which repositories a git command reads, and how it is pointed at a mirror of them."""

import re
from typing import TYPE_CHECKING

from stallguard.channels.common import proxy_layouts
from stallguard.channels.source import Mirror, Payload, Source, Switch, edited
from stallguard.channels.spec import Upstream
from stallguard.ecosystems import git_clone
from stallguard.ecosystems.git_config import NO_PROMPT, GitConfig
from stallguard.parsing.hosts import host_of, is_web, path_under, port_of, scheme_of

if TYPE_CHECKING:
    from stallguard.channels.context import Context

GITHUB = Upstream(
    "git",
    public=("https://github.com",),
    mirrors=(
        "https://gh-proxy.com/{url}",
        "https://ghfast.top/{url}",
        "https://gitclone.com/{host}/{path}",
        "https://kkgithub.com/{path}",
    ),
    any_tool=False,
    layouts=proxy_layouts,
    caution="tools.thirdParty",
    example="https://github.com/octocat/Hello-World.git",
    sample="info/refs?service=git-upload-pack",
)


def sources(context: "Context") -> list[Source]:
    """One for each host."""
    step = context.step
    for folder in step.arguments.values("-C"):
        if (context.cwd / folder).is_dir():  # Otherwise a running git has gone there already.
            context = context._replace(cwd=context.cwd / folder)
    if git_clone.is_blocked(context):
        return [Source(GITHUB.key)]
    config = GitConfig.of(context, git_clone.target(context))
    if step.url:
        urls = [step.url]
        if step.arguments.has(*git_clone.RECURSIVE) and (clone := git_clone.own_clone(context)):
            urls = _submodules(GitConfig.of(context._replace(cwd=clone))) + urls
    elif step.verb.startswith("submodule"):
        urls = _submodules(config)
    elif step.verb == "remote update" or step.arguments.has("--all", "--multiple"):
        urls = config.values(r"remote\..*\.url")
    else:
        urls = config.ask("ls-remote", "--get-url", *step.arguments.operands[:1]).split()
    by_host: dict[str | None, list[str]] = {}
    for url in urls:
        by_host.setdefault(host_of(url), []).append(url)
    return [_source(config, each) for each in by_host.values()] or [Source(GITHUB.key)]


def dependency(context: "Context", requirement: str) -> Source:
    """The source of another tool's git dependency, such as git+https://host/name@branch#egg=x."""
    url = re.sub(r"^(?:git\+)?(\w+://[^/]*/[^@#?]*).*", r"\1", requirement)
    return _source(GitConfig.of(context, context.cwd), [url])


def _submodules(config: GitConfig) -> list[str]:
    pattern = r"^submodule\..*\.url$"
    # They are in .gitmodules alone until they have been initialized.
    listing = config.ask("config", "--file", ".gitmodules", "--get-regexp", pattern)
    named = [url for url in listing.split()[1::2] if host_of(url) and not url.startswith(".")]
    return config.values(pattern) or named or config.values(r"remote\.origin\.url")


def _source(config: GitConfig, urls: list[str]) -> Source:
    is_plain = all(is_web(url) and not config.is_rewritten(url) for url in urls)
    known = config.entries is not None and is_plain
    return Source(
        GITHUB.key,
        tuple(urls),
        _switch,
        exact=True,
        credentials=known and any(map(config.has_credentials, urls)),
        known=known,
        proxy=config.http(urls[0]).get("proxy") if known else None,
        ssh=_ssh_server(config, urls[0]),
        payload=_pack,
        advice=tuple(filter(None, [_other_ssh_port(urls[0])])),
        context=config.context,
    )


def _switch(context: "Context", source: Source, mirror: Mirror) -> Switch:
    # Rewriting the address on the way out leaves `origin` as it was typed. All that the mirror
    # stands in for is rewritten, so that submodules follow.
    step, url = context.step, source.urls[0]
    rest = max((path_under(prefix, url) or "" for prefix in mirror.roots), key=len)
    root = f"{url.removesuffix(rest)}/" if rest else url
    is_nested = step.tool != "git" or context.nested
    # Other hosts of the same command keep their credentials.
    reaches_others = (
        is_nested or "submodule" in step.verb or step.arguments.has(*git_clone.RECURSIVE)
    )
    scope = f"{'/'.join(mirror.of(root).split('/')[:3])}." if reaches_others else ""
    settings = {
        f"url.{mirror.of(root)}.insteadOf": root,
        f"credential.{scope}helper": "",
        f"http.{scope}extraHeader": "",
    }
    if is_nested:
        return Switch(step.argv, {**NO_PROMPT, **_as_variables(context, settings)})
    options = tuple(word for key, value in settings.items() for word in ("-c", f"{key}={value}"))
    switch = git_clone.resume(context, options) or Switch(edited(step, options))
    return switch._replace(env=NO_PROMPT)


def _as_variables(context: "Context", settings: dict[str, str]) -> dict[str, str]:
    """The variable in which `git -c` hands settings to its children.

    GIT_CONFIG_COUNT would need an empty variable for an empty setting, which Windows cannot have.
    """
    name = "GIT_CONFIG_PARAMETERS"
    quoted = (f"{key}={value}".replace("'", "%27") for key, value in settings.items())
    earlier = (context.outer or context).env.get(name, "")
    return {name: " ".join([earlier, *(f"'{each}'" for each in quoted)]).lstrip()}


def _pack(url: str, refs: bytes) -> Payload | None:
    """A request for the first commit that a server lists, with all of its history."""
    if not (commit := re.search(rb"[0-9a-f]{4}([0-9a-f]{40}) ", refs)):
        return None
    # Each line starts with its length, as four hexadecimal digits.
    request = b"0032want " + commit[1] + b"\n00000009done\n"
    address = url.partition("/info/refs")[0] + "/git-upload-pack"
    return address, ("application/x-git-upload-pack-request", request)


def _ssh_server(config: GitConfig, url: str) -> tuple[str, int] | None:
    """Where ssh would connect, after its own aliases. None if a proxy does that."""
    context, host = config.context, host_of(url)
    if not host or scheme_of(url) not in (None, "ssh") or config.is_rewritten(url):
        return None
    if context.variable("GIT_SSH", "GIT_SSH_COMMAND") or config.values(r"core\.sshcommand"):
        return None
    port = ["-p", str(port_of(url))] if port_of(url) else []
    listing = context.run(["ssh", "-G", *port, "--", host]) or ""
    settings = dict(line.partition(" ")[::2] for line in listing.splitlines())
    if "hostname" not in settings or settings.keys() & {"proxycommand", "proxyjump"}:
        return None
    return settings["hostname"], int(settings["port"])


def _other_ssh_port(url: str) -> str | None:
    if host_of(url) != "github.com" or scheme_of(url) not in (None, "ssh"):
        return None
    return "tools.git.otherPort"
