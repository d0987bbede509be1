"""The settings as the page sees them: a mirror's credentials never leave this process."""

from typing import Any

from stallguard import config, hints, locales
from stallguard.redact import mask


def summary() -> dict[str, Any]:
    """What the supervisor needs at each poll. A broken file is shown, and the page goes on."""
    try:
        current, problem = config.load(), None
    except config.ConfigError as error:
        current, problem = config.parse({}), str(error)
    return {
        "enabled": current.enabled,
        "supervisor": current.supervisor._asdict(),
        "problem": problem,
    }


def form(current: config.Config) -> dict[str, Any]:
    """The values in force, and what the page needs to build their form."""
    document = current.document()
    for urls in (document["mirrors"] or {}).values():
        urls[:] = map(mask, urls)
    return {
        "config": document,
        "warnings": current.warnings,
        "defaults": config.parse({}).document(),
        "channels": config.mirror_names(),
        "displays": config.DISPLAYS,
        "placeholders": config.PLACEHOLDERS,
        "shipped": {
            scene: {lang: hints.shipped(scene, lang) for lang in locales.LANGUAGES}
            for scene in config.PLACEHOLDERS
        },
    }


def save(changes: dict[str, Any]) -> config.Config:
    """Merge the page's changes into the file. A URL that comes back masked keeps its secret."""
    saved = config.load().mirrors or {}
    for channel, urls in (config.parse(changes).mirrors or {}).items():
        # The channel's own URLs come last, so they win where two URLs are masked alike.
        known = [*(url for others in saved.values() for url in others), *saved.get(channel, ())]
        originals = {mask(url): url for url in known}
        restored = [originals.get(url, url) for url in urls]
        if any("***" in url for url in restored):
            raise config.Problem("retypeSecret", ("mirrors", channel)).error()
        changes = {**changes, "mirrors": {**changes.get("mirrors", {}), channel: restored}}
    return config.update(changes)
