"""A batch's progress bar, on stderr."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TextIO

ShowProgress = Callable[[int, str], None]
"""Takes the number of finished prompts, and a line of status."""

REDRAWS_PER_SECOND = 4


def is_shown(wanted: bool | None) -> bool:
    """If `wanted` is None, the bar is shown in a terminal and in a notebook."""
    return _is_in_notebook() or _is_terminal(sys.stderr) if wanted is None else wanted


@contextmanager
def progress_bar(total: int | None, wanted: bool) -> Iterator[ShowProgress]:
    in_notebook = _is_in_notebook()
    if not wanted:
        yield lambda finished, status: None
        return
    from rich import progress  # Slow to import, and a script in a pipe has no use for it.
    from rich.console import Console

    with progress.Progress(
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(elapsed_when_finished=True),
        progress.TextColumn("{task.description}", markup=False),
        # rich's own notebook display needs ipywidgets, but a notebook can show terminal output.
        console=Console(
            stderr=True, force_jupyter=False, force_terminal=in_notebook or None, soft_wrap=True
        ),
        refresh_per_second=REDRAWS_PER_SECOND,
        # What the caller prints goes above the bar, unless it is meant for a file or a pipe.
        redirect_stdout=_is_terminal(sys.stdout) and _is_terminal(sys.stderr),
        redirect_stderr=not in_notebook,
    ) as bar:
        task = bar.add_task("", total=total)
        yield lambda finished, status: bar.update(task, completed=finished, description=status)


def _is_in_notebook() -> bool:
    return "ipykernel" in sys.modules


def _is_terminal(stream: TextIO | None) -> bool:
    return stream is not None and stream.isatty()
