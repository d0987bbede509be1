"""What each system shows of a process: its connections, its work, and what it waits for."""

import sys

from stallguard.progress.portable import machine_received, machine_stored
from stallguard.progress.reading import Connection, Phase, Reading, Wait

if sys.platform == "linux":
    from stallguard.progress.linux import INTERVAL, read
elif sys.platform == "darwin":
    from stallguard.progress.macos import INTERVAL, read
elif sys.platform == "win32":
    from stallguard.progress.windows import INTERVAL, read
else:
    from stallguard.progress.portable import INTERVAL, read

__all__ = [
    "INTERVAL",
    "Connection",
    "Phase",
    "Reading",
    "Wait",
    "machine_received",
    "machine_stored",
    "read",
]
