"""What every part that writes files needs."""

import os
import time
from collections.abc import Callable
from pathlib import Path

FilePath = str | os.PathLike[str]

PAUSES_WHILE_LOCKED = (0.01, 0.05, 0.1, 0.25, 0.5, 1.0)


def retry_while_locked(operation: Callable[..., object], *paths: Path) -> None:
    """Rename or delete a file, trying again for about two seconds.

    On Windows, a virus scanner or OneDrive opens each new file for a moment, and until it lets go
    these operations fail with PermissionError.
    """
    for pause in PAUSES_WHILE_LOCKED:
        try:
            operation(*paths)
            return
        except PermissionError:
            time.sleep(pause)
    operation(*paths)
