"""What a shim runs for a call that may be a download: decide exactly, then guard it or leave."""

import json
import os
import signal
import sys
from collections.abc import Sequence
from typing import NoReturn

from stallguard import config
from stallguard.channels import Role, identify
from stallguard.locales import text
from stallguard.process import launch
from stallguard.shims import GUARDED, MARKER, OPTIONS, PYTHON_TOOLS


def main(real: str, argv: list[str]) -> NoReturn:
    """`argv` is the call as it was typed, and `real` the program that it means."""
    step = identify(argv, os.environ)
    direct = [real, *argv[1:]]
    # What `uv run` or `npx` starts may be an agent, whose own downloads still need the shims.
    only_downloads = step.role is Role.DOWNLOAD and not step.runs
    if only_downloads or (step.tool in PYTHON_TOOLS and "run" not in argv):
        os.environ[GUARDED] = str(os.getpid())
    if step.role not in (Role.DOWNLOAD, Role.BUILD):
        become(direct)
    try:
        config.load()
    except config.ConfigError as error:
        print(text("shims.unguarded", problem=error), file=sys.stderr, flush=True)
        become(direct)

    from stallguard.cli.run import guarded, leave

    # Under its typed name, the commands that the hint offers come through the shims again.
    command = argv if only_downloads and sys.platform != "win32" else direct
    leave(guarded(command, **json.loads(os.environ.get(OPTIONS) or "{}")))


def windows_main(name: str) -> NoReturn:
    """Windows has no sh to look for the real tool first."""
    for folder in os.get_exec_path():
        for suffix in os.environ.get("PATHEXT", ".EXE;.BAT;.CMD").split(";"):
            real = os.path.join(folder, name + suffix.lower())
            if folder and os.path.isfile(real) and not os.path.exists(os.path.join(folder, MARKER)):
                if GUARDED in os.environ:
                    become([real, *sys.argv[1:]])
                main(real, [name, *sys.argv[1:]])
    print(text("shims.not_found", program=name), file=sys.stderr)
    sys.exit(127)


def become(command: Sequence[str]) -> NoReturn:
    """Give way to `command`. Windows cannot replace a process, so there this one waits for it."""
    try:
        if sys.platform == "win32":
            import subprocess

            signal.signal(signal.SIGINT, lambda *_: None)  # Ctrl-C is the command's to answer.
            sys.exit(subprocess.call(launch.argv(command), close_fds=False))
        else:
            for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
                signal.signal(ignored_by_python, signal.SIG_DFL)
            os.execvp(command[0], list(command))
    except FileNotFoundError:
        print(text("shims.not_found", program=command[0]), file=sys.stderr)
        sys.exit(127)
    except (OSError, ValueError) as error:
        print(text("shims.cannot_run", program=command[0], problem=error), file=sys.stderr)
        sys.exit(126)
