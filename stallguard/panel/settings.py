"""The settings as the page sees and saves them. A mirror's credentials never reach the page."""

import hmac
import json
import secrets
import zlib
from collections import Counter
from typing import Any

from stallguard import config, locales
from stallguard.config import Config, Key, Problem
from stallguard.hints import templates
from stallguard.redact import mask

Json = dict[str, Any]
Values = dict[Key, Any]  # A document, flattened.

MASK = "***"
# A running command follows these. Of any other setting, the page says that it is for later calls.
APPLIED_AT_ONCE = (
    ("scenes", "download"),
    ("minBytesPerSecond",),
    ("maxSeconds",),
    ("supervisor",),
)
# Reading a file only warns of these, and uses another value. The form refuses them instead.
REFUSED = {"outOfRange": "needsBudget", "belowOne": "needsBudget", "longTemplate": "needsShorter"}

_TAG_KEY = secrets.token_bytes(16)
_TAG_LENGTH = 6


class ConflictError(Exception):
    """Someone else has changed what the form was about to change."""

    def __init__(self, theirs: Values, seen: Json) -> None:
        self.theirs = theirs
        self.seen = seen  # Saving again with this replaces their values.


def summary(lang: str | None) -> Json:
    """What the page's header needs at each poll. A broken file is reported, and is no error."""
    try:
        current, problem = config.load(), None
    except config.ConfigError as error:
        current, problem = config.parse({}), error.problem.text(lang)
    return {
        "enabled": current.enabled,
        "watchDownloads": current.scenes["download"].enabled,
        "supervisor": current.supervisor._asdict(),
        "problem": problem,
        "revision": _revision(_shown(current)),
    }


def form(current: Config, lang: str | None) -> Json:
    """The values in force, and what the page needs to build their form."""
    document = _shown(current)
    return {
        "config": document,
        "revision": _revision(document),
        "warnings": current.warnings_in(lang),
        "defaults": config.parse({}).document(),
        "mirrorNames": config.mirror_names(),
        "displays": config.DISPLAYS,
        "placeholders": config.PLACEHOLDERS,
        "shipped": {
            scene: {each: templates.shipped(scene, each) for each in locales.LANGUAGES}
            for scene in config.PLACEHOLDERS
        },
    }


def save_changes(changes: Json) -> Config:
    """Merge changes into the file, whatever it holds now."""
    return config.update(lambda document: _unmasked(changes, document))


def save_form(seen: Json, draft: Json, lang: str | None) -> Json:
    """Save what the user changed from `seen` to `draft`, unless someone else changed it too."""
    before, after = _flat(seen), _flat(draft | _tables(draft))
    edits = {key: after.get(key) for key in before | after if before.get(key) != after.get(key)}
    changes = _nested(edits)
    for problem in config.parse(changes).problems:
        if problem.message in REFUSED:
            raise problem._replace(message=REFUSED[problem.message]).error()

    def checked(document: Json) -> Json:
        now = _flat(_shown(config.parse(document)))
        theirs = {
            key: now.get(key) for key in edits if now.get(key) not in (before.get(key), edits[key])
        }
        if theirs:
            raise ConflictError(theirs, _nested(before | theirs))
        return _unmasked(changes, document)

    reply = form(config.update(checked) if edits else config.load(), lang)
    saved = _flat(reply["config"])
    return reply | {
        # For a form that was edited again meanwhile, and so cannot be replaced by `config`.
        "seen": _nested(before | {key: saved.get(key) for key in edits}),
        "delayed": any(not _is_applied_at_once(key) for key in edits),
    }


def _is_applied_at_once(key: Key) -> bool:
    return any(key[: len(start)] == start for start in APPLIED_AT_ONCE)


def _tables(draft: Json) -> Json:
    """`overrides` and `mirrors` come as the form's rows, in which a name can appear twice."""
    overrides: Json = {}
    for name, seconds in draft["overrides"]:
        key = _row_key("overrides", name)
        if seconds is None:
            raise Problem("needsBudget", key, {"most": config.MAX_BUDGET}).error()
        if overrides.setdefault(key[-1], seconds) != seconds:
            raise Problem("givenTwice", key).error()
    mirrors: Json = {}
    for name, url in draft["mirrors"]:
        urls = mirrors.setdefault(_row_key("mirrors", name)[-1], [])
        if url:  # A row with no URL stands for "no mirror".
            urls.append(url)
    return {"overrides": overrides, "mirrors": mirrors}


def _row_key(table: str, name: str) -> Key:
    if not name.strip():
        raise Problem("needsName", (table,)).error()
    return config.key_path(f"{table}.{name}")


def _flat(document: Json) -> Values:
    return {key: value for key, value in config.leaves(document) if value not in (None, {})}


def _nested(values: Values) -> Json:
    document: Json = {}
    for (*parents, name), value in values.items():
        node = document
        for parent in parents:
            node = node.setdefault(parent, {})
        node[name] = value
    return document


def _revision(shown: Json) -> int:
    return zlib.crc32(json.dumps(shown).encode())


def _shown(current: Config) -> Json:
    document, masked = current.document(), _masked_urls(current)
    for urls in (document["mirrors"] or {}).values():
        urls[:] = (masked[url] for url in urls)
    for scene, texts in document["presets"].items():
        texts.update({lang: templates.own(current, scene, lang) for lang in texts})
    return document


def _masked_urls(current: Config) -> dict[str, str]:
    """Each mirror's URL as the page sees it. Two that differ only in their login get a tag."""
    masked = {url: mask(url) for urls in (current.mirrors or {}).values() for url in urls}
    uses = Counter(masked.values())
    for url, shown in masked.items():
        if uses[shown] > 1:
            tag = hmac.digest(_TAG_KEY, url.encode(), "sha256").hex()[:_TAG_LENGTH]
            masked[url] = shown.replace(MASK, MASK + tag, 1)
    return masked


def _unmasked(changes: Json, document: Json) -> Json:
    """Put the stored credentials back into each URL that returns as the page got it."""
    sent = config.parse(changes).mirrors or {}
    if not any(MASK in url for urls in sent.values() for url in urls):
        return changes
    originals = {shown: url for url, shown in _masked_urls(config.parse(document)).items()}
    restored = {name: [originals.get(url, url) for url in urls] for name, urls in sent.items()}
    for name, urls in restored.items():
        if any(MASK in url and url not in originals.values() for url in urls):
            raise Problem("retypeSecret", ("mirrors", name)).error()
    changes = config.respelled(changes)
    return {**changes, "mirrors": changes["mirrors"] | restored}
