"""A retry that breaks off must not leave half a file under the name that was asked for."""

import os

from stallguard.channels import tool_of
from stallguard.channels.context import Context
from stallguard.process import partial_files


class SavedFile:
    """Make it just before an attempt. A file that then changes is taken to be that attempt's."""

    def __init__(self, context: Context) -> None:
        step = context.step
        self._tool = tool = tool_of(step)
        name = tool.saved_file and tool.saved_file(step)
        is_kept = not name or step.arguments.has(*tool.resume_options.split())
        path = context.cwd / os.path.expanduser(name or "")
        self._path = "" if is_kept else os.path.realpath(path)
        self._before = self._version()

    def set_aside_if_cut(self, status: int) -> tuple[str, ...]:
        """Returns its new path, if it was moved."""
        if status not in self._tool.network_statuses or self._version() in (None, self._before):
            return ()
        file = partial_files.OpenFile(self._path, None, os.stat(self._path))
        return partial_files.set_aside([file])

    def _version(self) -> int | None:
        return os.stat(self._path).st_mtime_ns if os.path.isfile(self._path) else None
