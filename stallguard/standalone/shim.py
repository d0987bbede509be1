"""What a shim runs for a call that may be a download: decide exactly, then guard it or step aside.

Every shimmed download waits for this module, so it imports the guard only once it is needed.
"""

import contextlib
import json
import os
import sys
from typing import NoReturn

from stallguard import config, shims
from stallguard.channels import Role, Step, identify, tool_of
from stallguard.channels.spec import SHIM_MARKER, only_downloads
from stallguard.locales import text
from stallguard.process import launch
from stallguard.standalone.imitate import NOT_FOUND, become, exit_like, restore_locale
from stallguard.standalone.run import guarded

_SAMPLE_BYTES = 80


def main(argv: list[str]) -> NoReturn:
    """After the launcher's name: the real program and the call as it was typed, or --watch PID."""
    restore_locale()
    if argv[1] == "--watch":
        if sys.platform != "win32" and os.fork():  # The program waits for this, so do it first.
            os._exit(0)
        from stallguard.standalone import watcher

        watcher.main(int(argv[2]))
    _guard(argv[1], argv[2:])


def main_by_name(argv: list[str]) -> NoReturn:
    """For a shim that is no shell script, and so has not looked for the real program."""
    restore_locale()
    name = os.path.basename(argv[0]).lower().removesuffix(".exe")
    if called := os.environ.pop(shims.CALLED, None):
        name = called
    if not (real := called or _find(name)):
        print(text("shims.notFound", program=name), file=sys.stderr)
        sys.exit(NOT_FOUND)
    if real.endswith(".exe") and os.environ.get(shims.SHELL) != "bash" and not called:
        name += ".exe"  # In Windows PowerShell, a hint with the bare name could mean an alias.
    if shims.GUARDED in os.environ:
        become([name, *argv[1:]], real)
    _guard(real, [name, *argv[1:]])


def _guard(real: str, argv: list[str]) -> NoReturn:
    if _lacks_interpreter(real):  # Only a shell runs such a script. What it starts has the shims.
        become(["bash" if os.environ.get(shims.SHELL) == "bash" else "sh", real, *argv[1:]])
    step = _identify(argv)
    # What `uv run` or `npx` starts may be an agent, whose own downloads still need the shims.
    # A Python tool has to be marked in any case, or sitecustomize would hand it over again.
    if only_downloads(step) or (tool_of(step).python and "run" not in argv):
        os.environ[shims.GUARDED] = str(os.getpid())
    if step.role not in (Role.DOWNLOAD, Role.BUILD):
        become(argv, real)
    try:
        os.getcwd()
        config.load()
    except FileNotFoundError:  # The current folder has been deleted, and hints and retries need it.
        become(argv, real)
    except config.ConfigError as error:
        print(text("shims.unguarded", problem=error), file=sys.stderr, flush=True)
        become(argv, real)

    options = json.loads(os.environ.get(shims.OPTIONS) or "{}")
    if os.path.isdir(folder := os.environ.get(shims.OUTER, "")):
        from stallguard.retry.mailbox import Mailbox
        from stallguard.retry.scripts import is_for_shim

        options["outer"] = outer = Mailbox(folder)
        if not is_for_shim(step, outer.read_settings().pid):
            become(argv, real)
    os.environ[launch.REAL_PROGRAM] = real
    options |= {"shell": os.environ.get(shims.SHELL), "may_print": tool_of(step).prints_file(step)}
    exit_like(guarded(argv, **options).returncode)


def _identify(argv: list[str]) -> Step:
    """Whether the output is saved takes a while to find out, and it rarely changes the answer."""
    step, if_saved = identify(argv, os.environ), identify(argv, os.environ, saved=True)
    if step.role is if_saved.role:
        return step
    from stallguard.process.readers import output_use
    from stallguard.standalone.output import is_saved

    return if_saved if is_saved(argv, output_use()) else step


def _lacks_interpreter(program: str) -> bool:
    """Whether it is text with no #! line. Shells tell text from a binary by its first bytes."""
    with contextlib.suppress(OSError), open(program, "rb", 0) as file:
        start = file.read(_SAMPLE_BYTES)
        return sys.platform != "win32" and not start.startswith(b"#!") and b"\0" not in start
    return False


def _find(name: str) -> str | None:
    """shutil.which would look in the current folder first on Windows, which shells do not."""
    is_windows = sys.platform == "win32"
    suffixes = os.environ.get("PATHEXT", ".EXE;.BAT;.CMD").split(";") if is_windows else [""]
    for folder in filter(None, os.get_exec_path()):
        for suffix in suffixes:
            real = os.path.join(folder, name + suffix.lower())
            is_program = os.path.isfile(real) and os.access(real, os.X_OK)
            if is_program and not os.path.exists(os.path.join(folder, SHIM_MARKER)):
                return real
    return None
