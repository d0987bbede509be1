"""A template, filled in with a made-up stall."""

import functools
import os

from stallguard import config, locales
from stallguard.channels import identify
from stallguard.hints.downloads import download
from stallguard.hints.tools import fetch, search
from stallguard.mirrors.diagnosis import Diagnosis, diagnose
from stallguard.stall import Invocation, Stall

_COMMAND = ("git", "clone", "https://github.com/nodejs/node.git")
_PAGE = "https://example.com/docs/getting-started.html"


def preview(scene: str, lang: str, template: str) -> str:
    """What an agent would read. An empty template gives the shipped text."""
    settings = config.parse({"presets": {scene: {locales.language(lang): template}}})
    if scene == "fetch":
        return fetch(
            settings, lang, tool="web_fetch", target=_PAGE, seconds=15, elapsed=16.2, sources=5
        )
    if scene == "search":
        return search(settings, lang, tool="web_search", query="node.js", seconds=15, elapsed=16.2)
    return download(*_sample_stall(), settings, lang)


@functools.cache  # Finding the source runs the real tool, and a preview follows every keystroke.
def _sample_stall() -> tuple[Stall, Diagnosis]:
    # The user's own settings and the current folder must not change the sample.
    env = {"PATH": os.environ.get("PATH", ""), "HOME": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
    invocation = Invocation(identify(_COMMAND), _COMMAND, cwd=os.sep, env=env)
    stall = Stall(invocation, seconds=30, elapsed=41.5, phase="transfer")
    return stall, diagnose(stall)
