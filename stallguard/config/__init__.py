"""Settings: what config.json may say, and how it is read and saved."""

from stallguard.config.changes import change, leaves, value_at
from stallguard.config.model import Config
from stallguard.config.problems import ConfigError, Key, Problem
from stallguard.config.save import update
from stallguard.config.schema import PLACEHOLDERS, TIMERS, key_path, parse, respelled
from stallguard.config.store import ConfigInput, load, location, read
from stallguard.config.values import DISPLAYS, MAX_BUDGET, mirror_names

__all__ = [
    "DISPLAYS",
    "MAX_BUDGET",
    "PLACEHOLDERS",
    "TIMERS",
    "Config",
    "ConfigError",
    "ConfigInput",
    "Key",
    "Problem",
    "change",
    "key_path",
    "leaves",
    "load",
    "location",
    "mirror_names",
    "parse",
    "read",
    "respelled",
    "update",
    "value_at",
]
