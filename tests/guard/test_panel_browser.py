"""The panel's page, in Chromium."""

import json
import re
import subprocess

import pytest

from stallguard import Guard, config, panel_client
from tests.guard.panels import STALLGUARD, a_call, an_event, chromium, panel_process
from tests.guard.tools import eventually, needs

webdriver = pytest.importorskip("selenium.webdriver")
Keys = webdriver.Keys
CHINESE = re.compile("[\u4e00-\u9fff]+")


class Page:
    def __init__(self, browser, panel):
        self.browser, self.panel = browser, panel
        self.js = browser.execute_script

    def load(self):
        self.browser.get("about:blank")
        self.browser.get(self.panel.url)
        eventually(lambda: self.text("h1"))

    def find(self, selector):
        return eventually(lambda: self.browser.find_elements("css selector", selector))[-1]

    def text(self, selector):
        return self.js("return document.querySelector(arguments[0])?.innerText ?? ''", selector)

    def click(self, selector):
        self.js("arguments[0].scrollIntoView({block: 'center'})", target := self.find(selector))
        target.click()

    def type(self, selector, text):
        self.find(selector).send_keys(Keys.CONTROL, "a", Keys.NULL, Keys.DELETE, text)

    def press(self, *keys):
        webdriver.ActionChains(self.browser).send_keys(*keys).perform()

    def tab_to(self, selector):
        for _ in range(80):
            self.press(Keys.TAB)
            if self.js("return document.activeElement.matches(arguments[0])", selector):
                return
        pytest.fail(f"Tab never reaches {selector}")

    def open_settings(self):
        self.click("a[href='#settings']")
        eventually(lambda: self.text("#preview"))

    def save(self):
        self.click("#save")
        eventually(lambda: self.text("#saved").startswith("Saved"))

    def shows(self, mode):
        self.find(f"#supervisor[data-mode={mode}]")


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser):
    with panel_process() as panel:
        page = Page(browser, panel)
        page.load()
        yield page
        page.js("localStorage.clear()")
        browser.get("about:blank")
    errors = browser.get_log("browser")
    assert [error for error in errors if error["source"] != "network"] == []


@needs("curl")
def test_a_real_download_is_watched_stalls_and_is_acknowledged(page, serve):
    page.shows("idle")
    slow = serve("slow", rate=20_000)
    env = slow.env(STALLGUARD_CONFIG=str(config.location()))
    run = [*STALLGUARD, "run", "--", "curl", "-sO", "http://origin.test/file.bin"]
    with subprocess.Popen(run, env=env) as guard:
        page.shows("watching")
        eventually(lambda: "kB/s" in page.text(".speed"))
        eventually(lambda: " " in page.find("polyline").get_attribute("points"))
        guard.terminate()

    page.open_settings()
    page.type("[name='scenes.download.seconds']", "1")
    running_already = Guard()
    page.save()
    assert running_already.run(run[-3:], env=serve("hang").env()).stalled
    page.shows("alert")
    assert "stalled" in page.text("#bubble")
    page.click("#bubble")
    page.shows("idle")
    assert page.text("#count-stalls") == "1"


def test_switching_language_rewrites_what_is_shown(page):
    panel_client.event(an_event())
    page.click("summary")
    assert page.text(".hint pre") == "Use another source."
    assert CHINESE.findall(page.text("body")) == ["中文"]
    page.click("#language")
    assert page.text(".hint pre") == "请换一个源。"
    assert "已中止" in page.text("#bubble")
    assert set(re.findall("[A-Za-z]+", page.text("body"))) == {
        *("stallguard", "demo", "English", "git", "pull")
    }
    page.load()
    assert page.text("h1") == "风平浪静"


def test_every_kind_of_event_is_shown_and_markup_stays_text(page):
    markup = "<img src=x onerror=alert(1)> {{name}}"
    texts = {"en": markup, "zh": markup}
    for action in ("notice", "aborted", "recovered", "searched", "retried", "failed"):
        panel_client.event(an_event(action=action, command=markup, channel=markup, texts=texts))
        page.load()
        eventually(lambda action=action: page.text(".badge").lower() == action)
        assert markup in page.text("#bubble")
    panel_client.running(a_call(command=markup, quiet=12))
    assert "12 of 30 s" in page.find(".call.quiet").text
    assert page.text(".call .command") == page.text(".event .command") == markup
    assert page.js("return document.querySelectorAll('main img, #bubble img').length") == 0


def test_the_form_edits_every_key(page):
    page.open_settings()
    for name in page.js("return [...document.querySelectorAll('#form input')].map(i => i.name)"):
        selector = f"[name='{name}']"
        if page.find(selector).get_attribute("type") == "number":
            page.type(selector, "77")
        else:
            page.click(selector)
    page.find("[name='supervisor.display']").send_keys("Dot")
    page.click("#overrides .add")
    page.press("mcp.fetch", Keys.TAB, "9")
    page.click("#mirrors .add")
    page.press("pip", Keys.TAB, "https://mirror.test/simple")
    for scene in config.PLACEHOLDERS:
        for lang in ("zh", "en"):
            page.click(f"#scene [value={scene}]")
            page.click(f"#template-language [value={lang}]")
            page.type("textarea", f"{scene} {lang}")
    page.save()

    def unchanged(saved, default, path=""):
        if isinstance(default, dict) and default:
            return [p for key in default for p in unchanged(saved[key], default[key], key)]
        return [path] if saved == default else []

    saved = config.load()
    assert unchanged(saved.document(), config.parse({}).document()) == ["version"]
    assert saved.overrides == {"mcp.fetch": 9}
    assert saved.mirrors == {"pip": ("https://mirror.test/simple",)}
    assert saved.presets["fetch"] == {"zh": "fetch zh", "en": "fetch en"}


def test_a_save_removes_and_restores_and_spares_another_writer(page):
    own = {"overrides": {"a": 1}, "mirrors": {"npm": ["https://a.test"]}, "timers": {"read": 5}}
    config.update(own | {"presets": {"download": {"en": "mine"}}})
    page.open_settings()
    config.update({"retryMirrors": True})
    page.click("#overrides .pair button")
    page.click("[name=mirrors]")
    page.type("[name='timers.read']", "")
    page.click("#restore")
    page.save()
    assert config.load() == config.parse({"retryMirrors": True})


def test_a_placeholder_goes_in_at_the_cursor_and_the_preview_follows(page):
    page.open_settings()
    page.type("textarea", "Waited  s." + Keys.LEFT * 3)
    page.click(".choices button:nth-child(6)")
    assert page.find("textarea").get_attribute("value") == "Waited {{seconds}} s."
    eventually(lambda: page.text("#preview").startswith("Waited 30 s."))
    assert page.text("#saved") == "Unsaved changes"
    page.click("#discard")
    eventually(lambda: page.text("#saved") == "")
    assert not config.location().exists()


def test_a_refused_save_keeps_the_edits(page):
    page.open_settings()
    page.type("[name=maxSeconds]", "600")
    config.location().write_text("{oops")
    page.click("#save")
    eventually(lambda: "line 1" in page.text("#saved"))
    eventually(lambda: "line 1" in page.text("#problem"))
    config.location().unlink()
    page.save()
    assert config.read() == {"maxSeconds": 600}


def test_size_opacity_and_place_stay_in_the_browser(page):
    page.open_settings()
    page.find("#size").send_keys(Keys.HOME, *[Keys.RIGHT] * 16)
    page.find("#opacity").send_keys(Keys.HOME)
    page.load()
    before = page.find("#figure").rect
    drag = webdriver.ActionChains(page.browser)
    drag.drag_and_drop_by_offset(page.find("#figure"), -300, 200).perform()
    assert "settings" not in page.browser.current_url
    page.load()
    figure = page.find("#figure")
    moved = {"x": before["x"] - 300, "y": before["y"] + 200, "width": 30, "height": 30}
    assert figure.rect == pytest.approx(moved, abs=1)
    assert figure.value_of_css_property("opacity") == "0.2"
    assert not config.location().exists()

    nonsense = json.dumps({"size": 9000, "opacity": -1, "place": {"x": 7, "y": "up"}})
    page.js("localStorage['stallguard.appearance'] = arguments[0]", nonsense)
    page.load()
    right = page.js("return document.documentElement.clientWidth") - 64
    assert page.find("#figure").rect == {"x": right, "y": 0, "width": 64, "height": 64}


def test_the_supervisor_has_three_forms_and_can_be_hidden(page):
    for display in config.DISPLAYS:
        config.update({"supervisor": {"display": display}})
        page.find(f"[data-display={display}]")
        shown = [form for form in config.DISPLAYS if page.find(f".{form}").is_displayed()]
        assert shown == [display]
    config.update({"supervisor": {"show": False}})
    eventually(page.find("#reveal").is_displayed)
    assert not page.find("#figure").is_displayed()
    page.click("#reveal")
    eventually(page.find("#figure").is_displayed)
    assert config.load().enabled


def test_the_keyboard_is_enough(page):
    panel_client.event(an_event())
    page.shows("alert")
    page.tab_to("summary")
    page.press(Keys.ENTER)
    panel_client.event(an_event(command="later"))
    eventually(lambda: page.text(".event .command") == "later")
    assert page.js("return document.activeElement.parentNode.open")

    page.tab_to("#bubble")
    page.press(Keys.ENTER)
    page.shows("idle")
    page.tab_to("#figure")
    left = page.find("#figure").rect["x"]
    page.press(Keys.LEFT, Keys.ENTER)
    assert page.find("#figure").rect["x"] < left
    eventually(lambda: page.text("#preview"))
    controls = page.browser.find_elements("css selector", "#settings-view :is(input, select)")
    assert all(control.accessible_name for control in controls)
    page.tab_to("[name=retryMirrors]")
    page.press(Keys.SPACE, Keys.ENTER)
    eventually(lambda: config.load().retry_mirrors)


def test_the_page_follows_dark_mode_and_says_when_the_panel_is_gone(page):
    def brightness(scheme):
        features = [{"name": "prefers-color-scheme", "value": scheme}]
        page.browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})
        return int(re.search(r"\d+", page.find("body").value_of_css_property("color"))[0])

    assert brightness("dark") > 128 > brightness("light")
    page.panel.terminate()
    eventually(lambda: "does not answer" in page.text("#problem"))
