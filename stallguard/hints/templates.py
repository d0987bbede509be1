"""Choose between the user's template and the shipped one, and prepare values for either."""

import zlib
from collections.abc import Collection

from stallguard import locales
from stallguard.config import Config
from stallguard.redact import mask

MAX_COMMAND = 240
MAX_TARGET = 120

# dsh-stall-guard writes its own download texts into every file that it makes. They are nobody's
# choice, and they advise deleting what a pull left, so these CRC-32s count as "not set".
PLUGIN_DEFAULTS = frozenset({0x819CA5F0, 0xCC4C3084})


def shipped(scene: str, lang: str | None = None) -> str:
    return locales.text(f"hints.{scene}", lang)


def chosen(config: Config, scene: str, lang: str, default: str | None = None) -> str:
    """The user's template for a scene, else the shipped one named `default`."""
    own = config.presets[scene][lang]
    if own and zlib.crc32(own.encode(errors="replace")) not in PLUGIN_DEFAULTS:
        return own
    return shipped(default or scene, lang)


def shown(text: str, limit: int, secrets: Collection[str] = ()) -> str:
    """Masked, then cut: cutting first could leave half a password that no pattern knows."""
    text = mask(text.strip(), secrets)
    return text if len(text) <= limit else text[: limit - 1] + "…"


def number(seconds: float) -> str:
    return f"{seconds:.1f}".removesuffix(".0")
