"""The text of each file in a folder of shims.

bin/TOOL          the shim of each tool that is installed
only/TOOL/TOOL    the shim of each known tool, alone in a folder; see hook.sh
python/           on PYTHONPATH, for tools that are Python programs
"""

import shlex
import sys
from collections.abc import Collection
from pathlib import Path

from stallguard import channels, locales, shims
from stallguard.channels import registry
from stallguard.channels.spec import SHIM_MARKER, START_PATH
from stallguard.parsing.git_bash import as_bash_path
from stallguard.process.start import MARKER
from stallguard.shims import systems

PACKAGE = Path(__file__).parent.parent
TEMPLATES = Path(__file__).with_name("templates")
HOOK, BASH_ENV = "hook.sh", "stallguard-bash-env.sh"
# The shell's hook looks at this many commands of a script, which takes it about 50 ms in all.
MOST_HOOK_CALLS = 2000

_LOOPBACK = ("localhost", "127.0.0.1")
_PYTHON_OPTIONS = ("-I", "-S")


def shimmed_tools() -> dict[str, frozenset[str] | None]:
    """Each tool that can have a shim, with the phrases that may mean a download."""
    tools, verbs = channels.tools(), channels.download_verbs()
    return {name: verbs[name] for name in verbs if not tools[name].is_shell_code}


def contents(folder: Path, installed: Collection[str], lang: str) -> dict[str, str]:
    """By each file's path in `folder`. Markers come first, so that no shim is ever without one."""
    launcher = [sys.executable, *_PYTHON_OPTIONS, str(folder / shims.LAUNCHER)]
    needed = [sys.executable, launcher[-1], str(PACKAGE / "__init__.py")]
    unseen = locales.text("shims.unseen", lang, folder=PACKAGE, python=sys.executable)
    verbs, movable = shimmed_tools(), _movable_tools()
    places = [("bin", name) for name in installed] + [(f"only/{name}", name) for name in movable]
    files = {f"{place}/{SHIM_MARKER}": "" for place in ("bin", *(place for place, _ in places))}
    files |= {
        shims.LAUNCHER: _launcher("main"),
        # One line, because `bash -v` prints what it reads before we can stop it.
        BASH_ENV: f"{{ . {shlex.quote((folder / 'bash_env.sh').as_posix())}; }} 9>&2 2>/dev/null\n",
        "bash_env.sh": _template("bash_env.sh", hook=shlex.quote((folder / HOOK).as_posix())),
        HOOK: _template(
            HOOK,
            root=shlex.quote(as_bash_path(str(folder))),
            tools=" ".join(movable),
            hook=HOOK,
            marker=SHIM_MARKER,
            guarded=shims.GUARDED,
            shell=shims.SHELL,
            called=shims.CALLED,
            startPath=START_PATH,
            mostCalls=MOST_HOOK_CALLS,
        ),
        "python/sitecustomize.py": _template(
            "sitecustomize.py.tmpl",
            verbs={name: sorted(verbs[name] or ()) for name in verbs if name not in movable},
            libraries=" ".join(each.python_libraries for each in registry.channels()).split(),
            launcher=ascii(launcher),
            needed=ascii(needed),
            unseen=ascii(unseen),
            guarded=ascii(shims.GUARDED),
            watched=ascii(MARKER),
        ),
    }
    if sys.platform == "win32":
        return files | {f"{place}/{name}.exe": _launcher("main_by_name") for place, name in places}
    if not (shell := systems.shim_shell()):
        script = f"#!{sys.executable} -IS\n{_launcher('main_by_name')}"
        return files | {f"{place}/{name}": script for place, name in places}
    shared = {
        "interpreter": shell,
        "launcher": shlex.join(launcher),
        "installed": " && ".join(f"[ -e {shlex.quote(path)} ]" for path in needed),
        "unseen": shlex.quote(unseen),
    }
    return files | {f"{at}/{name}": _shell_shim(name, verbs[name], **shared) for at, name in places}


def powershell_hook() -> str:
    """What hook.sh is to bash."""
    return _template("hook.ps1", tools=" ".join(_movable_tools()), folder=shims.FOLDER)


def _movable_tools() -> list[str]:
    """Python tools need no shim in front, so `which pip` can go on naming a virtualenv's."""
    tools = channels.tools()
    return [name for name in shimmed_tools() if not tools[name].python]


def _launcher(entry: str) -> str:
    """It names the folders that hold us and our libraries, which -I and -S leave out."""
    import platformdirs
    import psutil

    homes = [PACKAGE.parent, *(Path(each.__path__[0]).parent for each in (platformdirs, psutil))]
    others = [path for path in sys.path if path.endswith(("site-packages", "dist-packages"))]
    paths = list(dict.fromkeys([*map(str, homes), *others]))
    return _template("launcher.py.tmpl", paths=ascii(paths), entry=entry)


def _shell_shim(name: str, phrases: frozenset[str] | None, **values: str) -> str:
    hosts = [f"{scheme}{host}" for scheme in ("", "http://", "https://") for host in _LOOPBACK]
    tool = registry.find_tool(name)
    return _template(
        "shim.sh",
        name=name,
        called=shims.CALLED,
        marker=SHIM_MARKER,
        guarded=shims.GUARDED,
        downloads="*" if phrases is None else " | ".join(map(_pattern, sorted(phrases))),
        loopback=" | ".join(f"{host} | {host}[:/]*" for host in hosts),
        local='sg_is_local "$@"' if tool and tool[1].output_is_file else "false",
        **values,
    )


def _pattern(phrase: str) -> str:
    """A `case` pattern for " $* " that has the phrase's words in order. `-` is any option."""
    if not phrase:
        return '"  " | " -"*'
    words = "*".join(shlex.quote(f" {word}") for word in phrase.split())
    return f"*{words}*" if phrase.endswith("-") else f"*{words}' '*"


def _template(file: str, /, **values: object) -> str:
    return locales.fill((TEMPLATES / file).read_text(encoding="utf-8"), values)
