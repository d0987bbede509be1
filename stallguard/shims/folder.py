"""Write the folder of shims, and say which variables put it in front of a program."""

import contextlib
import hashlib
import os
import shlex
import shutil
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import platformdirs

from stallguard import config
from stallguard.channels import download_verbs
from stallguard.locales import fill
from stallguard.shims import GUARDED, MARKER, PYTHON_TOOLS

PACKAGE = Path(__file__).parent.parent
TEMPLATES = Path(__file__).with_name("templates")
LOGIN = "stallguard-login.sh"
LOOPBACK = ("localhost", "127.0.0.1")


class Variables(NamedTuple):
    prefixes: dict[str, str]  # Folders that go in front of a search path.
    values: dict[str, str]

    def applied_to(self, env: Mapping[str, str]) -> dict[str, str]:
        paths = {
            name: os.pathsep.join(filter(None, (folder, env.get(name))))
            for name, folder in self.prefixes.items()
        }
        return {**env, **paths, **self.values}


def install() -> Variables:
    """Make sure of shims for the tools now on PATH. A folder is named by its content."""
    tools = _tools_on_path()
    digest = hashlib.sha256(repr(_files(Path(), tools)).encode()).hexdigest()[:12]
    folder = platformdirs.user_cache_path("stallguard", appauthor=False) / f"shims-{digest}"
    files = _files(folder, tools)
    for name, content in files.items():
        if not (folder / name).exists():  # Also mends a folder that a cache cleaner has thinned.
            _write(folder / name, content)

    values = {"STALLGUARD_SHIMS": str(folder), "BASH_ENV": _unexpanded(folder / LOGIN)}
    earlier = os.environ.get("BASH_ENV", "")
    if earlier and not earlier.endswith(LOGIN):
        values["STALLGUARD_BASH_ENV"] = earlier
    # Agents change directory, and DSH hides its own variables from the commands that it runs.
    if os.environ.keys() & {"STALLGUARD_CONFIG", "DSH_HOME"}:
        values["STALLGUARD_CONFIG"] = str(config.location().absolute())
    return Variables({"PATH": str(folder / "bin"), "PYTHONPATH": str(folder / "python")}, values)


def shell_word(path: str) -> str:
    """A folder as bash must be told it on PATH. Git Bash wants C:\\x as /c/x."""
    return f'"$(cygpath -u {shlex.quote(path)})"' if sys.platform == "win32" else shlex.quote(path)


def _tools_on_path() -> dict[str, frozenset[str] | None]:
    """A shim for an absent tool would mislead every script that asks `command -v wget`."""
    real = [folder for folder in os.get_exec_path() if not Path(folder, MARKER).exists()]
    verbs = download_verbs()
    verbs["pip3"] = verbs["pip"]
    return {name: verbs[name] for name in verbs if shutil.which(name, path=os.pathsep.join(real))}


def _files(folder: Path, tools: dict[str, frozenset[str] | None]) -> dict[str, str]:
    """Each file's text by its name. The marker is first, so that no shim is ever without it."""
    launcher = str(folder / "guard.py")
    verbs = download_verbs()
    files = {
        f"bin/{MARKER}": "",
        "guard.py": _launcher("main(sys.argv[1], sys.argv[2:])"),
        LOGIN: _template("login.sh", bin=shell_word(str(folder / "bin"))),
        "python/sitecustomize.py": _template(
            "sitecustomize.py.tmpl",
            verbs={name: sorted(verbs[name] or ()) for name in PYTHON_TOOLS},
            guard=ascii([sys.executable, "-E", launcher]),
            guarded=ascii(GUARDED),
            package=ascii(str(PACKAGE)),
        ),
    }
    for name, phrases in tools.items():
        if sys.platform == "win32":
            files[f"bin/{name}.exe"] = _launcher(f"windows_main({name!r})")
        else:
            files[f"bin/{name}"] = _shim(name, phrases, launcher)
    return files


def _launcher(call: str) -> str:
    return _template("launcher.py.tmpl", root=ascii(str(PACKAGE.parent)), call=call)


def _shim(name: str, phrases: frozenset[str] | None, launcher: str) -> str:
    hosts = [f"{scheme}{host}" for scheme in ("", "http://", "https://") for host in LOOPBACK]
    return _template(
        "shim.sh",
        # dash drops variables such as npm_config_@scope:registry. With -p, bash reads no BASH_ENV.
        interpreter="/bin/bash -p" if os.path.exists("/bin/bash") else "/bin/sh",
        name=name,
        marker=MARKER,
        guarded=GUARDED,
        downloads="*" if phrases is None else " | ".join(map(_pattern, sorted(phrases))),
        loopback=" | ".join(f"{host} | {host}[:/]*" for host in hosts),
        local='sg_is_local "$@"' if name in ("curl", "wget") else "false",
        python=shlex.quote(sys.executable),
        package=shlex.quote(str(PACKAGE)),
        launcher=shlex.quote(launcher),
    )


def _pattern(phrase: str) -> str:
    """A `case` pattern for " $* " that holds the phrase's words in order; `-` is any option."""
    if not phrase:
        return '"  " | " -"*'
    words = "*".join(shlex.quote(f" {word}") for word in phrase.split())
    return f"*{words}*" if phrase.endswith("-") else f"*{words}' '*"


def _template(file: str, /, **values: object) -> str:
    return fill((TEMPLATES / file).read_text(encoding="utf-8"), values)


def _unexpanded(path: Path) -> str:
    """bash expands BASH_ENV as if it stood in double quotes."""
    return "".join(f"\\{sign}" if sign in "$`\\" else sign for sign in path.as_posix())


def _write(path: Path, content: str) -> None:
    """Whole or not at all: another shell may be starting at the same moment."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
        draft = Path(scratch, path.name)
        if path.suffix == ".exe":
            _write_exe(draft, content)
        else:
            draft.write_bytes(os.fsencode(content))
            draft.chmod(0o755)
        with contextlib.suppress(FileExistsError):  # Windows, when the other shell was first.
            draft.rename(path)


def _write_exe(path: Path, script: str) -> None:
    """A launcher like pip's own. A .cmd file would have cmd.exe read ^, & and % in arguments."""
    from distlib.scripts import ScriptMaker  # type: ignore[import-untyped, unused-ignore]

    maker = ScriptMaker(None, str(path.parent))
    maker.variants = {""}
    maker.script_template = script.replace("%", "%%")
    maker.make(f"{path.stem} = unused:unused", {"interpreter_args": ["-E"]})
