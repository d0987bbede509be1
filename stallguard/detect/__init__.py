"""Decide whether a running command has stalled, and whether it is safe to abort. No I/O."""
