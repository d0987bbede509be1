"""A real `stallguard panel`, a real browser, and sample reports."""

import contextlib
import os
import shutil
import subprocess
import sys
import time

import pytest

from stallguard.events import Event, Progress, Running

STALLGUARD = [sys.executable, "-m", "stallguard"]
CHROMIUM_FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--accept-lang=en-US",
    "--window-size=1000,800",
]


@contextlib.contextmanager
def panel_process(*options):
    """The process, with the address that it printed as `url`."""
    command = [*STALLGUARD, "panel", "--no-browser", *(options or ["--port", "0"])]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            process.url = process.stdout.readline().strip()
            yield process
        finally:
            process.terminate()


def chromium():
    webdriver = pytest.importorskip("selenium.webdriver")
    browser, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (browser and driver):
        pytest.skip("needs chromium and chromedriver")
    options = webdriver.ChromeOptions()
    options.binary_location = browser
    options.set_capability("goog:loggingPrefs", {"browser": "SEVERE"})
    as_root = hasattr(os, "geteuid") and os.geteuid() == 0
    for flag in CHROMIUM_FLAGS + ["--no-sandbox"] * as_root:
        options.add_argument(flag)
    return webdriver.Chrome(options, webdriver.ChromeService(driver))


def an_event(**fields):
    texts = {"en": "Use another source.", "zh": "请换一个源。"}
    event = Event(time.time(), "bash", "download", "git pull", 31, 30, "aborted", texts, "git")
    return event._replace(**fields)


def a_call(**fields):
    return Running("1-1", "bash", "download", "npm ci", 1, a_download(), 0, 0)._replace(**fields)


def a_download(**fields):
    return Progress(7, "npm", "npm", None, received=0, quiet=0, limit=30)._replace(**fields)
