"""The `stallguard` command. Each other module here is a subcommand, loaded only when it is used."""

import sys


def main() -> None:
    if sys.argv[1:2] == ["run"]:
        # It stands before every guarded command, and click takes longer to load than all the rest.
        from stallguard.cli import run

        run.main(sys.argv[2:])
    from stallguard.cli._group import group

    # On Windows, click would expand ~, * and %NAME% in arguments that are another program's.
    group(prog_name="stallguard", windows_expand_args=False)
