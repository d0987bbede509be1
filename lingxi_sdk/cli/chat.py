"""`lingxi chat`."""

import os
import re
import shlex
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from typing import Any

import click

from .. import Attachments, History, LingxiError, QuestionError, read_attachments, say
from .options import (
    AttachingCommand,
    cid_option,
    continue_option,
    expand_patterns,
    run_options,
    sdk_options,
)
from .output import FAILED, describe, exit_status, note
from .stdin import piped_text
from .turn import Asker

COMMAND = re.compile(r"[/／]([\w?-]*)[.,;:!。，；：！？]*(?:\s+(.*))?", re.DOTALL)
"""A slash and one word. A prompt that starts with `/usr/bin` or `/**` is not a command."""
COMMANDS = {
    "/attach": ("Attach files or folders to the next prompt", "为下一条提示词附加文件或文件夹"),
    "/detach": ("Remove the files that wait for the next prompt", "移除尚未发送的附件"),
    "/new": ("Start a new conversation", "开始新对话"),
    "/help": ("Show this list", "显示本列表"),
    "/exit": ("Leave; so does Ctrl-D", "退出，也可以按 Ctrl-D"),
}
KEYS = {
    "Enter": ("Send. Pasted lines are one prompt", "发送；粘贴的多行文字算一条"),
    "Alt-Enter": ("Start a new line; so does \\ at a line's end", "换行，也可以在行尾输入 \\"),
    "Up, Ctrl-R": ("Recall or search earlier prompts", "调出或搜索之前的提示词"),
    "Tab": ("Complete a command or a path", "补全命令或路径"),
    "Ctrl-C": ("Clear the line, or stop the answer", "清空输入或停止回答"),
}
KEYS_AND_COMMANDS = "\b\nKeys and commands:\n" + "\n".join(
    f"  {name:12}{english}" for name, (english, _) in (KEYS | COMMANDS).items()
)
RECALLED_PROMPTS = 200


@click.command(cls=AttachingCommand, epilog=KEYS_AND_COMMANDS)
@continue_option
@cid_option
@run_options
def chat(resume: bool, cid: int | None, no_history: bool, **given: Any) -> int:
    """Talk over several turns.

    An unfinished turn is forgotten, and an unknown /command is never sent. With piped input, each
    line is a turn, a failed /command ends the chat, and the exit status is 1 if anything failed.
    """
    options = sdk_options(**given)
    paths = options.pop("attachments", [])
    read = partial(read_attachments, sample_rows=given["sample_rows"], encoding=given["encoding"])
    session = _Chat(Asker(options, resume=resume, cid=cid, no_history=no_history), read)
    session.attach(paths)
    if sys.stdin.isatty():
        session.run(_typed_prompts())
        return 0
    return session.run(piped_text(given["encoding"]).split("\n"))


class _Chat:
    def __init__(self, asker: Asker, read: Callable[[list[str]], Attachments]) -> None:
        self._asker = asker
        self._read = read
        self._paths: list[str] = []
        self._attached = Attachments()
        """What `_paths` held when they were attached. It waits until a turn succeeds."""

    def run(self, inputs: Iterable[str]) -> int:
        status = 0
        for text in filter(str.strip, inputs):
            command = COMMAND.fullmatch(text.strip())
            if command and command[1].lower() in ("exit", "quit"):
                break
            try:
                if command:
                    self._obey(command[1].lower(), command[2] or "")
                else:
                    status = self._send(text.strip("\n")) or status
            except QuestionError:
                note(say("Your next prompt answers it.", "下一条提示词即为回答。"))
            except LingxiError as error:
                note(describe(error))
                status = FAILED
                if command and not sys.stdin.isatty():
                    break  # The script's next prompts count on this command.
            except KeyboardInterrupt:
                if not sys.stdin.isatty():
                    raise  # Or the script's next lines would go on spending.
                note(say("Stopped.", "已停止。"))
        return status

    def attach(self, paths: list[str]) -> None:
        """Read them now, so that a wrong path is reported before the prompt is typed."""
        attached = self._read(self._paths + paths)
        for text in attached.notes:
            if text not in self._attached.notes:
                note(text)
        self._paths, self._attached = self._paths + paths, attached
        if paths:
            labels = ", ".join(label for label, _ in attached.texts)
            note(say("Attached to the next prompt: ", "将随下一条提示词发送：") + labels)

    def _detach(self) -> None:
        self._paths, self._attached = [], Attachments()

    def _send(self, prompt: str) -> int:
        messages = self._asker.conversation.messages
        count_before = len(messages)
        try:
            attachments = Attachments(self._attached.parts)  # Their notes have been shown.
            return exit_status(self._asker.ask(prompt, attachments=attachments))
        finally:
            if len(messages) > count_before:
                self._detach()

    def _obey(self, name: str, argument: str) -> None:
        match name:
            case "attach" if argument:
                self.attach(_paths_in(argument))
            case "detach":
                self._detach()
            case "new":
                self._detach()
                self._asker.start_again()
                note(say("A new conversation starts.", "已开始新对话。"))
            case "help" | "?" | "" | "attach":
                for typed, meaning in (KEYS | COMMANDS).items():
                    note(f"{typed:12}{say(*meaning)}")
            case _:
                raise LingxiError(
                    say(
                        f"/{name} is not a command, and was not sent. /help lists the commands.",
                        f"/{name} 不是命令，未发送。/help 可列出命令。",
                    )
                )


def _paths_in(argument: str) -> list[str]:
    """One path as typed, spaces included, or several as a shell or drag and drop writes them."""
    paths = [argument]
    if not os.path.exists(os.path.expanduser(argument)):
        with suppress(ValueError):  # An unclosed quote.
            is_posix = sys.platform != "win32"  # On Windows, a backslash is no escape.
            paths = [word.strip("\"'") for word in shlex.split(argument, posix=is_posix)]
    return expand_patterns(paths)


def _typed_prompts() -> Iterable[str]:
    from .line_editor import typed_prompts  # prompt_toolkit is slow to import.

    earlier = []
    with suppress(OSError):  # A damaged history is reported when the first turn is recorded.
        earlier = [run.prompt for run in History().turns(limit=RECALLED_PROMPTS)]
    note(say("/help lists the commands; /exit leaves.", "/help 列出命令，/exit 退出。"))
    return typed_prompts(earlier, COMMANDS)
