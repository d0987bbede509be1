"""A Windows Python under Wine, as `.ci/install-wine` sets it up. Wine is only a smoke test."""

import contextlib
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

PYTHON = os.environ.get("WINDOWS_PYTHON")
IN_WINE = "WINELOADER" in os.environ and os.name == "nt"
PROJECT = Path(__file__).parents[2]


@contextlib.contextmanager
def windows_python():
    """Yields a function that runs it with the given arguments, in a Windows of its own."""
    if not (PYTHON and shutil.which("wine")):
        pytest.skip("needs wine and WINDOWS_PYTHON")
    folder = f"Z:{Path(PYTHON).parent}"
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as prefix:
        wine = {
            "PATH": os.environ["PATH"],
            "LANG": "C.UTF-8",
            "WINEPREFIX": prefix,
            "WINEDEBUG": "-all",
            "WINEDLLOVERRIDES": "mscoree,mshtml=",  # Otherwise Wine offers to download these.
            "WINEPATH": f"{folder};{folder}/Library/bin",
            "PYTHONPATH": f"Z:{PROJECT}",
        }

        def run(*words, **variables):
            argv, env = ["wine", PYTHON, *words], wine | variables
            return subprocess.run(argv, env=env, input="", capture_output=True, text=True)

        try:
            yield run
        finally:  # It ends the processes of this prefix only.
            subprocess.run(["wineserver", "--kill"], env=wine)
