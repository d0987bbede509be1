"""The files of a folder, as git would list them."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path

from pathspec import GitIgnoreSpec

from .text import read_text

Rules = list[tuple[Path, GitIgnoreSpec]]
"""Each ignore file's patterns with the folder that they apply to, outermost first."""


def walk(folder: Path, skip: Callable[[Path], bool]) -> Iterator[Path]:
    """Everything under `folder` that git does not ignore, in name order.

    A dot folder, a link or a folder that cannot be listed is yielded itself, and not entered.
    """
    return _walk(folder, _inherited_rules(folder), skip)


def _walk(folder: Path, outer_rules: Rules, skip: Callable[[Path], bool]) -> Iterator[Path]:
    rules = outer_rules + _read_rules(folder, ".gitignore")
    for path in sorted(folder.iterdir()):
        if path.name == ".git" or _is_ignored(path, rules) or skip(path):
            continue
        if path.name.startswith(".") or is_link(path) or not path.is_dir():
            yield path
        elif os.access(path, os.R_OK | os.X_OK):
            yield from _walk(path, rules, skip)
        else:
            yield path


def is_link(path: Path) -> bool:
    """For a path in a resolved folder. Unlike `is_symlink`, this also sees a Windows junction."""
    return path.is_symlink() or path.resolve() != path


def _inherited_rules(folder: Path) -> Rules:
    """The rules that the enclosing repository, if any, sets from above `folder`."""
    root = next((path for path in (folder, *folder.parents) if (path / ".git").exists()), None)
    if root is None:
        return []
    rules = _read_rules(root, ".git/info/exclude")
    for parent in reversed(folder.parents):
        if parent.is_relative_to(root):
            rules += _read_rules(parent, ".gitignore")
    # The user asked for this folder, so a pattern that ignores the whole of it does not count.
    return [
        (base, GitIgnoreSpec([p for p in spec.patterns if not p.match_file(_name(folder, base))]))
        if base != folder
        else (base, spec)
        for base, spec in rules
    ]


def _read_rules(folder: Path, name: str) -> Rules:
    path = folder / name
    if not path.is_file():
        return []
    with path.open("rb") as file:
        return [(folder, GitIgnoreSpec.from_lines(read_text(file, str(path)).split("\n")))]


def _is_ignored(path: Path, rules: Rules) -> bool:
    verdicts = (spec.check_file(_name(path, base)).include for base, spec in reversed(rules))
    return next((verdict for verdict in verdicts if verdict is not None), False)


def _name(path: Path, base: Path) -> str:
    """As patterns see it: a folder's name ends in a slash."""
    return path.relative_to(base).as_posix() + ("/" if path.is_dir() else "")
