"""The manual says what the code does, and the code keeps the shape that the manual gives it."""

import ast
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import lingxi_sdk
import lingxi_sdk.gateway
import lingxi_sdk.testing
from lingxi_sdk.testing import text

from . import command_reference
from .sdk.helpers import A_TOOL, ROOT, serving

PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), ROOT / "examples/README.md"]
MAX_WORDS = 15_000


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


@pytest.fixture
def scripted(lingxi_stand_in):
    lingxi_stand_in.script(A_TOOL, text("55"), files={"a.py": "print(55)"}, repeat=True)


# Each guide has a test of its own, which prepares its files.
@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if blocks(page, "python") and page.parent.name != "guides"],
    ids=lambda page: page.name,
)
def test_python_snippets_run(page, scripted):
    Path("page.py").write_text("\n".join(blocks(page, "python")), "utf-8")
    with serving("--api-key", "key") as (url, _):
        gateway = {"OPENAI_BASE_URL": url, "OPENAI_API_KEY": "key", "PYTHONUTF8": "1"}
        done = subprocess.run([sys.executable, "page.py"], env=os.environ | gateway, input=b"")
    assert done.returncode == 0


def test_the_reference_of_commands_is_current():
    written = command_reference.PAGE.read_text("utf-8")
    assert written == command_reference.page(), "run python -m tests.command_reference"


def test_the_manual_stays_short():
    english = [page for page in PAGES if "zh-CN" not in page.name]
    assert sum(len(page.read_text("utf-8").split()) for page in english) <= MAX_WORDS


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall("^#+ (.*)", target.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


@pytest.mark.parametrize("package", [lingxi_sdk, lingxi_sdk.gateway, lingxi_sdk.testing])
def test_every_exported_name_is_documented(package):
    manual = "".join(page.read_text("utf-8") for page in PAGES)
    assert [name for name in package.__all__ if not re.search(rf"[`.= ]{name}\b", manual)] == []


def test_front_ends_use_only_exported_names():
    package = ROOT / "lingxi_sdk"
    folders = [package / name for name in ("cli", "gateway", "notebook", "testing")]
    for path in (path for folder in folders for path in folder.rglob("*.py")):
        top = len(path.relative_to(package).parts)
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.ImportFrom) and node.level == top:
                assert node.module in (None, "gateway", "testing"), path
                exported = (getattr(lingxi_sdk, node.module) if node.module else lingxi_sdk).__all__
                assert {alias.name for alias in node.names} <= set(exported), path


def test_nothing_is_async():
    for folder in ("lingxi_sdk", "stallguard", "examples", "tests"):
        for path in (ROOT / folder).rglob("*.py"):
            nodes = ast.walk(ast.parse(path.read_bytes()))
            assert not any(isinstance(node, ast.AsyncFunctionDef) for node in nodes), path
