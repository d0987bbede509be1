"""What a stand-in has been told to do, and what it has seen."""

import threading
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from .. import KNOWN_MODELS, REASONING_EFFORTS
from .script import Script


class Seen(NamedTuple):
    """One HTTP request or handshake."""

    endpoint: str
    path: str
    headers: dict[str, str]
    """With names in lower case."""


@dataclass
class Reply:
    """A fixed answer in place of an endpoint's own."""

    endpoint: str
    status: int
    body: Any
    headers: dict[str, str]
    times: float
    wps_sid: str | None


@dataclass
class State:
    base_url: str = ""
    prompts: list[dict[str, Any]] = field(default_factory=list)
    """The `agent_input` of each prompt received: its text, expect_model and reasoning_effort."""
    requests: list[Seen] = field(default_factory=list)
    models: list[dict[str, Any]] = field(
        default_factory=lambda: [
            {
                "key": key,
                "name": key,
                "multiplier": "~0.10x",
                "max_context_tokens": 2**20,
                "reasoning_efforts": list(REASONING_EFFORTS),
            }
            for key in KNOWN_MODELS
        ]
    )
    delays: dict[str, float] = field(default_factory=dict)
    """Seconds that an endpoint waits before it answers."""
    scripts: deque[Script] = field(default_factory=deque)
    responder: Callable[[str], Script] | None = None
    """Makes the script for each prompt that has none of its own."""
    close_codes: list[int] = field(default_factory=list)
    replies: list[Reply] = field(default_factory=list)
    sessions: dict[str, tuple[str, Script | None]] = field(default_factory=dict)
    """Each session's cookie, and the script that it played."""
    stopping: threading.Event = field(default_factory=threading.Event)
    lock: threading.Lock = field(default_factory=threading.Lock)

    def canned(self, endpoint: str, wps_sid: str | None) -> Reply | None:
        with self.lock:
            for reply in self.replies:
                if reply.endpoint == endpoint and reply.times and reply.wps_sid in (None, wps_sid):
                    reply.times -= 1
                    return reply
        return None

    def new_session(self, wps_sid: str) -> str:
        with self.lock:
            session_id = str(10**16 + len(self.sessions) + 1)
            self.sessions[session_id] = (wps_sid, None)
        return session_id

    def next_script(self, session_id: str, prompt: dict[str, Any]) -> Script | None:
        with self.lock:
            self.prompts.append(prompt)
            script = self.scripts.popleft() if self.scripts else None
        if not script and self.responder:
            script = self.responder(prompt["text"])
        self.sessions[session_id] = (self.sessions[session_id][0], script)
        return script
