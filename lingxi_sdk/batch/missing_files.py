"""A second attempt at the files that an earlier batch could not download."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from ..files.download import Download
from ..files.summary import file_summary
from ..protocol.tool_blocks import DELIVERY, delivered_paths
from ..result import Result
from ..run.session import Connector
from .job import JournalError, Key, Outcome

if TYPE_CHECKING:
    from .journal import Journal


def fetch_missing_files(
    connector: Connector, journal: Journal, key: Key, outcome: Outcome, folder: Path | None
) -> Outcome:
    """The journal's `outcome`, with the files that can be downloaded now. This sends no prompt."""
    if not (isinstance(outcome, Result) and outcome.missing_files and folder):
        return outcome
    fetched = _with_missing_files(connector, outcome, folder)
    with suppress(JournalError):  # Then the next rerun finds the files on disk.
        journal.record_outcomes([key], [fetched])
    return fetched


def _with_missing_files(connector: Connector, result: Result, folder: Path) -> Result:
    deliveries = [call for call in result.tool_calls if call.name == DELIVERY]
    delivered = [p for call in deliveries for p in delivered_paths(call.arguments, call.output)]
    is_listed = True
    with connector.new_connections() as connections:
        # The session belongs to one account. To the others, it is missing or empty.
        for account in connector.pool.accounts:
            download = Download(connector.api(connections, account), result.session_id, folder)
            download.find_results(delivered, result.text)
            download.leave_out(file.sandbox_path for file in result.files)
            download.fetch_all()
            if download.saved:
                break
            is_listed = is_listed and not download.missing
    if not (download.saved or is_listed):
        return result
    files = sorted([*result.files, *download.saved], key=lambda file: file.name)
    # A file that is no longer listed stays missing. A folder that could not be listed now has been.
    settled = {file.name for file in download.saved} | {file.name for file in download.missing}
    gone = [f for f in result.missing_files if f.name not in settled and not f.name.endswith("/")]
    missing = [*download.missing, *gone]
    summary = file_summary(result.session_id, folder, files, missing, result.other_files, [])
    return replace(result, files=files, missing_files=missing, file_summary=summary)
