"""Write the folder of shims, and say which variables put it in front of a program."""

import contextlib
import os
import sys
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import platformdirs

from stallguard import config, shims
from stallguard.channels.spec import SHIM_MARKER
from stallguard.shims import files, systems


class Variables(NamedTuple):
    prefixes: dict[str, str]  # Folders that go in front of a search path.
    values: dict[str, str]

    def applied_to(self, env: Mapping[str, str]) -> dict[str, str]:
        paths = {
            name: os.pathsep.join(filter(None, (folder, env.get(name))))
            for name, folder in self.prefixes.items()
        }
        return {**env, **paths, **self.values}


def is_in_use(env: Mapping[str, str]) -> bool:
    """Whether shims are first on this PATH already."""
    return shims.FOLDER in env and Path(os.get_exec_path(env)[0], SHIM_MARKER).exists()


def install(env: Mapping[str, str] = os.environ) -> Variables:
    """Write shims for the tools on `env`'s PATH, unless they exist already."""
    found = installed_tools(env)
    bash_env = env.get("BASH_ENV", "")
    is_ours = bash_env.endswith(files.BASH_ENV)
    folder = _write_folder(files.contents(found, "" if is_ours else bash_env))

    values = {shims.FOLDER: folder.as_posix()}
    values["BASH_ENV"] = bash_env if is_ours else _unexpanded(folder / files.BASH_ENV)
    # Agents change directory, and DSH hides its own variables from the commands that it runs.
    if env.keys() & {"STALLGUARD_CONFIG", "DSH_HOME"} & os.environ.keys():
        values["STALLGUARD_CONFIG"] = str(config.location().absolute())
    if sys.platform == "win32":
        values |= systems.git_bash_for_claude_code(found, env)
        values[shims.SHELL] = env.get(shims.SHELL, "powershell")
    return Variables({"PATH": str(folder / "bin"), "PYTHONPATH": str(folder / "python")}, values)


def real_folders(env: Mapping[str, str] = os.environ) -> list[str]:
    """The folders on PATH, without those of shims."""
    folders = filter(os.path.isabs, os.get_exec_path(env))
    return [each for each in folders if not os.path.exists(os.path.join(each, SHIM_MARKER))]


def installed_tools(env: Mapping[str, str] = os.environ) -> dict[str, str]:
    """A shim for a missing tool would mislead every script that asks `command -v wget`."""
    names, folders = files.shimmed_tools(), real_folders(env)
    if sys.platform == "win32":
        return systems.windows_programs(names, folders)
    found = {
        name: next(filter(_is_program, (f"{folder}/{name}" for folder in folders)), None)
        for name in names
    }
    return {name: real for name, real in found.items() if real}


def _is_program(path: str) -> bool:
    """shutil.which is five times slower, and `run` looks for every tool before each line."""
    return os.access(path, os.X_OK) and not os.path.isdir(path)


def _write_folder(contents: Mapping[str, str]) -> Path:
    """A folder is named after its content, so a session never sees its shims change.

    It is not in the cache, because CMake and configure save a shim's path for later builds.
    """
    home = platformdirs.user_data_path("stallguard", appauthor=False)
    # No mode is given: on Windows, a private folder would lock out a sandbox's own account.
    home.mkdir(parents=True, exist_ok=True)
    checksum = zlib.crc32(os.fsencode("\0".join([*contents, *contents.values()])))
    # Microsoft Store Python redirects writes to AppData. Other programs need the real place.
    folder = Path(os.path.realpath(home), f"shims-{checksum:08x}")
    for name, text in contents.items():
        if not os.path.exists(f"{folder}/{name}"):
            _write(folder / name, text)
    return folder


def _write(path: Path, text: str) -> None:
    """The file appears complete or not at all: another shell may be starting at this moment."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{os.urandom(4).hex()}-{path.name}")
    if path.suffix == ".exe":
        write_exe(draft, text)
    else:
        draft.write_bytes(os.fsencode(text))
        draft.chmod(0o755)
    with contextlib.suppress(FileExistsError):  # On Windows, if the other shell was first.
        draft.rename(path)
    draft.unlink(missing_ok=True)


def write_exe(path: Path, script: str) -> None:
    """A launcher like pip's own. With a .cmd file, cmd.exe would act on ^, & and % in arguments."""
    from distlib.scripts import ScriptMaker  # type: ignore[import-untyped, unused-ignore]

    maker = ScriptMaker(None, str(path.parent))
    maker.variants, maker.clobber, maker.executable = {""}, True, files.BASE_PYTHON
    maker.script_template = script.replace("%", "%%")
    maker.make(f"{path.stem} = unused:unused", {"interpreter_args": ["-I", "-S"]})


def _unexpanded(path: Path) -> str:
    """bash expands BASH_ENV as if it stood in double quotes."""
    return "".join(f"\\{sign}" if sign in "$`\\" else sign for sign in path.as_posix())
