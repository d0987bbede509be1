"""Programs that download nothing, but beside or below which an abort would do harm."""

from stallguard.channels.spec import Channel, Syntax, Tool, always
from stallguard.parsing.step import Step


def _is_check(step: Step) -> bool:
    """These are the GNU names of a Makefile's tests."""
    return not {"check", "installcheck", "distcheck"}.isdisjoint(step.arguments.operands)


CHANNEL = Channel(
    None,
    tools=(
        Tool("scp sftp rsync rclone rpm ossutil coscmd s3cmd gsutil azcopy", Syntax(writes="*")),
        # winget downloads through a system service, where no progress can be seen.
        Tool("msiexec winget", Syntax(writes="*")),
        Tool("aws", Syntax(writes="s3")),
        Tool(
            "pytest py.test unittest tox nox jest vitest mocha ava bats ctest rspec phpunit",
            aliases="_mocha",
            is_test=always,
        ),
        Tool("make gmake just", Syntax(valued="-C -f -j"), is_test=_is_check),
    ),
)
