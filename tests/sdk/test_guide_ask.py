"""The commands and the program of docs/guides/ask.md, read from the page."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from lingxi_sdk.testing import text

from .helpers import A_TOOL, ROOT, SECRET, lingxi_command

REVIEW = '{"mood": "bad", "score": 2}'


@pytest.mark.parametrize("name", ["ask.md", "ask.zh-CN.md"])
def test_the_guide_works_from_login_to_follow_up(name, stand_in, monkeypatch):
    def block(language):
        page = (ROOT / "docs/guides" / name).read_text("utf-8")
        return "".join(re.findall(rf"^```{language}\n(.*?)^```", page, re.M | re.S))

    monkeypatch.delenv("LINGXI_WPS_SID")
    monkeypatch.setenv("PYTHONUTF8", "1")
    stand_in.script(A_TOOL, text(REVIEW), files={"report.md": "first draft"}, repeat=True)
    Path("sales.csv").write_text(block("csv"), "utf-8")

    install, *commands = map(shlex.split, block("sh").splitlines())
    assert install == ["pip", "install", ".[office]"]
    for program, *arguments in commands:
        pasted = SECRET.encode() if arguments == ["login"] else b""
        done = lingxi_command(*arguments, input=pasted)
        assert (program, done.returncode) == ("lingxi", 0), done.stderr
    assert "Runs: 1." in done.stdout
    assert all(sent in stand_in.prompts[-1]["text"] for sent in (block("csv"), "first draft"))

    Path("page.py").write_text(block("python"), "utf-8")
    printed = subprocess.check_output([sys.executable, "page.py"]).decode().splitlines()
    assert printed[0] == "2"
    assert "report" in printed[1]
    assert all(sent in stand_in.prompts[-1]["text"] for sent in (block("csv"), "first draft"))
