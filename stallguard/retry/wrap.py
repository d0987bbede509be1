"""The shell text that goes around the download steps of a POSIX line."""

import shlex
import sys
from pathlib import Path

from stallguard import shims
from stallguard.channels import tool_of
from stallguard.channels.readers import Use
from stallguard.results import ABORTED
from stallguard.retry import safety, splice
from stallguard.retry.mailbox import ABORTED_FLAG, Mailbox
from stallguard.retry.splice import Site

# Windows allows a command line 32,767 characters, and Linux an argument 131,072 bytes.
MAX_SCRIPT = 30_000 if sys.platform == "win32" else 120_000

_HERE = Path(__file__).parent

# The first function tells a program from an alias, a shell function or nothing at all, and checks
# that the line has not removed our own files. The second ends the line after an abort: the step's
# subshell exits at once, and the line's shell once the pipeline has ended. So `| tail` prints.
# Nothing that we add has a line break, so the shell's messages keep their line numbers.
_PREAMBLE = (
    'stallguard_has() {{ case $(command -v "$1") in "alias "*) false;; */*) ;; '
    "*) false;; esac && {installed}; }}; "
    'stallguard_step() {{ {inner} "$@" && return; '
    "set -- $?; [ -e {flag} ] || return $1; kill -USR1 $$; exit $1; }}; "
    f"trap 'exit {ABORTED}' USR1; "
)
_LAUNCHER = """import sys
sys.path += {paths}
from stallguard.standalone import step
step.main({folder}, sys.argv[1:])
"""


def can_guard(site: Site) -> bool:
    """Whether an inner guard may retry the step, and can end the line if it has to abort."""
    step, tool = site.step, tool_of(site.step)
    # Only the line's own guard can stop the reader of a file that was cut off.
    if tool.prints_file(step) and site.output is not Use.SAVE:
        return False
    if not tool.retry or site.subshells > 1 or not site.can_branch:
        return False
    return not safety.may_be_run(step, site.rest)


def wrapped(
    line: str, sites: list[Site], guarded: list[Site], mailbox: Mailbox, has_shims: bool
) -> str:
    """The `guarded` sites run under an inner guard, and the others leave a note if they fail."""
    folder = mailbox.folder
    note = _command("-I", "-S", _HERE / "note_failure.py", folder)
    inner = _command("-I", launcher := folder / "step.py")

    def wrap(site: Site) -> str:
        own, words = site.assignments, site.words
        if site in guarded:
            guard = f"exec {inner}" if site.is_final else "stallguard_step"
            branches = f"then {_copy(own)}{guard} {_copy(words)}; else {own}{words}"
            return f"if stallguard_has {site.program}; {branches}; fi"
        if has_shims:  # They must leave this step to the line's own guard.
            own = f"{shims.GUARDED}=$$ {own}"
        # Under `set -x`, the redirection hides the note's trace line.
        status = "0" if site.is_final else "$stallguard_status"
        noting = _copy(f"{own}{note} {status} {words} || :")
        if site.is_final:  # Nothing may follow it. Its status will be the line's.
            return f"{{ {noting}; }} 2>/dev/null && {own}{words}"
        failed = f"stallguard_status=$?; {noting}; (exit {status})"
        return f"{{ {own}{words} || {{ {failed}; }} 2>/dev/null; }}"

    script = splice.spliced(line, sites, wrap)
    if guarded:
        paths = ascii([str(_HERE.parents[1]), *filter(None, sys.path)])
        launcher.write_text(_LAUNCHER.format(paths=paths, folder=ascii(str(folder))))
        needed = (Path(sys.executable), launcher, Path(__file__))
        installed = " && ".join(f"[ -e {shlex.quote(path.as_posix())} ]" for path in needed)
        flag = shlex.quote((folder / ABORTED_FLAG).as_posix())
        script = _PREAMBLE.format(inner=inner, flag=flag, installed=installed) + script
    return script if len(script.encode()) <= MAX_SCRIPT else line


def _copy(text: str) -> str:
    return text.replace("\\\n", "")


def _command(*arguments: str | Path) -> str:
    """Git Bash takes a Windows path with forward slashes."""
    return shlex.join(Path(word).as_posix() for word in (sys.executable, *arguments))
