"""The `stallguard` command. Each other module here is a subcommand, loaded only when it is used."""

import sys

from stallguard.standalone.imitate import restore_locale


def main() -> None:
    if sys.argv[1:2] in (["run"], ["shell"]):
        restore_locale()
    if sys.argv[1:2] == ["run"]:
        # `run` comes before every guarded command, and click takes longer to load than it does.
        from stallguard.cli import run

        run.main(sys.argv[2:])
    from stallguard.cli._group import group

    # On Windows, click would expand ~, * and %NAME% in arguments that are another program's.
    group(prog_name="stallguard", windows_expand_args=False)
