"""How Git Bash, the bash of Windows, spells a path."""

import re
import sys


def as_bash_path(path: str, system: str = sys.platform) -> str:
    r"""A folder as it is written in bash's PATH. In Git Bash, C:\x is /c/x."""
    if system != "win32":
        return path
    return re.sub(r"^(\w):", lambda drive: f"/{drive[1].lower()}", path.replace("\\", "/"))
