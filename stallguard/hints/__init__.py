"""A stall to the text that tells an agent what to do. No I/O."""

from stallguard.hints.downloads import Stall, download
from stallguard.hints.previews import preview
from stallguard.hints.templates import shipped
from stallguard.hints.tools import fetch, query_for, search

__all__ = ["Stall", "download", "fetch", "preview", "query_for", "search", "shipped"]
