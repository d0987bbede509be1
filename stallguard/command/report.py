"""Turn a stall into its hint, and into an event in the history."""

from dataclasses import replace
from typing import Any

from stallguard.config import Config
from stallguard.events import Event
from stallguard.hints import advise
from stallguard.history import Call
from stallguard.stall import Stall


def record_stall(
    call: Call, stall: Stall, config: Config, survivors: tuple[int, ...] = ()
) -> Event:
    """The event's text is the hint. `survivors` are the processes that an abort could not end."""
    # After a retry, the stall knows only the part of the command that was run again.
    stall = replace(stall, command=call.unmasked)

    def hint(lang: str) -> str:
        advice = advise(stall, config, lang)
        if not survivors:
            return advice
        pids = " ".join(map(str, survivors))
        return f"{advice}\n{call.says('survivors', lang, pids=pids)}"

    return call.record("aborted" if stall.aborted else "notice", hint, **event_fields(stall))


def event_fields(stall: Stall) -> dict[str, Any]:
    step = stall.expanded
    return {
        "kind": "download",
        "budget": stall.seconds,
        "program": step.tool,
        "channel": step.channel,
        "host": step.host,
        "cause": stall.cause,
    }
