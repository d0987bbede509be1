"""Programs whose arguments hold further commands: bash -c, cmd /c, eval, find -exec."""

import base64
import contextlib
import itertools
import re
from collections.abc import Iterator, Sequence

from stallguard.parsing.arguments import split
from stallguard.parsing.step import Step
from stallguard.parsing.wrappers import POSIX_SHELLS, POWERSHELLS

_PWSH_VALUED = """-executionpolicy -ep -encodedcommand -ec -file -workingdirectory -wd -windowstyle
    -version -inputformat -outputformat -command"""
_START_VALUED = """-filepath -argumentlist -args -workingdirectory -verb -windowstyle -credential
    -redirectstandardoutput -redirectstandarderror -redirectstandardinput"""
_SCRIPT_OPTIONS = ("-c", "--command", "-S", "--split-string")


def script_in(step: Step, stdin: str | None) -> tuple[str, str] | None:
    """The script that a step hands to a shell, and that shell's dialect."""
    name, words = step.tool, step.argv[step.start :]
    if name in POSIX_SHELLS:
        own = split(words, 0, ("-o", "-O", "--rcfile", "--init-file"), limit=1)
        if own.has("-n"):
            return None
        if own.has("-c"):
            return "".join(own.operands), "posix"
        reads_stdin = own.has("-s") or own.operands in ((), ("-",))
        return (stdin, "posix") if stdin and reads_stdin else None
    if name in ("su", "runuser", "flock", "env", "script", "-c"):
        given = split(step.argv, step.program, _SCRIPT_OPTIONS).values(*_SCRIPT_OPTIONS)
        return (given[0], "posix") if given else None
    if name in ("eval", "watch"):
        own = split(words, 0, ("-n", "--interval"), limit=1)
        return (" ".join(words[own.positions[0] :]), "posix") if own.operands else None
    if name in ("iex", "invoke-expression"):
        return " ".join(word for word in words if word.lower() != "-command"), "powershell"
    if name in POWERSHELLS:
        return _powershell_script(name, words), "powershell"
    if name == "cmd":
        rest = itertools.dropwhile(lambda word: word.lower().lstrip("/") not in ("c", "k"), words)
        return _from_cmd(list(rest)[1:]), "posix"
    return None


def commands_in(step: Step) -> Iterator[tuple[str, ...]]:
    """The commands that a step starts without a shell."""
    words = step.argv[step.start :]
    if step.tool == "find":
        rest = iter(words)
        for word in rest:
            if word in ("-exec", "-execdir"):
                yield tuple(itertools.takewhile(lambda word: word not in (";", "+"), rest))
    elif step.tool in ("start-process", "saps", "start"):
        own = split(words, 0, _START_VALUED.split(), "cmdlet")
        given = [*own.values("-filepath"), *own.operands]
        listed = " ".join([*own.values("-argumentlist", "-args"), *given[1:]])
        yield (*given[:1], *listed.replace(",", " ").split())


def _powershell_script(name: str, words: Sequence[str]) -> str:
    own = split(words, 0, _PWSH_VALUED.split(), "cmdlet", limit=1)
    for option, value, span in own.options:
        if option == "-command":
            return " ".join(words[span.start + 1 :])
        if option in ("-encodedcommand", "-ec"):
            with contextlib.suppress(ValueError):
                return base64.b64decode(value or "").decode("utf-16-le")
        if option == "-file":
            return ""
    # Without an option, Windows PowerShell takes a command and pwsh a file.
    return " ".join(words[own.positions[0] :]) if own.operands and name == "powershell" else ""


def _from_cmd(words: Sequence[str]) -> str:
    """cmd chains and quotes commands as POSIX does, but takes these characters as plain text."""
    line = words[0] if len(words) == 1 else " ".join(f'"{w}"' if " " in w else w for w in words)
    return re.sub(r"[\\';#`]", r"\\\g<0>", line)
