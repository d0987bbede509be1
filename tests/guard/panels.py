"""A real `stallguard panel`, a real browser, and sample reports."""

import contextlib
import os
import shutil
import subprocess
import sys
import threading
import time

import pytest

from stallguard.events import Event, Progress, Running
from tests.guard.tools import eventually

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
    "--force-prefers-reduced-motion",  # Animations cost much CPU without a GPU.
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


class Server:
    """A panel in this process, which a test can restart on the same port, or hold in a save."""

    def __init__(self):
        self.port = 0
        self.may_save = threading.Event()
        self.may_save.set()

    def start(self, token=None):
        from werkzeug.serving import WSGIRequestHandler, make_server

        from stallguard.panel import Panel

        class Handler(WSGIRequestHandler):
            protocol_version = "HTTP/1.0"  # No connection outlives the server.

            def log(self, *args):
                pass

        def app(environ, respond):
            if environ["PATH_INFO"].endswith("/form"):
                self.may_save.wait()
            return self.panel(environ, respond)

        self.panel = Panel(token=token)
        self.panel.start()
        self.http = make_server("127.0.0.1", self.port, app, True, request_handler=Handler)
        self.port = self.http.port
        self.url = f"http://127.0.0.1:{self.port}{self.panel.path}"
        threading.Thread(target=self.http.serve_forever, args=(0.02,)).start()

    def stop(self):
        self.may_save.set()
        self.http.shutdown()
        self.http.server_close()
        self.panel.close()


class Page:
    def __init__(self, browser, server):
        self.browser, self.server = browser, server
        self.js = browser.execute_script

    def load(self):
        self.browser.get("about:blank")
        self.browser.get(self.server.url)
        eventually(lambda: self.text("h1"))

    def until(self, condition):
        """Wait for it, and have the page poll at once, as it does when its tab comes forward."""

        def check():
            if not (value := condition()):
                self.js("document.dispatchEvent(new Event('visibilitychange'))")
                time.sleep(0.15)
            return value

        return eventually(check)

    def says(self, selector, text):
        self.until(lambda: text in self.text(selector))

    def find(self, selector):
        return self.until(lambda: self.browser.find_elements("css selector", selector))[-1]

    def text(self, selector):
        return self.js("return document.querySelector(arguments[0])?.innerText ?? ''", selector)

    def values(self, selector):
        return self.js(
            "return [...document.querySelectorAll(arguments[0])].map(e => e.value)", selector
        )

    def is_in_sight(self, selector):
        script = """const {top, left, bottom, right} = arguments[0].getBoundingClientRect();
            return top >= 0 && left >= 0 && bottom <= innerHeight && right <= innerWidth"""
        return self.js(script, self.find(selector))

    def scroll_to(self, selector):
        self.js("arguments[0].scrollIntoView({block: 'center'})", target := self.find(selector))
        return target

    def click(self, selector):
        self.scroll_to(selector).click()

    def type(self, selector, text):
        from selenium.webdriver import Keys

        self.js("arguments[0].select()", target := self.find(selector))
        target.send_keys(text or Keys.DELETE)

    def press(self, *keys):
        from selenium.webdriver import ActionChains

        ActionChains(self.browser).send_keys(*keys).perform()

    def add_row(self, table, *values):
        self.click(f"#{table} .add")
        self.browser.switch_to.active_element.send_keys("\t".join(values))

    def open_settings(self):
        self.click("a[href='#settings']")
        eventually(lambda: self.text("#preview"))

    def save(self, outcome="Saved"):
        self.find("#save").click()
        self.says("#saved", outcome)

    def shows(self, mode):
        self.find(f"#mascot[data-mode={mode}]")


def chromium():
    webdriver = pytest.importorskip("selenium.webdriver")
    browser, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (browser and driver):
        pytest.skip("needs chromium and chromedriver")
    options = webdriver.ChromeOptions()
    options.binary_location = browser
    options.set_capability("goog:loggingPrefs", {"browser": "SEVERE"})
    as_root = hasattr(os, "geteuid") and os.geteuid() == 0
    for flag in CHROMIUM_FLAGS + (["--no-sandbox"] if as_root else []):
        options.add_argument(flag)
    return webdriver.Chrome(options, webdriver.ChromeService(driver))


def an_event(**fields):
    texts = {"en": "Use another source.", "zh": "请换一个源。"}
    event = Event(time.time(), "bash", "download", "git pull", 31, 30, "aborted", texts, "git")
    return event._replace(**{"program": "git", "cause": "silent"} | fields)


def a_call(**fields):
    return Running("1-1", "bash", "download", "npm ci", 1, a_download(), 0, 0)._replace(**fields)


def a_download(**fields):
    return Progress(7, "npm", "npm", None, received=0, quiet=0, limit=30)._replace(**fields)
