"""What the shims do differently on Windows and macOS. Each decision is a plain function."""

import os
import sys
from collections.abc import Callable, Mapping
from pathlib import PureWindowsPath

_HOMEBREW_BASHES = ("/opt/homebrew/bin/bash", "/usr/local/bin/bash")


def shim_shell(
    system: str = sys.platform,
    env: Mapping[str, str] = os.environ,
    exists: Callable[[str], bool] = os.path.exists,
) -> str | None:
    """What runs a shim, as its first line names it. None if Python has to.

    bash is preferred, because dash drops variables such as `npm_config_@scope:registry`. With -p,
    it reads no BASH_ENV. But macOS removes all DYLD_ variables when one of its own shells starts.
    """
    if system == "darwin":
        if bash := next(filter(exists, _HOMEBREW_BASHES), None):
            return f"{bash} -p"
        if any(name.startswith("DYLD_") for name in env):
            return None
    return "/bin/bash -p" if exists("/bin/bash") else "/bin/sh"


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
