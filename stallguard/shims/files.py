"""The text of each file in a folder of shims.

bin/TOOL      the shim of each tool that is installed
python/       on PYTHONPATH, for tools that are Python programs
BASH_ENV      puts bin/ back on PATH as a login shell starts
"""

import functools
import os
import shlex
import sys
from collections.abc import Mapping

from stallguard import channels, locales, shims
from stallguard.channels.spec import SHIM_MARKER
from stallguard.process.launch import LAUNCHER
from stallguard.shims import systems

BASH_ENV = "stallguard-bash-env.sh"
# A shim that is written in Python starts with this one, which outlives our virtualenv.
BASE_PYTHON: str = getattr(sys, "_base_executable", sys.executable)

_TEMPLATES = os.path.join(os.path.dirname(__file__), "templates")


@functools.cache
def shimmed_tools() -> dict[str, frozenset[str] | None]:
    """Each tool that can have a shim, with the phrases that may mean a download."""
    tools, verbs = channels.tools(), channels.download_verbs()
    return {name: verbs[name] for name in verbs if not tools[name].is_shell_code}


def contents(installed: Mapping[str, str], bash_env: str) -> dict[str, str]:
    """By each file's path in the folder. `installed` has the real program of each tool.

    `bash_env` is the user's own. The marker comes first, so that no shim is ever without it.
    """
    # With -I and -S, Python starts faster, and reads none of the user's settings.
    launcher = [sys.executable, "-I", "-S", LAUNCHER, _import_path()]
    verbs, tools = shimmed_tools(), channels.tools()
    files = {
        f"bin/{SHIM_MARKER}": "",
        BASH_ENV: _bash_env(bash_env),
        "python/sitecustomize.py": _template(
            "sitecustomize.py.tmpl",
            verbs={name: sorted(verbs[name] or ()) for name in verbs if tools[name].python},
            launcher=ascii(launcher),
            guarded=ascii(shims.GUARDED),
        ),
    }
    if sys.platform != "win32" and (shell := systems.shim_shell()):
        return files | {
            f"bin/{name}": _shell_shim(name, real, shell, shlex.join(launcher))
            for name, real in installed.items()
        }
    script = _template(
        "shim.py.tmpl", found=ascii(installed), launcher=ascii(launcher), marker=ascii(SHIM_MARKER)
    )
    if sys.platform == "win32":
        return files | {f"bin/{name}.exe": script for name in installed}
    return files | {f"bin/{name}": f"#!{BASE_PYTHON} -IS\n{script}" for name in installed}


def _import_path() -> str:
    """The folders that hold us and our libraries, which -I and -S leave out."""
    from importlib.util import find_spec

    specs = map(find_spec, ("stallguard", "platformdirs", "psutil"))
    homes = [
        os.path.dirname(os.path.dirname(spec.origin)) for spec in specs if spec and spec.origin
    ]
    others = [path for path in sys.path if path.endswith(("site-packages", "dist-packages"))]
    return os.pathsep.join(dict.fromkeys([*homes, *others]))


def _bash_env(own: str) -> str:
    """It is one line, because `bash -v` prints what it reads."""
    folder = f"${shims.FOLDER}/bin"
    if sys.platform == "win32":  # Git Bash puts its own git and curl first, in every shell.
        is_displaced, folder = "[[ $PATH == /mingw* ]]", f"/${{{shims.FOLDER}/:}}/bin"  # /C/Users
    else:
        is_displaced = f'shopt -q login_shell && [[ $PATH != "{folder}":* ]]'
    put_back = f'[[ ${{{shims.FOLDER}-}} ]] && {is_displaced} && PATH="{folder}:$PATH"'
    name_shell = f"[[ ${{{shims.SHELL}-}} ]] && {shims.SHELL}=bash"
    # bash expands BASH_ENV as if it stood in double quotes.
    quoted = '"' + own.replace('"', '\\"') + '"'
    chained = f"; [ ! -f {quoted} ] || . {quoted}" if own else ""
    return f"{{ {put_back}; {name_shell}; :; }} 2>&-{chained}\n"  # `bash -x` shows nothing.


@functools.cache
def _shell_shim(name: str, real: str, shell: str, launcher: str) -> str:
    phrases = shimmed_tools()[name]
    tool = channels.tool_of(channels.Step(channels.Role.OTHER, name))
    return _template(
        "shim.sh",
        interpreter=shell,
        name=name,
        found=shlex.quote(real),
        launcher=launcher,
        python=shlex.quote(sys.executable),
        script=shlex.quote(LAUNCHER),
        marker=SHIM_MARKER,
        guarded=shims.GUARDED,
        downloads="*" if phrases is None else " | ".join(map(_pattern, sorted(phrases))),
        local='sg_is_local "$@"' if tool.output_is_file else "false",
    )


def _pattern(phrase: str) -> str:
    """A `case` pattern for " $* " that has the phrase's words in order. `-` is any option."""
    if not phrase:
        return '"  " | " -"*'
    words = "*".join(shlex.quote(f" {word}") for word in phrase.split())
    return f"*{words}*" if phrase.endswith("-") else f"*{words}' '*"


def _template(name: str, /, **values: object) -> str:
    return locales.fill(_read(name), values)


@functools.cache
def _read(template: str) -> str:
    with open(os.path.join(_TEMPLATES, template), encoding="utf-8") as file:
        return file.read()
