"""What follows a stall or a network failure: the hint and, if the user wants it, a retry.

Only an argv is ever run again, never a line. In a line, each download is retried by its shim.
"""
