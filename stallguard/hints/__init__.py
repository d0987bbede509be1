"""The texts that tell an agent what stalled, and what to do about it."""

from stallguard.hints.downloads import advise, download, proxy_facts
from stallguard.hints.previews import preview
from stallguard.hints.tools import fetch, query_for, search

__all__ = ["advise", "download", "fetch", "preview", "proxy_facts", "query_for", "search"]
