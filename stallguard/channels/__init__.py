"""What download tools have in common. `stallguard.ecosystems` describes each of them."""

from stallguard.channels.recognize import download_verbs, identify
from stallguard.channels.registry import (
    asks,
    is_helper,
    mirror_keys,
    relays,
    tool_of,
    tools,
    upstreams,
)
from stallguard.parsing.step import Role, Step

__all__ = [
    "Role",
    "Step",
    "asks",
    "download_verbs",
    "identify",
    "is_helper",
    "mirror_keys",
    "relays",
    "tool_of",
    "tools",
    "upstreams",
]
