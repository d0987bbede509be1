"""A run's raw traffic, with private values removed so that it can be shared."""

import json
import re
from collections import defaultdict
from typing import Any

FORMAT_VERSION = 1
ID_KEY = re.compile(r"(^|_)u?ids?$|[a-z]Ids?$")
PRIVATE_KEY = re.compile(r"token|cookie|sid$|secret|sign|phone|mail|nick|user|avatar|url$", re.I)
LINK = re.compile(r"""https?://[^\s"'<>)]+""")
MIN_ID_LENGTH = 8
"""Only ids this long are replaced inside text. A short one, such as "1", is also ordinary text."""


class Transcript:
    def __init__(self) -> None:
        self.log: list[tuple[str, Any]] = []
        self._aliases: dict[str, str] = {}

    def tap(self, source: str, text: str) -> None:
        try:
            self.log.append((source, json.loads(text)))
        except ValueError:
            self.log.append((source, text))

    @property
    def frames(self) -> list[Any]:
        return [data for source, data in self.log if source == "frame"]

    @property
    def replies(self) -> list[Any]:
        """The HTTP replies."""
        return [data for source, data in self.log if source != "frame"]

    def dumps(self, files: dict[str, str]) -> str:
        """JSON with no cookie, id or link. The SDK removes the cookie before it calls `tap`."""
        entries = [{"source": source, "data": self._alias_ids(data)} for source, data in self.log]
        self._join_private_deltas([entry["data"] for entry in entries])
        document = self._scrub({"version": FORMAT_VERSION, "log": entries, "files": files})
        return json.dumps(document, ensure_ascii=False, indent=1)

    def _alias_ids(self, value: Any, key: str = "") -> Any:
        if isinstance(value, dict):
            return {name: self._alias_ids(item, name) for name, item in value.items()}
        if isinstance(value, list):
            return [self._alias_ids(item, key) for item in value]
        if value and ID_KEY.search(key):
            return self._aliases.setdefault(str(value), f"id-{len(self._aliases) + 1}")
        return "<removed>" if isinstance(value, str) and PRIVATE_KEY.search(key) else value

    def _join_private_deltas(self, messages: list[Any]) -> None:
        """A link or id may be split between deltas. Join those deltas, so that `_scrub` sees it."""
        blocks = defaultdict(list)
        for message in messages:
            match message:
                case {"data": {"delta": str()} as data}:
                    blocks[str(data.get("id"))].append(data)
        for pieces in blocks.values():
            whole = "".join(piece["delta"] for piece in pieces)
            if self._scrub(whole) != whole:
                for piece in pieces:
                    piece["delta"], whole = whole, ""

    def _scrub(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {self._scrub(name): self._scrub(item) for name, item in value.items()}
        if isinstance(value, list):
            return [self._scrub(item) for item in value]
        if not isinstance(value, str):
            return value
        for original, alias in self._aliases.items():
            if len(original) >= MIN_ID_LENGTH:
                value = value.replace(original, alias)
        return LINK.sub("https://link.invalid/", value)
