"""The hosts of the package managers' default indexes, as each tool itself reports them.

If a tool is missing, its host is a name under `.invalid`.
"""

import json
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path
from urllib.parse import urlsplit

from pip._internal.models.index import PyPI

from stallguard.ecosystems import huggingface

_APT_EXAMPLE = Path("/usr/share/doc/apt/examples/sources.list")


def _without_settings(program, *arguments):
    """What a tool prints when it has none of the user's settings. Empty if it is missing."""
    if not (path := shutil.which(program)):
        return ""
    with tempfile.TemporaryDirectory() as home:
        env = {name: os.environ[name] for name in ("PATH", "SYSTEMROOT") if name in os.environ}
        env |= dict.fromkeys(("HOME", "USERPROFILE"), home)
        env["npm_config_globalconfig"] = os.path.join(home, "npmrc")
        argv = [path, *arguments]
        return subprocess.run(argv, cwd=home, env=env, capture_output=True, text=True).stdout


def _npm():
    return urlsplit(_without_settings("npm", "config", "get", "registry").strip()).hostname


def _conda():
    said = _without_settings("micromamba", "config", "list", "-a", "--no-rc", "--json")
    return said and urlsplit(json.loads(said)["channel_alias"]).hostname


def _debian():
    found = _APT_EXAMPLE.exists() and re.search(r"(?m)^deb \w+://([^/]+)", _APT_EXAMPLE.read_text())
    return found and found[1]


PYPI, PYPI_FILES = PyPI.netloc, PyPI.file_storage_domain
NPM = _npm() or "npm.invalid"
CONDA = _conda() or "conda.invalid"
DEBIAN = _debian() or "debian.invalid"
# curl and git have no tool to ask for this one, so stallguard's catalogue has to name it.
HUB = urlsplit(huggingface.HUB.public[0]).hostname
