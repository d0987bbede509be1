import contextlib
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import openpyxl
import pytest
import requests

from lingxi_sdk.testing import Cut, Pause, text

from ..guard.conftest import serve  # noqa: F401
from .helpers import A_TOOL, ROOT, reads_workbooks, wait_for

EXAMPLES = ROOT / "examples"


@pytest.fixture(autouse=True)
def scripted(stand_in, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(EXAMPLES))
    files = {"requirements.txt": "sample\n"}
    stand_in.script(A_TOOL, text("It ", Pause(0.05), "works."), files=files, repeat=True)


def python(*arguments, **options):
    return subprocess.check_output([sys.executable, *arguments], text=True, **options)


@contextlib.contextmanager
def running(*command, until):
    """A server's process, once its output matches `until`. Yields that match."""
    log = Path(tempfile.mkstemp(dir=".")[1])
    with log.open("w") as output, subprocess.Popen(command, stdout=output, stderr=output) as server:
        try:
            wait_for(lambda: re.search(until, log.read_text("utf-8")), 60)
            yield re.search(until, log.read_text("utf-8"))
        finally:
            server.terminate()


@pytest.mark.parametrize(
    ("name", "expected", "prompts"),
    [
        ("script", "It works.\nCredits: 1\nFiles: ['requirements.txt']", 1),
        ("streaming", "It works.\nSaved requirements.txt, 7 bytes", 1),
        ("batch", "union-find: It works.", 4),
    ],
)
def test_scripts(stand_in, name, expected, prompts):
    assert expected in python(EXAMPLES / f"{name}.py")
    assert len(stand_in.prompts) == prompts


def test_table(stand_in):
    stand_in.script(text('{"mood": "good", "score": 5}'), repeat=True)
    for _ in range(2):
        lines = python(EXAMPLES / "table.py").splitlines()
        assert lines[2] == "{'review': 'Works well', 'mood': 'good', 'score': 5, 'error': None}"
        assert len(stand_in.prompts) == 2


@reads_workbooks
def test_office_files(stand_in):
    book = openpyxl.Workbook()
    book.active.append(["北京", 120])
    book.save("sales.xlsx")
    assert python(EXAMPLES / "office_files.py", "sales.xlsx").endswith("It works.\n")
    assert "北京,120" in stand_in.prompts[0]["text"]


def test_history(stand_in):
    python(EXAMPLES / "history.py", "first prompt")
    assert python(EXAMPLES / "history.py", "second") == "It works.\nRuns: 2. Credits: 2.\n"
    assert "first prompt" in stand_in.prompts[1]["text"]


def test_the_users_own_tests():
    shutil.copy(EXAMPLES / "test_your_code.py", "test_mine.py")
    assert "2 passed" in python("-m", "pytest", "test_mine.py")


@pytest.mark.parametrize(
    "server",
    [
        ["flask", "--app", "flask_app", "run", "--port", "0"],
        pytest.param(
            ["gunicorn", "-c", EXAMPLES / "gunicorn.conf.py", "--preload", "-b", "127.0.0.1:0"],
            marks=pytest.mark.skipif(sys.platform == "win32", reason="gunicorn needs fork"),
        ),
    ],
    ids=["flask", "gunicorn"],
)
def test_streaming_to_a_browser(stand_in, server):
    stand_in.script(text("half"), Cut())
    with running(sys.executable, "-m", *server, until=r"http://127.0.0.1:\d+") as url:
        cut, whole = (requests.post(f"{url[0]}/ask", json={"prompt": "hi"}).text for _ in "12")
    assert cut.startswith('{"text": "half"}\n{"error": ')
    assert "".join(re.findall('{"text": "(.*)"}', whole)) == "It works."


def test_django():
    program = """
import django.conf, django.test
django.conf.settings.configure(ROOT_URLCONF="django_view", ALLOWED_HOSTS=["*"], SECRET_KEY="x")
django.setup()
post = django.test.Client().post
print(post("/ask", {"prompt": "hi"}).json()["text"], post("/ask").status_code)
"""
    assert python("-c", program) == "It works. 400\n"


@pytest.mark.skipif(not shutil.which("redis-server"), reason="needs redis-server")
def test_celery_retries_only_what_was_not_sent(stand_in, monkeypatch):
    stand_in.reply("session", 429, headers={"Retry-After": "1"}, times=1)
    with tempfile.TemporaryDirectory() as folder:  # A socket's path must be short.
        address = os.path.join(folder, "redis")
        monkeypatch.setenv("REDIS_URL", f"redis+socket://{address}")
        worker = ["-m", "celery", "--app", "celery_task", "worker", "-c", "1", "-l", "info"]
        with (
            running("redis-server", "--port", "0", "--unixsocket", address, until="(?i)ready to"),
            running(sys.executable, *worker, until=" ready"),
        ):
            program = "from celery_task import ask; print(ask.delay('hi').get(60)['text'])"
            assert python("-c", program) == "It works.\n"
    assert len(stand_in.prompts) == 1


def test_both_packages(stand_in, serve):  # noqa: F811
    origin = serve()
    lingxi = {name: value for name, value in os.environ.items() if name.startswith("LINGXI_")}
    environment = origin.env() | lingxi | {"PIP_INDEX_URL": f"{origin.url}/simple/"}
    assert "installed sample" in python(EXAMPLES / "both_packages.py", env=environment)
    assert list(Path("lingxi-output/vendor").glob("sample*"))
