"""Run one command under the guard."""
