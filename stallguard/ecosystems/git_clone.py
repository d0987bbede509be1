"""What an interrupted `git clone` leaves behind, and how to go on from there.

git removes a clone that is interrupted while it fetches. It keeps one that is interrupted later,
while Git LFS or a submodule downloads, and the same command would then fail with "already exists".
"""

import os
import re
import stat
from typing import TYPE_CHECKING

from stallguard.channels.context import Context
from stallguard.channels.source import Switch

if TYPE_CHECKING:
    from pathlib import Path

RECURSIVE = ("--recursive", "--recurse-submodules")
# The options of a clone that its submodules need, as `submodule update` spells them.
_FOR_SUBMODULES = {"--shallow-submodules": "--depth=1", "--remote-submodules": "--remote"}


def target(context: Context) -> "Path | None":
    """The folder that a clone is to make. None for any other command."""
    step = context.step
    if step.tool != "git" or not step.verb.endswith("clone") or not step.arguments.operands:
        return None
    url, *named = step.arguments.operands
    name = re.split("[/:]", re.sub(r"(/?\.git)?/*$", "", url))[-1]
    name += ".git" if step.arguments.has("--bare", "--mirror") else ""
    return context.cwd / os.path.expanduser(named[0] if named else name)


def own_clone(context: Context) -> "Path | None":
    """The repository that this very command has begun, if it is still there."""
    folder = target(context)
    # For its checkout, a running clone moves into its new folder.
    for each in (folder, context.cwd) if folder else ():
        is_same = context.step.arguments.operands[0] in context.read(each / ".git/config")
        if is_same and all(map(context.is_new, each.glob(".git/*"))):
            return each
    return None


def is_blocked(context: Context) -> bool:
    """Whether a clone fails before it connects, because its folder holds something else."""
    if not (folder := target(context)) or not context.started or own_clone(context):
        return False
    return not all(map(context.is_new, folder.glob("*")))


def clear_way(context: Context) -> bool:
    """Remove an unfinished clone, which git leaves if it is killed outright, as on Windows."""
    if not (folder := own_clone(context)) or _is_fetched(context, folder):
        return True
    import shutil

    try:
        if os.listdir(folder) != [".git"]:
            return False
        for file in (folder / ".git").rglob("*"):
            if file.is_file() and not file.is_symlink():
                file.chmod(stat.S_IWRITE)  # Windows refuses to delete git's read-only packs.
        shutil.rmtree(folder / ".git")
    except OSError:
        return False
    return True


def resume(context: Context, settings: tuple[str, ...] = ()) -> Switch | None:
    """The commands that finish a clone which has all of its own commits. `settings` are options."""
    step = context.step
    if not (folder := own_clone(context)) or not _is_fetched(context, folder):
        return None
    # Those after the verb are in the clone's config by now, and do no harm here.
    own = (word for setting in step.arguments.values("-c") for word in ("-c", setting))
    git = (*step.argv[: step.start], *own, *settings, "-C", folder.as_posix())
    commands: list[tuple[str, ...]] = []
    if not (folder / ".git/index").exists():  # The checkout writes it last.
        if (folder / ".git/lfs").exists():  # Fetch apart, since a checkout is never aborted.
            commands.append((*git, "lfs", "fetch"))
        commands.append((*git, "checkout", "--force", "HEAD"))
    if step.arguments.has(*RECURSIVE):
        options = (new for old, new in _FOR_SUBMODULES.items() if step.arguments.has(old))
        # Without --force, a submodule that is cloned but not checked out would stay empty.
        commands.append((*git, "submodule", "update", "--init", "--recursive", "--force", *options))
    return Switch(commands[-1], first=tuple(commands[:-1])) if commands else None


def _is_fetched(context: Context, folder: "Path") -> bool:
    return bool(context.answer(["git", "-C", str(folder), "rev-parse", "--verify", "HEAD"]))
