"""A template, filled in with a made-up stall."""

import os

from stallguard import config, locales
from stallguard.channels import identify
from stallguard.hints.downloads import download
from stallguard.hints.tools import fetch, search
from stallguard.mirrors import locate
from stallguard.stall import Stall

_REPOSITORY = "https://github.com/nodejs/node.git"
_NO_SETTINGS = {"PATH": os.environ.get("PATH", ""), "HOME": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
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
    argv = ("git", "clone", _REPOSITORY)
    stall = Stall(
        identify(argv), argv, seconds=30, elapsed=41.5, phase="transfer", env=_NO_SETTINGS
    )
    return download(stall, locate(stall), settings, lang)
