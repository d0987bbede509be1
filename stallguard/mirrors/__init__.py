"""Which mirrors may stand in for a source, and how each tool is pointed at one. No network."""

from stallguard.mirrors.catalogue import ADDRESSED, CATALOGUE, Mirror, Source, candidates, is_public
from stallguard.mirrors.rewrite import Switch, switch

__all__ = [
    "ADDRESSED",
    "CATALOGUE",
    "Mirror",
    "Source",
    "Switch",
    "candidates",
    "is_public",
    "switch",
]
