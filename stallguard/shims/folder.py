"""Write the folder of shims, and say which variables put it in front of a program."""

import contextlib
import hashlib
import os
import shutil
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import platformdirs

from stallguard import config, locales, shims
from stallguard.channels.spec import SHIM_MARKER, START_FOLDER, START_NAMES, START_PATH
from stallguard.parsing.git_bash import as_bash_path
from stallguard.shims import files, systems

_DIGEST_LENGTH = 12


class Variables(NamedTuple):
    prefixes: dict[str, str]  # Folders that go in front of a search path.
    values: dict[str, str]

    @property
    def hook(self) -> str:
        """The file that bash or zsh reads to keep the shims in front."""
        return Path(self.values[shims.FOLDER], files.HOOK).as_posix()

    def applied_to(self, env: Mapping[str, str]) -> dict[str, str]:
        paths = {
            name: os.pathsep.join(filter(None, (folder, env.get(name))))
            for name, folder in self.prefixes.items()
        }
        return {**env, **paths, **self.values}


def install(env: Mapping[str, str] = os.environ, lang: str | None = None) -> Variables:
    """Write shims for the tools on `env`'s PATH, unless they exist already."""
    real = [each for each in os.get_exec_path(env) if not Path(each, SHIM_MARKER).exists()]
    # A shim for a missing tool would mislead every script that asks `command -v wget`.
    found = {name: shutil.which(name, path=os.pathsep.join(real)) for name in files.shimmed_tools()}
    folder = _write_folder([name for name in found if found[name]], locales.language(lang))

    values = {
        shims.FOLDER: str(folder),
        START_FOLDER: os.getcwd(),
        START_NAMES: " ".join(filter(str.isidentifier, env)),
        START_PATH: ":".join(map(as_bash_path, real)),
        "BASH_ENV": _unexpanded(folder / files.BASH_ENV),
    }
    if (earlier := env.get("BASH_ENV")) and not earlier.endswith(files.BASH_ENV):
        values["STALLGUARD_BASH_ENV"] = earlier
    # Agents change directory, and DSH hides its own variables from the commands that it runs.
    if os.environ.keys() & {"STALLGUARD_CONFIG", "DSH_HOME"}:
        values["STALLGUARD_CONFIG"] = str(config.location().absolute())
    if sys.platform == "win32":
        values |= systems.git_bash_for_claude_code(found, env)
    return Variables({"PATH": str(folder / "bin"), "PYTHONPATH": str(folder / "python")}, values)


def _write_folder(installed: list[str], lang: str) -> Path:
    """A folder is named after its content, so a session never sees its shims change."""
    cache = platformdirs.user_cache_path("stallguard", appauthor=False, ensure_exists=True)
    # Microsoft Store Python redirects writes to AppData. Other programs need the real place.
    cache = Path(os.path.realpath(cache))
    digest = hashlib.sha256(ascii(files.contents(cache, installed, lang)).encode()).hexdigest()
    folder = cache / f"shims-{digest[:_DIGEST_LENGTH]}"
    # Each file is checked, because a cache cleaner may have removed some.
    contents = files.contents(folder, installed, lang).items()
    if missing := {folder / name: text for name, text in contents if not (folder / name).exists()}:
        with tempfile.TemporaryDirectory(dir=cache) as scratch:
            _write_all(missing, Path(scratch))
    return folder


def _write_all(contents: Mapping[Path, str], scratch: Path) -> None:
    """Each file appears complete or not at all: another shell may be starting at this moment."""
    exe = scratch / "shim.exe"
    for path, text in contents.items():
        draft = scratch / path.name
        if path.suffix == ".exe":  # They are all the same: each goes by the name that it was given.
            if not exe.exists():
                write_exe(exe, text)
            shutil.copyfile(exe, draft)
        else:
            draft.write_bytes(os.fsencode(text))
            draft.chmod(0o755)
        path.parent.mkdir(parents=True, exist_ok=True)
        with contextlib.suppress(FileExistsError):  # On Windows, if the other shell was first.
            draft.rename(path)


def write_exe(path: Path, script: str) -> None:
    """A launcher like pip's own. With a .cmd file, cmd.exe would act on ^, & and % in arguments."""
    from distlib.scripts import ScriptMaker  # type: ignore[import-untyped, unused-ignore]

    maker = ScriptMaker(None, str(path.parent))
    maker.variants, maker.clobber = {""}, True
    maker.script_template = script.replace("%", "%%")
    maker.make(f"{path.stem} = unused:unused", {"interpreter_args": ["-I", "-S"]})


def _unexpanded(path: Path) -> str:
    """bash expands BASH_ENV as if it stood in double quotes."""
    return "".join(f"\\{sign}" if sign in "$`\\" else sign for sign in path.as_posix())
