"""git, Git LFS and GitHub's command line."""

import os
import re
from typing import TYPE_CHECKING

from stallguard.channels.common import THIRD_PARTY, proxy_layouts, repeatable
from stallguard.channels.http import PARTIAL_FILE
from stallguard.channels.source import Mirror, Source, Switch, edited
from stallguard.channels.spec import Channel, Syntax, Text, Tool, Upstream, Verdict
from stallguard.parsing.arguments import Arguments
from stallguard.parsing.hosts import host_of, is_loopback, is_path, is_web, scheme_of
from stallguard.parsing.step import Role, Step
from stallguard.parsing.wrappers import POSIX_SHELLS

if TYPE_CHECKING:
    from pathlib import Path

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
    caution=THIRD_PARTY,
    example="https://github.com/octocat/Hello-World.git",
    sample="info/refs?service=git-upload-pack",
)

_CLONE_CLEANUP = {
    "en": "Cleanup: git normally removes an unfinished clone. If its folder remains, remove it "
    "only if this command created it.",
    "zh": "清理：git 通常会自行删除未完成的克隆。若目录还在，仅当它是本命令创建的才可删除。",
}
_FETCH_CLEANUP = {
    "en": "Cleanup: keep the repository and check `git status`. Remove a .lock file only if git "
    "names it and no git process is running.",
    "zh": "清理：请保留仓库，用 `git status` 查看状态。"
    "只有 git 明确报出某个 .lock 文件且没有 git 进程在运行时，才可删除该文件。",
}
# Children that move its bytes: its own parts, ssh, and ssh's proxy commands.
_HELPER = r"git(-.*)?|ssh|(tortoise)?plink|nc|ncat|netcat|socat|connect(-proxy)?|corkscrew"
_HELPER_SCRIPT = r"^(-c )?\S*\b(ssh|git-submodule|git-lfs)\b"
# Children that ask for a password. The cache's daemon only keeps one.
_ASKS = r"askpass|credential-(?!cache|store)|(?:Username|Password|passphrase) for "
_NO_PROMPT = {"GIT_TERMINAL_PROMPT": "0", "GIT_ASKPASS": ""}


def _repository(verdict: Verdict, arguments: Arguments) -> Verdict:
    """A path or a repository on loopback is no download. A remote's name may be anything."""
    operands = arguments.operands[1:] if verdict.verb == "remote add" else arguments.operands
    if verdict.verb.startswith("subtree") and len(operands) < 2:
        return Verdict(Role.OTHER)
    named = [*arguments.values("--remote"), *operands]
    if verdict.role is not Role.DOWNLOAD or not named or verdict.verb == "submodule update":
        return verdict
    address = named[0]
    if is_path(address) or scheme_of(address) == "file" or address.endswith(".bundle"):
        # A submodule's ../sibling is relative to the remote.
        relative = verdict.verb == "submodule add" and address.startswith("../")
        return verdict if relative else Verdict(Role.OTHER)
    if re.match(r"[^/\\:]{2,}:", address):
        is_local = is_loopback(host_of(address))
        return Verdict(Role.OTHER) if is_local else verdict._replace(url=address)
    is_folder = verdict.verb == "clone" and not re.match(r"[$%]|.*\{", address)
    return Verdict(Role.OTHER) if is_folder else verdict


def _relays(step: Step) -> bool:
    """ssh, or a script that stands in for it."""
    return any(word.startswith("git-upload-pack ") for word in step.argv[1:])


def _is_helper(step: Step) -> bool:
    if _relays(step):
        return True
    if step.tool in POSIX_SHELLS and not step.wrapped:
        return re.search(_HELPER_SCRIPT, " ".join(step.argv[1:3])) is not None
    return re.fullmatch(_HELPER, step.tool) is not None


def dependency(context: "Context", requirement: str) -> Source:
    """The source of another tool's git dependency, such as git+https://host/name@branch#egg=x."""
    return _source(context, re.sub(r"^(?:git\+)?(.*?/.*?)([@#][^/]*)?$", r"\1", requirement))


def _sources(context: "Context") -> list[Source]:
    for folder in context.step.arguments.values("-C"):
        if (context.cwd / folder).is_dir():  # A running git has gone there already.
            context = context._replace(cwd=context.cwd / folder)
    return [_source(context, context.step.url)]


def _source(context: "Context", url: str | None) -> Source:
    """Ask git which repository it reads, and whether it has credentials for that."""
    step = context.step
    own = step.arguments.values("-c") if step.tool == "git" else []
    git = ["git", *(word for setting in own for word in ("-c", setting))]
    listing = context.run([*git, "config", "-z", "--list"])
    entries = [entry.partition("\n")[::2] for entry in (listing or "").split("\0")]

    def values(pattern: str) -> list[str]:
        return [value for key, value in entries if re.fullmatch(pattern, key)]

    if url:
        urls = [url]
    elif step.verb.startswith("submodule"):
        urls = values(r"submodule\..*\.url")
    elif step.verb == "remote update" or step.arguments.has("--all", "--multiple"):
        urls = values(r"remote\..*\.url")
    else:
        remote = context.run([*git, "ls-remote", "--get-url", *step.arguments.operands[:1]])
        urls = (remote or "").split()
    # The user's own insteadOf takes the address elsewhere, and would compete with ours.
    rewrites = [(key[4:-10], value) for key, value in entries if key.endswith(".insteadof")]
    rewritten = any(url.startswith(pair) for url in urls for pair in rewrites)
    hosts = "|".join(re.escape(host_of(url) or "") for url in urls)
    sent = values(rf"http\.(?:.*(?:{hosts}).*\.)?(?:extraheader|cookiefile|sslcert)")
    plain = all(map(is_web, urls)) and len(set(map(host_of, urls))) == 1
    known = listing is not None and plain and not rewritten
    return Source(
        GITHUB.key,
        tuple(urls),
        _switch,
        exact=True,
        credentials=any(sent) or (known and _has_login(context, git, urls[0])),
        known=known,
        advice=tuple(filter(None, map(_other_ssh_port, urls[:1]))),
    )


def _has_login(context: "Context", git: list[str], url: str) -> bool:
    """Whether git has a stored login for the host, so that the repository may be private."""
    quiet = {**_NO_PROMPT, "GCM_INTERACTIVE": "never"}
    return context.run([*git, "credential", "fill"], quiet, f"url={url}\n\n") != ""


def _other_ssh_port(url: str) -> Text | None:
    if host_of(url) != "github.com" or scheme_of(url) not in (None, "ssh"):
        return None
    path = re.split("(?i)github.com(?::22)?[:/]", url)[-1]
    other = f"ssh://git@ssh.github.com:443/{path}"
    return {"en": f"If port 22 is blocked, use {other}", "zh": f"如果 22 端口被封，改用 {other}"}


def _switch(context: "Context", source: Source, mirror: Mirror) -> Switch:
    # Rewriting the address on the way out leaves `origin` as it was typed.
    step, url = context.step, source.urls[0]
    root = "/".join(url.split("/")[:3]) + "/"
    root = url if mirror.of(root) == root else root
    key = f"url.{mirror.of(root)}.insteadOf"
    if step.tool == "git" and not context.nested:
        return Switch(edited(step, ["-c", f"{key}={root}", "-c", "credential.helper="]))
    env = {"GIT_CONFIG_COUNT": "1", "GIT_CONFIG_KEY_0": key, "GIT_CONFIG_VALUE_0": root}
    return Switch(step.argv, env)


def _cleanup(step: Step) -> Text:
    if step.verb.endswith("download"):
        return PARTIAL_FILE
    return _CLONE_CLEANUP if step.verb.endswith("clone") else _FETCH_CLEANUP


def _leftover(context: "Context", first: bool) -> "Path | None":
    arguments = context.step.arguments
    if context.step.verb != "clone" or not arguments.operands:
        return None
    name = re.sub(r"(/?\.git)?/*$", "", arguments.operands[0]).rpartition("/")[2]
    parts = (*arguments.values("-C"), [name, *arguments.operands[1:]][-1], ".git")
    return context.cwd.joinpath(*map(os.path.expanduser, parts))


_GIT = Syntax(
    downloads="""clone, fetch, pull, ls-remote, submodule update, submodule add, remote update,
        remote add -f|--fetch, archive --remote, subtree add, subtree pull, lfs pull, lfs fetch,
        lfs clone, svn clone, svn fetch""",
    builds="remote show *, remote prune, sparse-checkout, submodule update -N|--no-fetch",
    writes="""push, send-pack, send-email, lfs push, subtree push, svn dcommit, commit, merge,
        rebase, checkout, switch, reset, stash, am""",
    local="""clone -h, fetch -h, pull -h, submodule update -h, ls-remote --get-url""",
    scripts="submodule foreach",
    valued="""-C -c -b -o -u -j -s -X -P -m --git-dir --work-tree --namespace --config-env --branch
        --origin --upload-pack --depth --deepen --shallow-since --shallow-exclude --reference
        --reference-if-able --separate-git-dir --template --config --jobs --filter --bundle-uri
        --server-option --revision --ref-format --refmap --negotiation-tip --strategy --name --sort
        --strategy-option --remote --prefix --format --output --message --include --exclude""",
    idle="",
    refine=_repository,
)
_LFS = Syntax(
    downloads="pull, fetch, clone",
    builds="smudge, filter-process",
    writes="push, pre-push",
    valued="-I -X --include --exclude",
)
_GH = Syntax(
    downloads="""repo clone, gist clone, release download, run download, pr checkout,
            extension install, extension upgrade, ext install""",
    writes="release create, release upload, repo create, repo fork, repo sync, pr create",
    valued="""-R -p -D -O -A -n -u -b --repo --pattern --dir --output --archive --name --branch
            --upstream-remote-name --depth --pin""",
)

CHANNEL = Channel(
    "git",
    tools=(
        Tool("git", _GIT, sources=_sources, cleanup=_cleanup, retry=repeatable, leftover=_leftover),
        Tool("git-lfs", _LFS, sources=_sources, cleanup=_cleanup),
        Tool("gh", _GH, cleanup=_cleanup),  # It signs every request, so it gets no mirror.
    ),
    upstreams=(GITHUB,),
    is_helper=_is_helper,
    relays=_relays,
    asks=lambda step: re.search(_ASKS, " ".join(step.argv)) is not None,
)
