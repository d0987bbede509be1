"""One turn of `ask` or `chat`: send it, show it and record it."""

import os
import sys
from typing import Any

from .. import (
    BadRequestError,
    Conversation,
    History,
    Lingxi,
    LingxiError,
    Notice,
    Result,
    Stream,
    say,
)
from .logs import require_history, writing_history
from .output import (
    note,
    one_line,
    print_answer,
    print_json,
    pull_advice,
    result_fields,
    result_so_far,
)

CONVERSATION_OPTIONS = ("system", "model", "reasoning_effort", "output_dir")
"""These stay with the conversation, also for a later `-c`. The others hold for this command."""


class Asker:
    def __init__(
        self, options: dict[str, Any], *, resume: bool, cid: int | None, no_history: bool
    ) -> None:
        self._lingxi = Lingxi()
        self._recording = not no_history and History().is_on()
        self._lasting = {n: options[n] for n in CONVERSATION_OPTIONS if options.get(n) is not None}
        self._each_turn = {n: value for n, value in options.items() if n not in self._lasting}
        if folder := self._lasting.get("output_dir"):  # A later `--cid` may run in another folder.
            self._lasting["output_dir"] = os.path.abspath(os.path.expanduser(folder))
        if resume or cid is not None:
            self.conversation = self._resume(cid)
        else:
            self.start_again()

    def start_again(self) -> None:
        self.conversation = self._lingxi.conversation(**self._lasting)

    def ask(self, prompt: str, *, as_json: bool = False, **options: Any) -> Result:
        options = self._each_turn | options
        view = None
        if sys.stdout.isatty() and not as_json:
            from .view import View  # rich is slow to import, and a pipe does not need it.

            view = View()
            options["progress"] = view.progress
        stream = self.conversation.stream(prompt, **options)
        for notice in stream.notices:  # Before anything is paid for.
            note(notice)
        try:
            result = (
                view.show(stream) if view else _show_plainly(stream, as_json, "schema" in options)
            )
        except (KeyboardInterrupt, SystemExit):
            if stream.session_id:
                note(pull_advice(stream.session_id))
            raise
        finally:
            stream.close()
            if self._recording:
                with writing_history() as history:
                    history.record(prompt, stream.outcome(), self.conversation, stream.attachments)
        if "output_dir" in options:  # Only --no-files sets it for one turn.
            note(pull_advice(result.session_id))
        return result

    def _resume(self, cid: int | None) -> Conversation:
        cid = _last_turn_here() if cid is None else cid
        conversation = History().resume(self._lingxi, cid, **self._lasting)
        prompts = [m["content"] for m in conversation.messages if m["role"] == "user"]
        note(say("Continuing from: ", "接续：") + one_line("".join(prompts[-1:])))
        return conversation


def _last_turn_here() -> int:
    require_history("-c")
    if turns := History().turns(limit=1, here=True):
        return turns[0].id
    raise BadRequestError(
        say(
            "No conversation began in this folder. To continue another, find its id with "
            "`lingxi logs` and give it as --cid.",
            "没有在此文件夹中开始的对话。"
            "如需继续其他对话，请用 `lingxi logs` 查到 id，再传给 --cid。",
        )
    )


def _show_plainly(stream: Stream, as_json: bool, has_schema: bool) -> Result:
    """The answer alone goes to stdout, and all else to stderr."""
    try:
        with stream:
            for event in stream:
                if isinstance(event, Notice) and event.kind != "attachment":
                    note(event.text)
    finally:  # Also after Ctrl-C: what has arrived is paid for.
        stream.close()
        outcome = stream.outcome()
        result = result_so_far(outcome)
        if isinstance(outcome, LingxiError):
            if not as_json:  # With --json, `ask` prints every error, also one before the run.
                print_answer(result)
        elif as_json:
            print_json(result_fields(outcome))
        elif has_schema:
            print_json(outcome.parsed)
        else:
            print_answer(outcome)
        if result and result.file_summary:
            note(result.file_summary.rstrip())
    if not (stream.result.text or stream.result.file_summary):
        note(say("The answer has no text.", "回答中没有正文。"))
    return stream.result
