"""Shims: small programs that have the download tools' names and come first on PATH.

This package writes them. What they run is `stallguard.standalone.shim`.
"""

from stallguard.process import OPTIONS

__all__ = ["FOLDER", "GUARDED", "OPTIONS", "SHELL"]

# Variables.
FOLDER = "STALLGUARD_SHIMS"  # The folder of shims that is in use.
GUARDED = "STALLGUARD_PID"  # Set inside a guarded download, where shims step aside.
SHELL = "STALLGUARD_SHELL"  # The shell that called the shim, for which hints are written.
