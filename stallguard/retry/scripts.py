"""Downloads inside a shell script, which the command line does not show."""

import contextlib
import os
import re
from collections.abc import Iterator
from pathlib import Path

from stallguard import command_line
from stallguard.channels import Role, Step, identify, tool_of
from stallguard.channels.context import MAX_FILE
from stallguard.channels.readers import Use
from stallguard.channels.spec import only_downloads
from stallguard.detect.protected import must_finish
from stallguard.parsing.wrappers import POSIX_SHELLS

_RUNNERS = (*POSIX_SHELLS, "make", "source", ".")
_TEST_SCRIPT = r"(^|[/_-])tests?([_-][\w-]+)?\.(ba)?sh$"
_CHANGES_FOLDER = ("cd", "pushd")


def runs_script(step: Step) -> bool:
    if step.role is not Role.OTHER or not step.argv or must_finish(step):
        return False
    if step.argv[-1].endswith("activate"):  # A virtualenv's script downloads nothing.
        return False
    program = step.argv[step.program]
    if any(re.search(_TEST_SCRIPT, word) for word in step.argv[step.program :][:2]):
        return False
    return step.tool in _RUNNERS or program.startswith("./") or program.endswith(".sh")


def is_for_shim(step: Step, guard_pid: int) -> bool:
    """Whether this process, a shim that the guard gave its script, should take the download.

    It leaves to that guard what it could never retry, and the downloads of tests and programs.
    """
    import psutil  # These take long to load, and only a shim in a script needs them.

    from stallguard.process.readers import output_use

    tool = tool_of(step)
    if not tool.retry or (tool.prints_file(step) and output_use() is not Use.SAVE):
        return False
    with contextlib.suppress(psutil.Error):
        for parent in psutil.Process().parents():
            if parent.pid == guard_pid:
                return True
            step = identify(parent.cmdline())
            # `timeout 60 curl` has the same words as its child, and a version manager's shim too.
            if not (runs_script(step) or step.role is Role.DOWNLOAD):
                return False
    return False


def spelled_downloads(steps: list[Step], cwd: Path) -> Iterator[Step]:
    """The downloads that a line's script files spell out in full, and that run in `cwd`."""
    for step in steps:
        if step.tool in _CHANGES_FOLDER:
            return
        if not runs_script(step):
            continue
        words = step.argv[step.start if step.tool in _RUNNERS else step.program :]
        name = next((word for word in words if not word.startswith("-")), "")
        path = cwd / os.path.expanduser(name)
        # It may be a program, or be past the parser's limits.
        with contextlib.suppress(OSError, ValueError):
            is_script = path.is_file() and path.stat().st_size <= MAX_FILE
            for each in command_line.steps(path.read_text("utf-8") if is_script else ""):
                if each.tool in _CHANGES_FOLDER:
                    break
                if only_downloads(each) and not any("$" in word for word in each.argv):
                    yield each
