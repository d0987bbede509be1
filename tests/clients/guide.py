"""Following docs/guides/coding-agent.md as its reader would."""

import os
import re
import shlex
import sys
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

from ..sdk.helpers import ROOT, serving
from .helpers import code_blocks, run

GUIDE = ROOT / "docs/guides/coding-agent.md"
DOCUMENTED_URL = "http://127.0.0.1:8765/v1"


def section(heading):
    return GUIDE.read_text("utf-8").partition(f"\n## {heading}\n")[2].partition("\n## ")[0]


def shell(script):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    return run("bash", "-ec", script, env=os.environ | {"PATH": path})


@contextmanager
def documented_gateway():
    """Yields its URL. The key that it prints is in LINGXI_API_KEY."""
    [command] = code_blocks(section("Start the gateway"))
    options = shlex.split(command.removeprefix("lingxi serve"))
    with serving(*options) as (url, output):
        key = output.readline().split()[-1].decode()
        with mock.patch.dict(os.environ, LINGXI_API_KEY=key):
            yield url


def set_up(agent, url):
    """Write the settings of the agent's section, if it has any. Returns its commands."""
    recipe = section(agent).replace(DOCUMENTED_URL, url)
    *settings, commands = code_blocks(recipe)
    for content in settings:
        path = Path(re.search("In `(~/.*?)`", recipe)[1]).expanduser()
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content, "utf-8")
    return commands
