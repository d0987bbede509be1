"""The `stallguard` command. Each other module here is a subcommand, loaded only when it is used."""

import io
import sys

from stallguard.standalone.imitate import restore_locale


def main() -> None:
    for output in (sys.stdout, sys.stderr):
        if isinstance(output, io.TextIOWrapper) and not output.isatty():
            # Agents read UTF-8, but a pipe on Windows defaults to the code page.
            output.reconfigure(encoding="utf-8", errors=output.errors)
    if sys.argv[1:2] in (["run"], ["shell"]):
        restore_locale()
    if sys.argv[1:2] == ["run"]:
        # `run` comes before every guarded command, and click takes longer to load than it does.
        from stallguard.cli import run

        run.main(sys.argv[2:])
    from stallguard.cli._group import group

    # On Windows, click would expand ~, * and %NAME% in arguments that are another program's.
    group(prog_name="stallguard", windows_expand_args=False)
