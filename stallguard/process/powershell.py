"""Start a line in PowerShell so that it behaves as it would in other shells."""

import re
import sys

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


def argv(program: str, line: str, system: str = sys.platform) -> list[str]:
    options = ["-NoProfile"]
    if re.search(r"(?i)powershell(\.exe)?$", program):  # Version 5.1. Later ones are named pwsh.
        # Its default policy blocks local scripts, and some tools are one. This is version 7's.
        options += ["-ExecutionPolicy", "RemoteSigned"]
        line = without_chains(line)
    prelude = _UTF8 if system == "win32" else ""
    return [program, *options, "-Command", prelude + line + _KEEP_STATUS]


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
