"""From a tool's name to its budget, and to what happens when the budget is spent."""

import contextlib
from collections.abc import Mapping
from typing import Literal, NamedTuple

from stallguard.config import Config, ConfigError, ConfigInput, load

# What is done when a tool's time is up.
Remedy = Literal["search", "retry", "notice"]

_TOOLS = {
    "fetch": "web_fetch",
    "search": "web_search",
    "read": """read read_image grep glob session_search session_event_read session_event_search
        job_output job_list list_agents list_subagent_models skill get_goal schedule_list
        team_task_list team_task_get cordis_inspect_list cordis_inspect_query""",
    "write": """write edit present todo_write schedule_create schedule_update schedule_delete
        team_task_create team_task_update send_message create_goal update_goal cordis_define
        cordis_undefine cordis_run cordis_stop""",
    "exec": """bash pwsh ops_bash run_tests job_kill terminal_open terminal_read terminal_signal
        terminal_list terminal_close""",
    "long": """subagent subagent_fork workflow spawn_teammate wait_agent interrupt_agent
        ask_user_question""",
}
_KINDS = {tool: kind for kind, tools in _TOOLS.items() for tool in tools.split()}
_FALLBACKS: dict[str, Remedy] = {"fetch": "search", "search": "retry"}


class Rule(NamedTuple):
    kind: str
    seconds: float
    action: Remedy


class LiveConfig:
    """The settings of one running command. They follow the file, so a save reaches it too."""

    def __init__(self, given: ConfigInput, tool: str, seconds: float | None) -> None:
        # With these arguments, another process gets the same settings.
        self.given = given, tool, seconds
        self._load()

    def refresh(self) -> None:
        if not isinstance(self.given[0], Mapping):
            # While the file is broken, as in the middle of an edit, the last good settings apply.
            with contextlib.suppress(ConfigError):
                self._load()

    def _load(self) -> None:
        given, tool, seconds = self.given
        self.config = load(given)
        self.budget = download_seconds(self.config, tool, seconds)


def rule(tool_name: str, config: Config, seconds: float | None = None) -> Rule:
    """The timer of one tool call. `seconds` is the caller's own choice, and overrides it."""
    kind = _KINDS.get(tool_name, "other")
    falls_back = kind in _FALLBACKS and config.auto_switch and config.scenes[kind].enabled
    budget = _budget(seconds, config.overrides.get(tool_name, config.timers[kind]))
    return Rule(kind, budget, _FALLBACKS[kind] if falls_back else "notice")


def download_seconds(
    config: Config, tool_name: str = "bash", seconds: float | None = None
) -> float | None:
    """How long a download may make no progress, or None if downloads are not watched."""
    scene = config.scenes["download"]
    budget = _budget(seconds, config.overrides.get(tool_name, scene.seconds))
    return budget if config.enabled and (scene.enabled or seconds) else None


def _budget(chosen: float | None, configured: float) -> float:
    if chosen is not None and not (isinstance(chosen, int | float) and 0 < chosen < float("inf")):
        raise ValueError(f"a budget must be a number of seconds above 0, not {chosen!r}")
    return chosen or configured
