"""The channels, and look-ups across them."""

import functools
import importlib
from collections.abc import Iterator

from stallguard.channels.spec import Channel, Tool, Upstream
from stallguard.parsing.step import Step
from stallguard.parsing.wrappers import without_version

# Each module exports CHANNEL. They load in this order until the tool that is sought turns up, so
# the common ones come first.
_MODULES = """git http pip npm cargo go conda huggingface docker apt maven gem composer brew
    binaries node python models dnf apk dotnet dart others"""
_UNKNOWN = Tool("")


def channels() -> Iterator[Channel]:
    return map(_load, _MODULES.split())


@functools.lru_cache(maxsize=1024)
def find_tool(name: str) -> tuple[str, Tool, Channel] | None:
    """The tool's usual name, its record and its channel. A version after the name is ignored."""
    unversioned = without_version(name.partition("@")[0])
    for index in map(_index, _MODULES.split()):
        if found := index.get(unversioned) or index.get(name):
            return found
    return None


def tool_of(step: Step) -> Tool:
    """The record of a step's tool. An unknown program gets one with the safe defaults."""
    found = find_tool(step.tool)
    return found[1] if found else _UNKNOWN


def tools() -> dict[str, Tool]:
    """Every tool, by each name under which users type it."""
    return {name: tool for each in channels() for tool in each.tools for name in tool.names.split()}


def upstreams() -> dict[str, Upstream]:
    return {upstream.key: upstream for each in channels() for upstream in each.upstreams}


def mirror_keys() -> tuple[str, ...]:
    """The names that `mirrors` in config.json accepts, besides URL prefixes."""
    return tuple(upstreams())


def is_helper(step: Step) -> bool:
    """Whether a process only moves bytes for the downloader that started it."""
    return any(each.is_helper(step) for each in channels())


def relays(step: Step) -> bool:
    """Whether a helper and its children may carry the bytes without a socket of their own."""
    return any(each.relays(step) for each in channels())


def asks(step: Step) -> bool:
    """Whether a process asks for a password."""
    return any(each.asks(step) for each in channels())


@functools.cache
def _index(module: str) -> dict[str, tuple[str, Tool, Channel]]:
    """What `find_tool` gives for each name in a channel."""
    channel, index = _load(module), dict[str, tuple[str, Tool, Channel]]()
    for tool in channel.tools:
        names = tool.names.split()
        index |= {name: (name, tool, channel) for name in names}
        index |= dict.fromkeys(tool.aliases.split(), (names[0], tool, channel))
    return index


@functools.cache
def _load(module: str) -> Channel:
    channel: Channel = importlib.import_module(f"stallguard.ecosystems.{module}").CHANNEL
    return channel
