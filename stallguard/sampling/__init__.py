"""What each system shows of a process: its connections, its work, and what it waits for."""

import sys

from stallguard.sampling.portable import machine_bytes
from stallguard.sampling.reading import Connection, Reading, Wait

if sys.platform == "linux":
    from stallguard.sampling.linux import INTERVAL, read
elif sys.platform == "darwin":
    from stallguard.sampling.macos import INTERVAL, read
elif sys.platform == "win32":
    from stallguard.sampling.windows import INTERVAL, read
else:
    from stallguard.sampling.portable import INTERVAL, read

__all__ = ["INTERVAL", "Connection", "Reading", "Wait", "machine_bytes", "read"]
