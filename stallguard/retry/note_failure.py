"""A line runs this after a download that failed: `note_failure.py FOLDER STATUS WORD...`.

It leaves the guard a note of the step as the shell really ran it. A line's last step is noted
before it runs, with status 0.

It is run as a file, and imports nothing of ours, so that it starts at once.
"""

import contextlib
import json
import os
import sys
import time

if __name__ == "__main__":
    folder, status, *words = sys.argv[1:]
    # A name that starts with the time keeps the notes in order.
    path = os.path.join(folder, f"{time.time_ns()}-{os.getpid()}.failure")
    with contextlib.suppress(OSError), open(path, "x", encoding="ascii") as file:
        note = {"status": int(status), "argv": words, "cwd": os.getcwd(), "env": {**os.environ}}
        json.dump(note, file)
