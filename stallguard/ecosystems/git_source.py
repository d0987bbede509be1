"""Which repositories a git command reads, and how it is pointed at a mirror of them."""

import functools
import re
from collections.abc import Mapping

from stallguard.channels.common import proxy_layouts
from stallguard.channels.context import Context
from stallguard.channels.search import is_public
from stallguard.channels.source import Mirror, Payload, Proxy, Source, Switch
from stallguard.channels.spec import Upstream
from stallguard.ecosystems import git_clone
from stallguard.ecosystems.git_config import NO_PROMPT, GitConfig
from stallguard.parsing.hosts import host_of, is_web, path_under, port_of, scheme_of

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
    has_proxies=True,
    example="https://github.com/octocat/Hello-World.git",
    sample="info/refs?service=git-upload-pack",
)
# GitHub takes ssh on port 443 too, with the same host keys.
_SSH_HOST = "ssh.github.com"
_SSH_443 = f"ssh -o HostName={_SSH_HOST} -o Port=443 -o HostKeyAlias=github.com"
_NOT_HTTPS = r"(?i)git@github\.com:/?|(?:ssh://git@|git://)github\.com(?::22)?/"
_GIT_PORT = 9418
_NO_PROXY = {"no_proxy": "*"}  # It outranks http.proxy, whichever URL that is set for.
# What an earlier suggestion has put into a command.
_OUR_SETTINGS = r"url\..*\.insteadOf=\S*github\.com|(credential\..*helper|http\..*extraHeader)=$"


def sources(context: Context) -> list[Source]:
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
        urls = _remote(config)
    by_host: dict[str | None, list[str]] = {}
    for url in urls:
        by_host.setdefault(host_of(url), []).append(url)
    return [_source(config, each) for each in by_host.values()] or [Source(GITHUB.key)]


def dependency(context: Context, requirement: str, env: Mapping[str, str] = {}) -> Source:
    """The source of another tool's git dependency, such as git+https://host/name@branch#egg=x.

    `env` has the variables without which that tool would not use git itself.
    """
    url = re.sub(r"^(?:git\+)?(\w+://[^/]*/[^@#?]*).*", r"\1", requirement)
    return _source(GitConfig.of(context, context.cwd)._replace(env=env), [url])


def _remote(config: GitConfig) -> list[str]:
    """The address of the remote that a command names or implies, before any insteadOf."""
    used = config.ask("ls-remote", "--get-url", *config.context.step.arguments.operands[:1])
    stored = (url for url in config.values(r"remote\..*\.url") if config.rewritten(url) == used)
    return next(stored, used).split()


def _submodules(config: GitConfig) -> list[str]:
    pattern = r"^submodule\..*\.url$"
    # They are in .gitmodules alone until they have been initialized.
    listing = config.ask("config", "--file", ".gitmodules", "--get-regexp", pattern)
    named = [url for url in listing.split()[1::2] if host_of(url) and not url.startswith(".")]
    return config.values(pattern) or named or config.values(r"remote\.origin\.url")


def _source(config: GitConfig, typed: list[str]) -> Source:
    urls = [config.rewritten(url) for url in typed]
    # An insteadOf may lead to a public mirror, which another can replace, or to a private host.
    is_usual = urls == typed or all(is_public(GITHUB, url) for url in urls)
    known = config.entries is not None and all(map(is_web, urls)) and is_usual
    has_login = known and any(map(config.has_stored_login, urls))
    proxy = config.http(urls[0]).get("proxy") if is_web(urls[0]) else None
    return Source(
        GITHUB.key,
        tuple(urls),
        functools.partial(_switch, config, typed[0]),
        exact=True,
        credentials=known and any(map(config.has_credentials, urls)),
        stored_login=has_login,
        known=known,
        proxy=None if proxy is None else Proxy(proxy, "git config http.proxy", env=_NO_PROXY),
        server=_server(config, urls[0]),
        detours=_detours(config, typed[0]) if urls == typed else (),
        payload=_pack,
        context=config.context,
    )


def _detours(config: GitConfig, url: str) -> tuple[Source, ...]:
    """For GitHub by ssh or git://, whose ports are often blocked: https, and ssh on port 443."""
    if not (start := re.match(_NOT_HTTPS, url)):
        return ()
    address = f"{GITHUB.public[0]}/{url[start.end() :]}"
    web = _source(config, [address])._replace(
        form=functools.partial(_switch, config, url),
        sample=GITHUB.sample,
        via=_with_settings(config, {f"url.{GITHUB.public[0]}/.insteadOf": start[0]}),
    )
    if scheme_of(url) == "git":
        return (web,)
    via = _with_settings(config, {"core.sshCommand": _SSH_443})
    ssh = Source(None, (url,), server=f"ssh://{_SSH_HOST}:443", via=via)
    return web._replace(stored_login=True), ssh  # Those who use ssh have a key.


def _switch(
    config: GitConfig, typed: str, context: Context, source: Source, mirror: Mirror
) -> Switch:
    # Rewriting the address on the way out leaves `origin` as it was typed. All that the mirror
    # stands in for is rewritten, so that submodules follow.
    step, url, config = context.step, source.urls[0], config._replace(context=context)
    rest = max((path_under(prefix, url) or "" for prefix in mirror.roots), key=len)
    is_rewritten = typed != config.rewritten(typed)  # The longest prefix wins, so ours must be it.
    rest = "" if is_rewritten else rest.removeprefix("/")
    root = mirror.of(url.removesuffix(rest))
    # Other hosts of the same command keep their credentials.
    has_submodules = "submodule" in step.verb or step.arguments.has(*git_clone.RECURSIVE)
    reaches_others = _is_nested(context) or has_submodules
    scope = f"{'/'.join(root.split('/')[:3])}." if reaches_others else ""
    settings = {
        f"url.{root}.insteadOf": typed.removesuffix(rest),
        f"credential.{scope}helper": "",
        f"http.{scope}extraHeader": "",
    }
    if step.verb == "pull" and not step.arguments.has("--ff-only", "--rebase", "-r"):
        settings |= _merge_message(config, typed)
    return _with_settings(config, settings)


def _merge_message(config: GitConfig, url: str) -> dict[str, str]:
    """git would name the mirror in the commit of a merge."""
    if not (branch := config.ask("branch", "--show-current")):
        return {}
    own = f"branch\\.{re.escape(branch)}\\."
    merged = [*config.context.step.arguments.operands[1:], *config.values(f"{own}merge"), branch][0]
    message = f"Merge branch {merged.removeprefix('refs/heads/')} of {url.removesuffix('.git')}"
    options = [*config.values(f"{own}mergeoptions")[-1:], f'-m "{message}"']
    return {f"branch.{branch}.mergeOptions": " ".join(options)}


def _is_nested(context: Context) -> bool:
    return context.step.tool != "git" or context.nested


def _with_settings(config: GitConfig, settings: dict[str, str]) -> Switch:
    """The command with these settings, in place of any that it gives for the same purpose."""
    context, step = config.context, config.context.step
    if _is_nested(context):
        return Switch(step.argv, {**NO_PROMPT, **config.env, **_as_variables(context, settings)})
    options = tuple(word for key, value in settings.items() for word in ("-c", f"{key}={value}"))
    ours = (
        span for _, value, span in step.arguments.options if re.match(_OUR_SETTINGS, value or "")
    )
    dropped = {index for span in ours for index in span}
    kept = [word for index, word in enumerate(step.argv) if index not in dropped]
    argv = (*kept[: step.start], *options, *kept[step.start :])
    return (git_clone.resume(context, options) or Switch(argv))._replace(env=NO_PROMPT)


def _as_variables(context: Context, settings: dict[str, str]) -> dict[str, str]:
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


def _server(config: GitConfig, url: str) -> str | None:
    """Where git:// or ssh would connect, after ssh's own aliases. None if a proxy does that."""
    context, host = config.context, host_of(url)
    if scheme_of(url) == "git":
        return f"git://{host}:{port_of(url) or _GIT_PORT}"
    if not host or scheme_of(url) not in (None, "ssh"):
        return None
    if context.variable("GIT_SSH", "GIT_SSH_COMMAND") or config.values(r"core\.sshcommand"):
        return None
    port = ["-p", str(port_of(url))] if port_of(url) else []
    listing = context.answer(["ssh", "-G", *port, "--", host]) or ""
    settings = dict(line.partition(" ")[::2] for line in listing.splitlines())
    if "hostname" not in settings or settings.keys() & {"proxycommand", "proxyjump"}:
        return None
    return f"ssh://{settings['hostname']}:{settings['port']}"
