"""What follows a stall or a network failure: the hint and, if the user wants it, a retry.

Only one command is ever run again, never a line. `rescue` does that. For a line with several
steps, `line` has each download run by an inner guard, so that it is retried where it stands.
"""
