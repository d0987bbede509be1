"""git, Git LFS and GitHub's command line."""

import re

from stallguard.channels.spec import Channel, Intent, Syntax, Tool, always
from stallguard.ecosystems import git_clone
from stallguard.ecosystems.git_source import GITHUB, sources
from stallguard.parsing.arguments import Arguments
from stallguard.parsing.hosts import host_of, is_loopback, is_path, scheme_of
from stallguard.parsing.step import Role, Step
from stallguard.parsing.wrappers import POSIX_SHELLS

# These change the repository, or write to stdout, before they have all of their download.
_ONCE_ONLY = ("remote add", "submodule add", "archive", "svn clone")
# Children that move its bytes: its own parts, ssh, and ssh's proxy commands.
_HELPER = r"git(-.*)?|ssh|(tortoise)?plink|nc|ncat|netcat|socat|connect(-proxy)?|corkscrew"
_HELPER_SCRIPT = r"^(-c )?\S*\b(ssh|git-submodule|git-lfs)\b"
# Children that ask for a password. The cache's daemon only keeps one.
_ASKS = r"askpass|credential-(?!cache|store)|(?:Username|Password|passphrase) for "


def _repository(intent: Intent, arguments: Arguments) -> Intent:
    """A path or a repository on loopback is no download. A remote's name may be anything."""
    operands = arguments.operands[1:] if intent.verb == "remote add" else arguments.operands
    if intent.verb.startswith("subtree") and len(operands) < 2:
        return Intent(Role.OTHER)
    named = [*arguments.values("--remote"), *operands]
    if intent.role is not Role.DOWNLOAD or not named or intent.verb == "submodule update":
        return intent
    address = named[0]
    if is_path(address) or scheme_of(address) == "file" or address.endswith(".bundle"):
        # A submodule's ../sibling is relative to the remote.
        relative = intent.verb == "submodule add" and address.startswith("../")
        return intent if relative else Intent(Role.OTHER)
    if re.match(r"[^/\\:]{2,}:", address):
        is_local = is_loopback(host_of(address))
        return Intent(Role.OTHER) if is_local else intent._replace(url=address)
    is_folder = intent.verb == "clone" and not re.match(r"[$%]|.*\{", address)
    return Intent(Role.OTHER) if is_folder else intent


def _relays(step: Step) -> bool:
    """ssh, or a script that stands in for it."""
    return any(word.startswith("git-upload-pack ") for word in step.argv[1:])


def _is_helper(step: Step) -> bool:
    if _relays(step):
        return True
    if step.tool in POSIX_SHELLS and not step.wrapped:
        return re.search(_HELPER_SCRIPT, " ".join(step.argv[1:3])) is not None
    return re.fullmatch(_HELPER, step.tool) is not None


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
        Tool(
            "git",
            _GIT,
            sources=sources,
            cleanup="tools.git.cleanup",
            retry=lambda context: context.step.verb not in _ONCE_ONLY,
            clear_way=git_clone.clear_way,
            resume=git_clone.resume,
        ),
        Tool("git-lfs", _LFS, sources=sources, cleanup="tools.git.cleanup", retry=always),
        Tool(
            "gh", _GH, cleanup="tools.http.cleanup"
        ),  # It signs every request, so it gets no mirror.
    ),
    upstreams=(GITHUB,),
    is_helper=_is_helper,
    relays=_relays,
    asks=lambda step: re.search(_ASKS, " ".join(step.argv)) is not None,
)
