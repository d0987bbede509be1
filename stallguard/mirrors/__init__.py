"""Where a download came from, which mirrors may stand in for that, and how to use one."""

from stallguard.channels.source import Mirror, Source, Switch
from stallguard.mirrors.catalogue import candidates, upstreams_of
from stallguard.mirrors.find_source import context_of, find_sources
from stallguard.mirrors.rewrite import shell_line, switch

__all__ = [
    "Mirror",
    "Source",
    "Switch",
    "candidates",
    "context_of",
    "find_sources",
    "shell_line",
    "switch",
    "upstreams_of",
]
