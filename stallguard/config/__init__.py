"""Settings: what config.json may say, and how it is read and saved."""

from stallguard.config.schema import (
    CHANNELS,
    DISPLAYS,
    PLACEHOLDERS,
    TIMERS,
    Config,
    ConfigError,
    Scene,
    Supervisor,
    key_path,
    parse,
)
from stallguard.config.store import Source, change, load, location, read, update

__all__ = [
    "CHANNELS",
    "DISPLAYS",
    "PLACEHOLDERS",
    "TIMERS",
    "Config",
    "ConfigError",
    "Scene",
    "Source",
    "Supervisor",
    "change",
    "key_path",
    "load",
    "location",
    "parse",
    "read",
    "update",
]
