"""Choose between the user's template and the shipped one, and prepare values for either."""

import zlib
from collections.abc import Collection

from stallguard import locales
from stallguard.config import Config
from stallguard.redact import mask

MAX_COMMAND = 240
MAX_TARGET = 120

# dsh-stall-guard writes its own download texts into every file that it makes. The user did not
# choose them, and they advise deleting a repository after a stalled pull. So a text with one of
# these CRC-32s counts as "not set".
PLUGIN_DEFAULTS = frozenset({0x819CA5F0, 0xCC4C3084})


def shipped(scene: str, lang: str | None = None) -> str:
    return locales.text(f"hints.{scene}", lang)


def chosen(config: Config, scene: str, lang: str, default: str | None = None) -> str:
    """The user's template for a scene, else the shipped one named `default`."""
    return own(config, scene, lang) or shipped(default or scene, lang)


def own(config: Config, scene: str, lang: str) -> str:
    """The user's template for a scene, or "" if the shipped one applies."""
    text = config.presets[scene][lang]
    return "" if zlib.crc32(text.encode(errors="replace")) in PLUGIN_DEFAULTS else text


def shown(text: str, limit: int, secrets: Collection[str] = ()) -> str:
    """Mask it, then cut it. Cutting first could leave half a password, which no pattern finds."""
    text = mask(text.strip(), secrets)
    return text if len(text) <= limit else text[: limit - 1] + "…"


def number(seconds: float) -> str:
    return f"{seconds:.1f}".removesuffix(".0")
