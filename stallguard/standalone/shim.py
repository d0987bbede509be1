"""What a shim runs for a call that may be a download: `run -- argv`, unless it must step aside.

Every shimmed download waits for this module, so it imports the guard only once it is needed.
"""

import contextlib
import gc
import json
import os
import sys
from typing import TYPE_CHECKING, NoReturn

from stallguard import shims
from stallguard.process.children import can_see
from stallguard.standalone.imitate import become, exit_like, restore_locale, stand_in

if TYPE_CHECKING:
    from stallguard.channels import Step


def main(
    real: str,
    argv: list[str],
    steps_aside: bool,
    only_reports: bool,
    ended: tuple[int, bool] | None,
) -> NoReturn:
    """`argv` is the call as typed, and `real` its program. `ended` is set if it has run already."""
    restore_locale()
    if ended:
        exit_like(_report(argv, ended))
    if real.endswith(".exe") and os.environ.get(shims.SHELL) != "bash":
        argv[0] = argv[0].removesuffix(".exe") + ".exe"  # In PowerShell, `curl` may be an alias.
    if steps_aside:
        become(argv, real)
    try:
        os.getcwd()  # Hints and retries need the current folder, which may have been deleted.
        status = _report(argv) if only_reports else _guard(argv)
    except Exception:  # The tool has not been started: an error after that never comes this far.
        status = None
    if status is None:
        become(argv, real)
    exit_like(status)


def _guard(argv: list[str]) -> int | None:
    """The call's exit status, or None if it is to run unguarded."""
    from stallguard import config
    from stallguard.channels import Role, tool_of
    from stallguard.channels.spec import only_downloads
    from stallguard.standalone.run import guarded

    step = _identify(argv)
    gc.freeze()
    gc.enable()
    # What `uv run` or `npx` starts may be an agent, whose own downloads still need the shims.
    # A Python tool has to be marked in any case, or sitecustomize would hand it over again.
    if only_downloads(step) or (tool_of(step).python and "run" not in argv):
        os.environ[shims.GUARDED] = str(os.getpid())
    if step.role not in (Role.DOWNLOAD, Role.BUILD) or not can_see():
        return None
    options = json.loads(os.environ.get(shims.OPTIONS) or "{}")
    options |= {"shell": os.environ.get(shims.SHELL), "may_print": tool_of(step).prints_file(step)}
    options.pop("watches", None)
    if endpoint := options.pop("lender", None):
        from stallguard.retry import memory
        from stallguard.shims import reports

        link = reports.connect(reports.Endpoint(*endpoint))
        for settings in link.ask("settings") if link else ():
            memory.use(settings.pop("memory"))
            options |= {name: value for name, value in settings.items() if value is not None}
            options["lender"] = link
    try:
        return guarded(argv, **options).returncode
    except config.ConfigError as error:
        from stallguard.locales import text

        print(text("shims.unguarded", problem=error), file=sys.stderr, flush=True)
        return None


def _report(argv: list[str], ended: tuple[int, bool] | None = None) -> int:
    """The `run` that lent us watches this call. It only needs to be told of a failed exit."""
    env = dict(os.environ)
    os.environ[shims.GUARDED] = str(os.getpid())
    gc.enable()
    status, was_interrupted = ended or stand_in(argv)
    with contextlib.suppress(Exception):
        if status > 0 and not was_interrupted:
            from stallguard.shims import reports

            endpoint = json.loads(env[shims.OPTIONS])["lender"]
            if link := reports.connect(reports.Endpoint(*endpoint)):
                link.ask("failed", os.getpid(), argv, status, os.getcwd(), env)
    return status


def _identify(argv: list[str]) -> "Step":
    """Whether the output is saved takes a while to find out, and it rarely changes the answer."""
    from stallguard.channels import identify

    step, if_saved = identify(argv, os.environ), identify(argv, os.environ, saved=True)
    if step.role is if_saved.role:
        return step
    from stallguard.process.readers import output_use
    from stallguard.standalone.output import is_saved

    return if_saved if is_saved(argv, output_use()) else step
