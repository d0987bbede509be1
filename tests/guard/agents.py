"""Stand-in programs, and what an agent must see of an abort."""

from pathlib import Path

STALLED = "Download stalled"


def script(path, text, interpreter="/bin/sh"):
    path = Path(path)
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!{interpreter}\n{text}\n")
    path.chmod(0o755)


def assert_aborted_once(done):
    assert done.returncode == 124, done.stderr
    assert done.stderr.count(STALLED) == 1
