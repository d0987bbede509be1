"""What stallguard says. Each JSON file is a topic: key, then language, then text."""

import functools
import json
import os
import re
import sys
from collections.abc import Mapping

LANGUAGES = ("zh", "en")
PLACEHOLDER = re.compile(r"\{\{([A-Za-z][A-Za-z0-9]*)\}\}")

_VARIABLES = ("STALLGUARD_LANG", "LC_ALL", "LC_MESSAGES", "LANG")


def language(lang: str | None = None) -> str:
    """`zh` or `en`, from the argument, else STALLGUARD_LANG, else the user's locale."""
    tag = lang or next(filter(None, map(os.environ.get, _VARIABLES)), None) or _system_locale()
    return "zh" if tag.strip().lower().startswith(("zh", "chinese")) else "en"


def text(key: str, lang: str | None = None, /, **values: object) -> str:
    """The message `topic.name`, with its placeholders filled."""
    topic, _, name = key.partition(".")
    return fill(_topic(topic)[name][language(lang)], values)


def fill(template: str, values: Mapping[str, object]) -> str:
    """Replace each `{{name}}` in one pass. An unknown name stays visible, so that a typo shows."""
    return PLACEHOLDER.sub(lambda match: str(values.get(match[1], match[0])), template)


@functools.cache
def _topic(name: str) -> dict[str, dict[str, str]]:
    with open(os.path.join(os.path.dirname(__file__), f"{name}.json"), encoding="utf-8") as file:
        return dict(json.load(file))


def _system_locale() -> str:
    if sys.platform != "win32":
        return ""
    import locale  # Windows sets none of the variables.

    return locale.getlocale()[0] or ""
