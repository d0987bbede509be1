"""What the shims do differently on Windows and macOS. Each decision is a plain function."""

import contextlib
import os
import sys
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path, PureWindowsPath

from stallguard.process import node_launcher

_HOMEBREW_BASHES = ("/opt/homebrew/bin/bash", "/usr/local/bin/bash")
_HIDE_LOCALE = "/usr/bin/env -S -u LC_ALL sg_locale=${LC_ALL} sg_options=${SHELLOPTS}"
# cmd runs the first three, PowerShell also the fourth, and Git Bash the first and the last.
_WINDOWS_SUFFIXES = (".exe", ".cmd", ".bat", ".ps1", "")


def windows_programs(names: Iterable[str], folders: Iterable[str]) -> dict[str, str]:
    """The program that every shell would run for each name, if an .exe can stand in for it.

    That is another .exe, or one of Node's launchers. Any other script gets no shim: conda.bat has
    to run in the caller's own cmd, and Git Bash runs `mvn` where the others run mvn.cmd.
    """
    wanted = {name + suffix: name for name in names for suffix in _WINDOWS_SUFFIXES}
    first: dict[str, Path] = {}
    for folder in folders:
        with contextlib.suppress(OSError):  # One listing is much quicker than a test for each name.
            files = {each.name.lower() for each in os.scandir(folder) if each.is_file()}
            for file in filter(files.__contains__, wanted):
                first.setdefault(wanted[file], Path(folder, file))
    return {name: str(path) for name, path in first.items() if _allows_shim(path)}


def _allows_shim(path: Path) -> bool:
    if path.suffix == ".cmd":
        return node_launcher.script_of(str(path)) is not None
    # Git Bash converts paths in the arguments of a shim, but not in those of MSYS2's own programs.
    return path.suffix == ".exe" and not path.with_name("msys-2.0.dll").exists()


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
    programs: Mapping[str, str],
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
