"""What can be wrong with the settings, kept as data so that each reader gets their own language."""

from collections.abc import Mapping
from typing import NamedTuple

from stallguard import locales

Key = tuple[str, ...]  # The names that lead to a value, such as ("timers", "read").


class Problem(NamedTuple):
    message: str  # A name in locales/settings.json.
    key: Key = ()
    values: Mapping[str, object] = {}  # For the message's other placeholders.
    file: str | None = None

    def text(self, lang: str | None = None) -> str:
        key = ".".join(self.key) or locales.text("settings.topLevel", lang)
        text = locales.text(f"settings.{self.message}", lang, key=key, **self.values)
        return f"{self.file}: {text}" if self.file else text

    def error(self) -> "ConfigError":
        error = ConfigError(self.text())
        error.problem = self
        return error


class ConfigError(ValueError):
    """The settings cannot be read or saved. The message names the line or the key."""

    problem: Problem
