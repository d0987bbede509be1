"""A command's processes: start them, relay their streams and signals, find them and end them."""

# A variable with JSON for shims: the options of `shell`, or the way to the `run` that lent them.
OPTIONS = "STALLGUARD_OPTIONS"
# If OPTIONS has this text, a shim leaves its download to `run`, and only reports a failed exit.
ONLY_REPORTS = '"watches": false'
# The name under which the shell of `lifeline` runs.
LIFELINE = "stallguard-lifeline"
# The si_code of a signal from the terminal, on Linux.
SENT_BY_TERMINAL = 0x80
