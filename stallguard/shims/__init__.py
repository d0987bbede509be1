"""Shims: small programs that have the download tools' names and come first on PATH.

They let an agent's commands be guarded exactly as it wrote them. This package writes them;
`stallguard.standalone.shim` is what they run.
"""

# The file, in the folder of shims, that starts the guard.
LAUNCHER = "stallguard_shim.py"

# Variables.
CALLED = "STALLGUARD_CALLED"  # From hook.sh to a shim: the path by which the tool was called.
FOLDER = "STALLGUARD_SHIMS"  # The folder of shims that is in use.
GUARDED = "STALLGUARD_PID"  # Set inside a guarded download, where shims step aside.
OPTIONS = "STALLGUARD_OPTIONS"  # The options of `stallguard shell`, as JSON for Guard.run.
OUTER = "STALLGUARD_OUTER"  # The mailbox of a guard that has given its script the shims.
SHELL = "STALLGUARD_SHELL"  # The shell that called the shim, for which hints are written.
