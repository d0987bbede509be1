"""The texts that tell an agent what stalled, and what to do about it."""

from stallguard.hints.downloads import advise, download, has_mirror, proxy_facts
from stallguard.hints.previews import preview
from stallguard.hints.templates import shipped
from stallguard.hints.tools import fetch, query_for, search

__all__ = [
    "advise",
    "download",
    "fetch",
    "has_mirror",
    "preview",
    "proxy_facts",
    "query_for",
    "search",
    "shipped",
]
