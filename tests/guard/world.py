"""A project folder whose source, origin.test, is in trouble, and whose mirror works."""

import re
import subprocess
from pathlib import Path

import pytest

from stallguard import Guard, config, hints
from stallguard.command_line import steps
from stallguard.stall import Invocation, Stall
from tests.guard.formats import conda_files
from tests.guard.origins import PAYLOAD, Handler
from tests.guard.tools import project

MIRROR, OTHER = "http://mirror.test", "http://other.test"


class HubHandler(Handler):
    def begin(self, status, length, headers):
        super().begin(status, length, {**headers, "X-Repo-Commit": "a" * 40, "ETag": '"1"'})


class World:
    """origin.test and other.test hang until a test changes their mode. mirror.test serves."""

    def __init__(self, serve, folder):
        self.origin, self.mirror, self.other = serve("hang"), serve(), serve("hang")
        self.origin.hosts = {"mirror.test": self.mirror, "other.test": self.other}
        self.origin.RequestHandlerClass = HubHandler
        self.mirror.files |= conda_files() | {"/a/b/resolve/main/file.bin": PAYLOAD}
        self.folder = folder
        self.env = project(self.origin, folder)["env"]
        self.home = Path(self.env["HOME"])
        self.env |= {
            "HF_ENDPOINT": "http://origin.test",
            "YARN_REGISTRY": "http://origin.test/npm/",
        }

    def settings(self, mirrors=(MIRROR,), **more):
        return {"mirrors": {"http://origin.test": list(mirrors)}, "retryMirrors": True, **more}

    def run(self, line, settings=None, **options):
        """The budget is the default 30 s, and `timeout` is shorter: a rescue has to be early."""
        self.guard = Guard(settings or self.settings())
        options = {"timeout": 25, "lang": "en", **options}
        return self.guard.run(line, cwd=self.folder, env=self.env, **options)

    def bash(self, line):
        options = {"cwd": self.folder, "env": self.env, "capture_output": True, "text": True}
        return subprocess.run(["bash", "-c", line], **options)

    def stall(self, line, shell="posix"):
        step = next(step for step in steps(line, shell) if step.channel)
        return Stall(Invocation(step, line, shell, self.folder, self.env), 1, 1)

    def hint(self, line, shell="posix"):
        return hints.advise(self.stall(line, shell), config.parse(self.settings()), "en")

    def read(self, name):
        return (self.folder / name).read_text()

    def write(self, name, text):
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_text(text)


@pytest.fixture
def world(serve, tmp_path):
    return World(serve, tmp_path)


def suggestion(hint):
    return re.search(r"(?m)^1\. (.*)", hint)[1]
