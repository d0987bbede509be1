"""The launchers that npm, npx, Yarn and pnpm have on Windows.

Each has a batch file, a PowerShell script and a script for Git Bash, which all start the same Node
script. A shim stands in for all three by running the batch file. But only the other two can be
given a line break or a very long line, so for those we start the Node script as they would.
"""

import contextlib
import os
import re
import shutil
import subprocess
from collections.abc import Sequence

# A script in or below the batch file's folder, as in "%~dp0\node_modules\npm\bin\npx-cli.js".
_SCRIPT = r'%~?dp0%?\\?([^"%]+\.[cm]?js)"'
_LONGEST_BATCH_LINE = 7000  # cmd.exe takes 8,191 characters, with the batch file's own.


def script_of(batch_file: str) -> str | None:
    """The path of the Node script that it starts, from its folder. None if it is no launcher."""
    with contextlib.suppress(OSError), open(batch_file, errors="replace") as file:
        if scripts := re.findall(_SCRIPT, file.read()):
            return str(scripts[-1]).replace("\\", os.sep)
    return None


def command(words: Sequence[str], path: str) -> list[str] | None:
    """The same call through Node, if it is of a launcher and cmd.exe could not pass it on."""
    line = subprocess.list2cmdline(words)
    if len(line) <= _LONGEST_BATCH_LINE and not re.search("[\r\n]", line):
        return None
    folder, script = os.path.dirname(words[0]), script_of(words[0])
    node = shutil.which("node", path=os.pathsep.join((folder, path)))
    if not (script and node):
        return None
    if os.path.basename(script) in ("npm-cli.js", "npx-cli.js"):
        # Node's own launchers prefer an npm that was installed later, with `npm install -g npm`.
        npm = os.path.join(folder, os.path.dirname(script), "npm-cli.js")
        prefix = subprocess.run([node, npm, "prefix", "-g"], input=b"", capture_output=True).stdout
        newer = os.path.join(os.fsdecode(prefix.strip()), script)
        if prefix and os.path.isfile(newer):
            return [node, newer, *words[1:]]
    return [node, os.path.join(folder, script), *words[1:]]
