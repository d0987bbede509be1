"""What users call."""

import functools
import os
from collections import deque
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar

from stallguard import locales, policy
from stallguard.command.run import Options
from stallguard.config import ConfigInput, load
from stallguard.events import Event
from stallguard.execute import Execution
from stallguard.history import KEPT_EVENTS, Call
from stallguard.process import launch
from stallguard.process.start import Folder
from stallguard.results import Outcome

if TYPE_CHECKING:
    from stallguard.function_calls import Search
    from stallguard.sampling.snapshot import OnSnapshot

P = ParamSpec("P")
T = TypeVar("T")


class Guard:
    """Runs commands and tool functions under their budgets. One may serve many threads.

    `config` is a path, a mapping shaped like config.json, or None for the user's own file.
    `search` takes a query and returns results; it stands in for a fetch that stalls.
    """

    def __init__(
        self, config: ConfigInput = None, *, search: "Search | None" = None, lang: str | None = None
    ) -> None:
        self._config, self._search, self._lang = config, search, lang
        self._events: deque[Event] = deque(maxlen=KEPT_EVENTS)

    @property
    def history(self) -> list[Event]:
        """The last ten notices, aborts and fallbacks, oldest first."""
        return list(self._events)

    def run(
        self,
        command: launch.Command,
        cwd: Folder = None,
        env: Mapping[str, str] | None = None,
        input: str | bytes | None = None,
        shell: str | None = None,
        download_seconds: float | None = None,
        lang: str | None = None,
        retry_mirrors: bool | None = None,
        *,
        tool: str = "bash",
        capture: bool = True,
        on_notice: Callable[[str], None] | None = None,
        timeout: float | None = None,
        output_saved: bool = False,
        on_snapshot: "OnSnapshot | None" = None,
    ) -> Outcome:
        """Run a list of arguments, or a line in `shell`, and abort it if a download stalls.

        `tool` names the call for `overrides` and the history. Without `capture`, the command has
        this process's own streams. `on_notice` hears at once of a stall that is left to run.
        After `timeout` seconds the command is ended, and its output so far is returned.
        `output_saved` says that this process's own stdout goes to a file, a shell or an archiver.
        `on_snapshot` is given all that the guard sees, for example to record it.
        """
        words = launch.normalized(command)
        settings = policy.LiveConfig(self._config, tool, download_seconds)
        options = Options(
            settings=settings,
            shell=shell,
            lang=locales.language(lang or self._lang),
            capture=capture,
            on_notice=on_notice or (lambda _: None),
            timeout=timeout,
            output_saved=output_saved,
            on_snapshot=on_snapshot,
            # A second run would find that the first has read the input.
            retry_mirrors=retry_mirrors if input is None else False,
        )
        env = os.environ if env is None else {os.fsdecode(k): os.fsdecode(env[k]) for k in env}
        call = Call(
            self._events, tool, policy.rule(tool, settings.config), words, env, options.lang
        )
        if isinstance(input, str):
            input = input.encode()
        return Execution(call, options, words, cwd, env).run(input)

    def call(
        self, tool_name: str, function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs
    ) -> T | str:
        """Call `function` under the timer of `tool_name`.

        Only a fetch or a search is ever cut short, and then the result is text for the agent.
        """
        from stallguard import function_calls

        config = load(self._config)
        if not config.enabled:
            return function(*args, **kwargs)
        rule = policy.rule(tool_name, config)
        bound = functools.partial(function, *args, **kwargs)
        if rule.action == "notice":
            # The arguments of a write are a user's content, and stay out of the history.
            return function_calls.with_notice(Call(self._events, tool_name, rule, ""), bound)
        call = Call(self._events, tool_name, rule, _subject(args, kwargs))
        lang = locales.language(self._lang)
        return function_calls.Fallback[T](call, config, lang, self._search).run(bound)

    def tool(self, tool_name: str) -> Callable[[Callable[P, T]], Callable[P, T | str]]:
        """A decorator that sends every call of a function through `call`."""
        if not isinstance(tool_name, str):
            raise TypeError('the decorator needs a tool\'s name, as in @guard.tool("web_fetch")')

        def decorate(function: Callable[P, T]) -> Callable[P, T | str]:
            @functools.wraps(function)
            def guarded(*args: P.args, **kwargs: P.kwargs) -> T | str:
                return self.call(tool_name, function, *args, **kwargs)

            return guarded

        return decorate


run = Guard().run


def _subject(args: tuple[object, ...], kwargs: Mapping[str, Any]) -> str:
    """The URL or the query: an argument so named, also inside a dict, or else the first text."""
    groups = [kwargs, *(each for each in args if isinstance(each, Mapping))]
    named = [group.get(name) for name in ("url", "query") for group in groups]
    return next((each for each in (*named, *args, *kwargs.values()) if isinstance(each, str)), "")
