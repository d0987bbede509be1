"""The inner guard of one step of a line, which can retry the step where it stands."""

import os
import signal
from collections import deque
from typing import NoReturn

from stallguard import policy, shims
from stallguard.channels import Role, identify
from stallguard.command.run import Options
from stallguard.events import Event
from stallguard.history import Call
from stallguard.process.readers import output_use
from stallguard.retry.mailbox import ABORTED_FLAG, Mailbox
from stallguard.retry.rescue import Rescue
from stallguard.standalone.imitate import become, exit_like, restore_locale


def main(folder: str, argv: list[str]) -> NoReturn:
    """`folder` is the mailbox of the line's guard."""
    restore_locale()
    box, events = Mailbox(folder), deque[Event]()
    if shims.FOLDER in os.environ:
        os.environ[shims.GUARDED] = str(os.getpid())
    is_saved = output_use().saves
    step = identify(argv, os.environ, is_saved)
    if step.role not in (Role.DOWNLOAD, Role.BUILD):  # Its variables held `--offline`, say.
        become(argv)
    outer = box.read_settings()
    settings = policy.LiveConfig(outer.config, outer.tool, outer.download_seconds)
    call = Call(
        events, outer.tool, policy.rule(outer.tool, settings.config), outer.line, lang=outer.lang
    )
    options = Options(
        settings,
        None,
        outer.lang,
        False,
        box.send_notice,
        output_saved=is_saved,
        retry_mirrors=outer.retry_mirrors,
    )
    try:
        outcome = Rescue(call, options, argv, step._replace(env={}), None, os.environ).run(None)
    except KeyboardInterrupt:  # It came between two attempts, when no command could receive it.
        exit_like(-signal.SIGINT)
    except OSError:  # The program cannot be started, which the shell's own words should say.
        become(argv)
    box.send_outcome(outcome, events)
    if outcome.stalled and not (outcome.stall and outcome.stall.invocation.in_script):
        (box.folder / ABORTED_FLAG).touch()
    exit_like(outcome.returncode)
