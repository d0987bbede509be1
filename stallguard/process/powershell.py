"""Start a line in PowerShell so that it behaves as it would in other shells."""

import contextlib
import re
import sys
import threading
from collections.abc import Iterator, Sequence

# Windows PowerShell writes to a pipe in the console's code page, while most tools write UTF-8.
_UTF8 = "try { [Console]::OutputEncoding = [Text.UTF8Encoding]::new() } catch {}\n"
# -Command would turn every failing status into 1. `Exit` is no command, so it adds no step.
_KEEP_STATUS = "\n\nif (-not $?) { exit $(if ($LASTEXITCODE) { $LASTEXITCODE } else { 1 }) }"
# One token: a here-string, a string, an escape, a comment, an operator, a # inside a word, or
# any other character.
_TOKEN = (
    r"""(?s)@'\r?\n.*?\n'@|@"\r?\n.*?\n"@|'[^']*'|"(?:[^"`]|`.)*"|`\r?.|<#.*?#>"""
    r"|(?<![^\s;])#[^\n]*|(?:&&|\|\|?)\s*|[\w/.=-]#+|."
)
_CONDITIONS = {"&&": "$?", "||": "-not $?"}

_lock = threading.Lock()
_code_pages: list[int] = []  # What the console had when each running line started.


def argv(program: str, line: str, system: str = sys.platform) -> list[str]:
    options = ["-NoProfile"]
    if re.search(r"(?i)powershell(\.exe)?$", program):  # Version 5.1. Later ones are named pwsh.
        # Its default policy blocks local scripts, and some tools are one. This is version 7's.
        options += ["-ExecutionPolicy", "RemoteSigned"]
        line = without_chains(line)
    prelude = _UTF8 if system == "win32" else ""
    return [program, *options, "-Command", prelude + line + _KEEP_STATUS]


@contextlib.contextmanager
def code_page_restored(words: Sequence[str]) -> Iterator[None]:
    """Run `words` in this block. Setting PowerShell's encoding changes the console's code page.

    The line cannot change it back by itself, because it may be killed.
    """
    if sys.platform == "win32" and words[-1].startswith(_UTF8):
        from ctypes import windll

        with _lock:
            _code_pages.append(windll.kernel32.GetConsoleOutputCP())
        try:
            yield
        finally:
            with _lock:
                code_page = _code_pages.pop()
                if not _code_pages:  # Only the first line saw the user's own code page.
                    windll.kernel32.SetConsoleOutputCP(code_page)
    else:
        yield


def without_chains(line: str) -> str:
    """Version 5.1 has no `&&` or `||`, so `a && b` becomes `a ; if ($?) { b }`."""
    if "&&" not in line and "||" not in line:
        return line
    parts = []
    open_ifs = [False]  # For each level of brackets: whether we have opened an `if` there.
    for token in re.findall(_TOKEN, line):
        condition = _CONDITIONS.get(token.strip())
        ends_statement = token in (";", "\n", ")", "}") or token.startswith("#")
        if open_ifs[-1] and (condition or ends_statement):
            parts.append(" } ")
            open_ifs[-1] = False
        parts.append(f"; if ({condition}) {{ " if condition else token)
        if condition:
            open_ifs[-1] = True
        elif token in ("(", "{"):
            open_ifs.append(False)
        elif token in (")", "}") and len(open_ifs) > 1:
            open_ifs.pop()
    return "".join(parts) + (" }" if open_ifs[-1] else "")
