"""The line editor of `lingxi chat`. A paste is one prompt, however many lines it has."""

import time
from collections.abc import Iterable, Iterator

from prompt_toolkit import PromptSession
from prompt_toolkit.application import get_app
from prompt_toolkit.completion import CompleteEvent, Completer, Completion, PathCompleter
from prompt_toolkit.document import Document
from prompt_toolkit.filters import Condition, is_searching
from prompt_toolkit.history import InMemoryHistory
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.keys import Keys
from prompt_toolkit.output import create_output

PASTE_GAP_SECONDS = 0.05
"""A key that follows Enter this quickly was pasted: nobody types so fast."""

keys = KeyBindings()


def typed_prompts(earlier_prompts: list[str], commands: Iterable[str]) -> Iterator[str]:
    """Each prompt or command, until Ctrl-D. Ctrl-C clears the line."""
    session: PromptSession[str] = PromptSession(
        "> ",
        multiline=True,
        prompt_continuation="  ",
        key_bindings=keys,
        history=InMemoryHistory(earlier_prompts),
        completer=_CommandCompleter(commands),
        complete_while_typing=False,
        reserve_space_for_menu=0,
        output=create_output(always_prefer_tty=True),
    )
    while True:
        try:
            typed = session.prompt()
        except KeyboardInterrupt:
            continue
        except EOFError:
            return
        yield typed


class _CommandCompleter(Completer):
    """Completes a command's name, and then a path."""

    def __init__(self, commands: Iterable[str]) -> None:
        self._commands = list(commands)

    def get_completions(self, document: Document, event: CompleteEvent) -> Iterable[Completion]:
        typed, space, path = document.text_before_cursor.partition(" ")
        if space:
            return PathCompleter(expanduser=True).get_completions(Document(path), event)
        return [Completion(name, -len(typed)) for name in self._commands if name.startswith(typed)]


@keys.add("enter", filter=~is_searching)
@keys.add("c-j", filter=~is_searching)
def _send_or_break_line(event: KeyPressEvent) -> None:
    buffer = event.current_buffer
    line = buffer.document.current_line_before_cursor
    if line.endswith("\\") and line.count("\\") == 1:  # More than one is a Windows path.
        buffer.delete_before_cursor()
        buffer.insert_text("\n")
    elif _is_inside_paste(event):
        buffer.insert_text("\n")
    else:
        buffer.validate_and_handle()


@keys.add("escape", "enter")
def _break_line(event: KeyPressEvent) -> None:
    event.current_buffer.insert_text("\n")


@keys.add("tab", filter=Condition(lambda: not get_app().current_buffer.text.startswith("/")))
def _keep_tab(event: KeyPressEvent) -> None:
    """Tab completes commands only. Elsewhere it separates the cells of a pasted table."""
    event.current_buffer.insert_text("\t")


def _is_inside_paste(event: KeyPressEvent) -> bool:
    """Most terminals mark a paste. The others send its line ends as presses of Enter."""
    waiting = event.key_processor.input_queue
    if len(waiting) <= 1:
        time.sleep(PASTE_GAP_SECONDS)
        event.key_processor.feed_multiple(event.app.input.read_keys())
    if event.data == "\r" and waiting and waiting[0].data == "\n":
        waiting.popleft()  # The second half of a Windows line end.
    return any(press.key not in (Keys.CPRResponse, Keys.ControlD) for press in waiting)
