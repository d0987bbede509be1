"""What a stalled step leaves on disk, and what a mirror leaves in lock files."""

import itertools
import os
import re
import shutil
import stat
from pathlib import Path
from urllib.parse import unquote, urlsplit

from stallguard.channels import Step
from stallguard.channels.context import Context

_LOCK_FILES = """package-lock.json npm-shrinkwrap.json pnpm-lock.yaml yarn.lock uv.lock
    pylock.toml pyproject.toml Cargo.lock"""


def obstacle(step: Step, cwd: Path, first: bool) -> Path | None:
    """What the step is about to create that, left half done, would be in the way of a retry."""
    arguments = step.arguments
    if step.tool == "git" and step.verb == "clone" and arguments.operands:
        name = re.sub(r"(/?\.git)?/*$", "", arguments.operands[0]).rpartition("/")[2]
        parts = (*arguments.values("-C"), [name, *arguments.operands[1:]][-1], ".git")
        return cwd.joinpath(*map(os.path.expanduser, parts))
    if step.tool == "wget" and step.url and not arguments.has("-O", "--output-document"):
        folder = cwd.joinpath(*arguments.values("-P", "--directory-prefix")[-1:])
        name = unquote(step.url.rpartition("/")[2])
        if not first:  # An earlier step may yet make or remove a file of that name.
            return folder / name
        # wget keeps a file that is there, and numbers its own.
        names = itertools.chain([name], (f"{name}.{count}" for count in itertools.count(1)))
        return next(folder / name for name in names if not os.path.lexists(folder / name))
    return None


def clear(path: Path) -> bool:
    """Remove an obstacle that the step made. False if it has to stay."""
    try:
        if path.is_file():
            path.unlink()
        elif os.listdir(path.parent) == [".git"]:  # With a checkout beside it, it is a repository.
            for file in path.rglob("*"):
                if file.is_file() and not file.is_symlink():
                    file.chmod(stat.S_IWRITE)  # Windows refuses to delete git's read-only packs.
            shutil.rmtree(path)
    except OSError:
        return False
    return not os.path.lexists(path)


def naming(mirror: str, step: Step, cwd: Path) -> set[Path]:
    """The project's lock files that hold the mirror's address."""
    context = Context(step, cwd, {})
    root = context.within("--prefix", "--cwd", "--dir", "-C", "--directory", "--project").cwd
    files = [folder / name for folder in (root, *root.parents) for name in _LOCK_FILES.split()]
    files += [
        cwd / name for name in step.arguments.values("-o", "--output-file") if step.tool == "uv"
    ]
    address = urlsplit(mirror).netloc.rpartition("@")[2]
    return {file for file in files if address in context.read(file, limit=-1)}


def is_pinned(step: Step, cwd: Path) -> bool:
    """Whether the step follows the addresses in a lock file, whatever source it is given."""
    if step.tool in ("yarn", "yarnpkg") and step.verb in ("", "install"):
        return 'resolved "http' in Context(step, cwd, {}).within("--cwd").read("yarn.lock")
    return step.tool == "uv" and step.arguments.has("--frozen", "--locked")
