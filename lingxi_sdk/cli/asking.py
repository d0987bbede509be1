"""The commands that run the agent: ask, chat and demo, and pull for a past run."""

import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import click

from .. import (
    DEFAULT_MODEL,
    DEFAULT_OUTPUT_DIR,
    REASONING_EFFORTS,
    Conversation,
    Lingxi,
    LingxiError,
    Notice,
    Result,
    Stream,
    read_text,
    say,
)
from .output import describe, note, print_answer, print_json

FILES_MISSING = 3

output_dir_option = click.option(
    "-o", "--output-dir", default=DEFAULT_OUTPUT_DIR, show_default=True, help="Where files go."
)


def run_options(command: Callable[..., int]) -> Callable[..., int]:
    efforts = click.Choice(REASONING_EFFORTS, case_sensitive=False)
    for option in (
        click.option("--no-files", is_flag=True, help="Leave the sandbox's files there."),
        output_dir_option,
        click.option("-e", "--reasoning-effort", "--effort", type=efforts, default="low"),
        click.option("-m", "--model", default=DEFAULT_MODEL, show_default=True),
    ):
        command = option(command)
    return command


@click.command()
@click.argument("words", metavar="PROMPT", nargs=-1)
@click.option("-f", "--file", "attachments", multiple=True, help="A text file for the prompt.")
@click.option("--json", "as_json", is_flag=True, help="Print the result's fields.")
@run_options
def ask(words: tuple[str, ...], as_json: bool, **given: Any) -> int:
    """Send one prompt. Piped input joins it."""
    try:
        lingxi = Lingxi()
        prompt = "\n\n".join(filter(None, [" ".join(words), _piped_input()]))
        return _status(_answer(lingxi, prompt, as_json, **_options(**given)))
    except LingxiError as error:
        if as_json:
            print_json(error.partial, error)
        raise


@click.command()
@click.option("-s", "--system", help="Instructions for the whole conversation.")
@run_options
def chat(system: str | None, **given: Any) -> int:
    """Talk over several turns. /new starts again; /exit or Ctrl-D leaves."""
    lingxi, options, status = Lingxi(), _options(**given), 0
    conversation, interactive = lingxi.conversation(system, **options), sys.stdin.isatty()
    for line in map(str.strip, _typed_lines() if interactive else _piped_input().splitlines()):
        if line == "/exit":
            break
        if line == "/new":
            conversation = lingxi.conversation(system, **options)
        elif line:
            status = _turn(conversation, line) or status
    return 0 if interactive else status


@click.command()
@output_dir_option
def demo(output_dir: str) -> int:
    """Run the real client against a scripted stand-in. Needs no account."""
    from ..testing import StandIn
    from .demo import script_demo
    from .view import View

    view = View()
    view.print(
        say(
            "**Demo:** a scripted stand-in on this machine plays Lingxi. No model is called, "
            "and no credit is real.",
            "**演示：** 由本机按脚本运行的替身（stand-in）扮演灵犀，不调用模型，也不消耗真实智点。",
        )
    )
    with StandIn() as stand_in:
        prompt = script_demo(stand_in)
        view.print(f"> {prompt}")
        stream = stand_in.client().stream(prompt, output_dir=output_dir, progress=view.progress)
        return _status(view.show(stream))


@click.command()
@click.argument("session_id")
@output_dir_option
def pull(session_id: str, output_dir: str) -> int:
    """Bring a past run's files home."""
    result = Lingxi().pull(session_id, output_dir)
    note(result.file_summary.rstrip() or say("That run has no files.", "该次运行没有文件。"))
    return _status(result)


def _piped_input() -> str:
    return read_text(sys.stdin.buffer, "stdin") if sys.stdin and not sys.stdin.isatty() else ""


def _typed_lines() -> Iterator[str]:
    with suppress(ImportError):
        import readline  # noqa: F401  Gives input() editing and history.
    note(say("/new starts again, /exit leaves.", "/new 开始新对话，/exit 退出。"))
    with suppress(EOFError):
        while True:
            yield input("> ")
    click.echo()  # Ctrl-D leaves the cursor after the prompt.


def _options(no_files: bool, **options: Any) -> dict[str, Any]:
    return options | {"output_dir": None} if no_files else options


def _turn(conversation: Conversation, prompt: str) -> int:
    try:
        return _status(_answer(conversation, prompt))
    except LingxiError as error:
        note(describe(error))
    except KeyboardInterrupt:
        note(say("Stopped. That turn is forgotten.", "已停止，这一轮不会记入对话。"))
    return 1


def _answer(
    asker: Lingxi | Conversation, prompt: str, as_json: bool = False, **options: Any
) -> Result:
    if sys.stdout.isatty() and not as_json:
        from .view import View  # rich is slow to import, and a pipe has no use for it.

        view = View()
        return view.show(asker.stream(prompt, progress=view.progress, **options))
    stream = asker.stream(prompt, **options)
    try:
        with stream:
            for event in stream:
                if isinstance(event, Notice):
                    note(event.text)
    finally:
        _print_outcome(stream, as_json)  # Also after Ctrl-C: what came is paid for.
    return stream.result


def _print_outcome(stream: Stream, as_json: bool) -> None:
    try:
        result = stream.result
    except LingxiError as error:
        if not as_json:
            print_answer(error.partial)
        return
    print_json(result) if as_json else print_answer(result)
    if result.file_summary:
        note(result.file_summary.rstrip())
    elif not result.text:
        note(say("The answer has no text.", "回答中没有正文。"))


def _status(result: Result) -> int:
    return FILES_MISSING if result.missing_files else 0


COMMANDS = (ask, chat, demo, pull)
