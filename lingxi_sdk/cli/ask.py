"""`lingxi ask`, and `lingxi pull` for a past run's files."""

from typing import Any

import click

from .. import DEFAULT_OUTPUT_DIR, History, Lingxi, LingxiError, say
from .logs import require_history
from .options import (
    AttachingCommand,
    cid_option,
    continue_option,
    output_dir_option,
    run_options,
    sdk_options,
)
from .output import EXIT_STATUSES, error_fields, exit_status, note, print_json, result_fields
from .stdin import piped_text
from .turn import Asker


@click.command(cls=AttachingCommand, epilog=EXIT_STATUSES)
@click.argument("words", metavar="PROMPT", nargs=-1)
@continue_option
@cid_option
@run_options
@click.option(
    "--json", "as_json", is_flag=True, help="Print the result's fields, or `error` and `partial`."
)
@click.option(
    "--no-stdin", is_flag=True, help="Do not wait for piped input, if stdin is left open."
)
def ask(
    words: tuple[str, ...],
    resume: bool,
    cid: int | None,
    no_history: bool,
    as_json: bool,
    no_stdin: bool,
    **given: Any,
) -> int:
    """Send one prompt, and download the files that the agent makes.

    Piped input is added to the prompt. A terminal shows the run live. A pipe gets the plain answer
    in UTF-8, or with --schema its JSON alone, and all notes go to stderr.
    """
    try:
        asker = Asker(sdk_options(**given), resume=resume, cid=cid, no_history=no_history)
        piped = "" if no_stdin else piped_text(given["encoding"])
        prompt = "\n\n".join(filter(None, [" ".join(words), piped]))
        return exit_status(asker.ask(prompt, as_json=as_json))
    except LingxiError as error:
        if as_json:
            partial = error.partial and result_fields(error.partial)
            print_json({"error": error_fields(error), "partial": partial})
        raise


@click.command()
@click.argument("session_id", required=False)
@click.option("--last", is_flag=True, help="This folder's last run, else the last of all.")
@output_dir_option
def pull(session_id: str | None, last: bool, output_dir: str | None) -> int:
    """Download a past run's files.

    This spends nothing, and also works after a run was cut off. `lingxi logs` shows each run's
    SESSION_ID, the long number after its time.
    """
    if last == bool(session_id):
        raise click.UsageError(say("Give a session id, or --last.", "请给出会话 id 或 --last。"))
    if last:
        require_history("--last")
    if not (session_id := session_id or History().last_session_id()):
        raise click.ClickException(say("The history has no run yet.", "还没有历史记录。"))
    result = Lingxi().pull(session_id, output_dir or DEFAULT_OUTPUT_DIR)
    note(result.file_summary.rstrip() or say("That run has no files.", "该次运行没有文件。"))
    return exit_status(result)
