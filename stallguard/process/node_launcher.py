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

# A script in or below the batch file's folder, as in "%~dp0\node_modules\npm\bin\npx-cli.js".
_SCRIPT = r'%~?dp0%?\\?([^"%]+\.[cm]?js)"'


def script_of(batch_file: str) -> str | None:
    """The path of the Node script that it starts, from its folder. None if it is no launcher."""
    with contextlib.suppress(OSError), open(batch_file, errors="replace") as file:
        if scripts := re.findall(_SCRIPT, file.read()):
            return str(scripts[-1]).replace("\\", os.sep)
    return None


def command(batch_file: str, path: str) -> list[str] | None:
    """Node and its script. `path` is searched for Node if there is none beside the batch file."""
    folder, script = os.path.dirname(batch_file), script_of(batch_file)
    node = shutil.which("node", path=os.pathsep.join((folder, path)))
    if not (script and node):
        return None
    if os.path.basename(script) in ("npm-cli.js", "npx-cli.js"):
        # Node's own launchers prefer an npm that was installed later, with `npm install -g npm`.
        npm = os.path.join(folder, os.path.dirname(script), "npm-cli.js")
        prefix = subprocess.run([node, npm, "prefix", "-g"], input=b"", capture_output=True).stdout
        newer = os.path.join(os.fsdecode(prefix.strip()), script)
        if prefix and os.path.isfile(newer):
            return [node, newer]
    return [node, os.path.join(folder, script)]
