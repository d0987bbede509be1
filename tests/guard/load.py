"""A machine that has no core to spare."""

import contextlib
import os
import subprocess
import sys


@contextlib.contextmanager
def busy_cores():
    with contextlib.ExitStack() as stack:
        for _ in range(os.cpu_count()):
            spinner = stack.enter_context(subprocess.Popen([sys.executable, "-c", "while 1: pass"]))
            stack.callback(spinner.kill)
        yield
