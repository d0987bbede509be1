"""Which stalled steps may be run again on a mirror."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from stallguard.command_line import steps
from stallguard.config import Config
from stallguard.mirrors import Source
from stallguard.parsing.resume import Cut
from stallguard.retry import leftovers

_TOOLS = """git npm pnpm yarn yarnpkg pip uv cargo go conda mamba micromamba hf huggingface-cli curl
    wget"""
# Any other option might carry a secret, or change where or how the file is written.
_PLAIN_OPTIONS = {
    "curl": """-o -O -L -f -s -S -# -m -4 -6 --output --remote-name --location --fail --silent
        --show-error --progress-bar --no-progress-meter --retry --retry-delay --retry-all-errors
        --connect-timeout --max-time --create-dirs --output-dir --proto --tlsv1.2 --compressed""",
    "wget": """-O -P -q -t -T -4 -6 --output-document --directory-prefix --quiet --no-verbose
        --tries --timeout --show-progress --progress""",
}
_SCRIPT = re.compile(r"\.(sh|bash|zsh|ps1|bat|cmd|py|js)$|^[^.]*install[^.]*$", re.IGNORECASE)
_INTERPRETER = re.compile(r"\b((ba|z|da)?sh|source|pwsh|eval|perl|ruby|php)\b|[;&|\n] *\. ")


def is_safe(cut: Cut, source: Source, config: Config, cwd: Path, env: Mapping[str, str]) -> bool:
    step = cut.step
    wrappers = {word.rpartition("/")[2] for word in step.argv[: step.program]}
    if step.tool not in _TOOLS.split():
        return False
    if step.runs or wrappers & {"sudo", "doas", "xargs", "parallel", "wsl"}:
        return False
    if any("$" in word for word in step.argv) or leftovers.is_pinned(step, cwd):
        return False
    return source.key != "http" or _is_plain_file(cut, config)


def _is_plain_file(cut: Cut, config: Config) -> bool:
    """One file, saved under a name. On stdout, half has gone out, perhaps to a shell."""
    step, url = cut.step, cut.step.url or ""
    arguments = step.arguments
    if any(option.name not in _PLAIN_OPTIONS[step.tool].split() for option in arguments.options):
        return False
    folders = arguments.values("-P", "--directory-prefix")
    if len(arguments.operands) != 1 or re.search(r"[?*\[{]", url + "".join(folders)):
        return False
    if any(folder.startswith("~") for folder in folders):
        return False
    if config.mirrors is None and "/releases/" not in url:
        return False
    names = arguments.values(
        *(("-o", "--output") if step.tool == "curl" else ("-O", "--output-document"))
    )
    remote = url.rpartition("/")[2]
    if step.tool == "wget" or arguments.has("-O", "--remote-name"):
        names = names or [remote]
    if len(names) != 1 or names[0] in ("", "-") or names[0].startswith(("/dev/", "/proc/")):
        return False
    return not (cut.rest and _may_run(cut.rest, os.path.basename(names[0]), remote))


def _may_run(rest: str, *names: str) -> bool:
    """Whether the rest of a line may run the file, which a proxy would have served."""
    if _INTERPRETER.search(rest) or any(map(_SCRIPT.search, names)):
        return True
    programs = [step.argv[step.program] for step in steps(f"true{rest}") if step.argv]
    return any(os.path.basename(program) in names for program in programs)
