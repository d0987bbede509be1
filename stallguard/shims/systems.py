"""What the shims do differently on Windows and macOS. Each decision is a plain function."""

import contextlib
import os
import sys
from collections.abc import Callable, Mapping
from pathlib import PureWindowsPath

_HOMEBREW_BASHES = ("/opt/homebrew/bin/bash", "/usr/local/bin/bash")
_HIDE_LOCALE = "/usr/bin/env -S -u LC_ALL sg_locale=${LC_ALL}"


def shim_shell(
    system: str = sys.platform,
    env: Mapping[str, str] = os.environ,
    exists: Callable[[str], bool] = os.path.exists,
) -> str | None:
    """What runs a shim, as its first line names it. None if Python has to.

    bash is preferred, because dash drops variables such as `npm_config_@scope:registry`. With -p,
    it reads no BASH_ENV. But macOS removes all DYLD_ variables when one of its own shells starts.
    """
    bash = "/bin/bash"
    if system == "darwin":
        bash = next(filter(exists, _HOMEBREW_BASHES), bash)
        if bash == "/bin/bash" and any(name.startswith("DYLD_") for name in env):
            return None
    if not exists(bash):
        return "/bin/sh"
    # bash warns as it starts if LC_ALL names a missing locale, so `env` hides that variable.
    return f"{_HIDE_LOCALE} {bash} -p" if system == "linux" and _can_hide_locale() else f"{bash} -p"


def _can_hide_locale() -> bool:
    """BusyBox's env has no -S, and GNU's has had it since 2018."""
    with contextlib.suppress(OSError), open(_HIDE_LOCALE.split()[0], "rb") as program:
        return b"split-string" in program.read()
    return False


def git_bash_for_claude_code(
    programs: Mapping[str, str | None],
    env: Mapping[str, str],
    exists: Callable[[str], bool] = os.path.exists,
) -> dict[str, str]:
    """On Windows, Claude Code looks for bash beside the first git on PATH, which is our shim."""
    variable = "CLAUDE_CODE_GIT_BASH_PATH"
    if not (real_git := programs.get("git")) or variable in env:
        return {}
    # git.exe is in Git\cmd, Git\bin or Git\mingw64\bin.
    bashes = (str(home / "bin" / "bash.exe") for home in PureWindowsPath(real_git).parents)
    return {variable: bash} if (bash := next(filter(exists, bashes), None)) else {}
