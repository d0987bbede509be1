"""The panel's page, in Chromium."""

import json
import re
import subprocess

import pytest

from stallguard import Guard, cancelled, config, panel_client
from stallguard.panel.board import RECENT
from tests.guard.panels import STALLGUARD, Page, Server, a_call, a_download, an_event, chromium
from tests.guard.tools import eventually, needs
from tests.guard.world import MIRROR, OTHER, World

webdriver = pytest.importorskip("selenium.webdriver")
Keys = webdriver.Keys
# One browser serves them all, if the tests are spread with `--dist loadgroup`.
pytestmark = pytest.mark.xdist_group("browser")

BUDGET = "[name='scenes.download.seconds']"
CHINESE = re.compile("[\u4e00-\u9fff]+")


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser):
    server = Server()
    server.start()
    try:
        page = Page(browser, server)
        page.load()
        yield page
        page.js("localStorage.clear()")
        browser.get("about:blank")
    finally:
        server.stop()
    errors = browser.get_log("browser")
    assert [error for error in errors if error["source"] != "network"] == []


@needs("curl")
def test_a_real_download_shows_its_true_rate_then_a_pause_then_a_stall(page, serve):
    page.shows("idle")
    env = serve("slow", rate=50_000).env(STALLGUARD_CONFIG=str(config.location()))
    line = "curl -s --max-time 5 -O http://origin.test/file.bin; sleep 60"
    with subprocess.Popen([*STALLGUARD, "run", "-c", line], env=env) as guard:
        try:
            page.says(".facts", "curl · origin.test")
            page.until(lambda: re.fullmatch(r"(4[3-9]|5[0-6])\.\d kB/s", page.text(".speed b")))
            page.until(lambda: page.text(".speed b") == "0 B/s")
        finally:
            guard.terminate()

    page.open_settings()
    page.type(BUDGET, "1")
    page.save()
    assert Guard().run("curl -sO http://origin.test/file.bin", env=serve("hang").env()).stalled
    page.says("#bubble", "curl stalled")
    page.click("#bubble")
    page.shows("idle")
    assert page.text("#count-stalls") == "1"


def test_the_page_shows_what_the_agent_got_whatever_its_own_language(page):
    config.update({"presets": {"fetch": {"zh": "自定义"}}})
    guard = Guard({**config.read(), "timers": {"fetch": 1}}, lang="en")
    told = guard.call("web_fetch", lambda url: eventually(cancelled), "https://a.test/page")
    page.click("summary")
    assert CHINESE.findall(page.text("body")) == ["中文"]
    page.click("#language")
    assert (page.text(".hint pre"), page.text(".told")) == (told, "智能体收到的内容（英文）：")
    assert "超时" in page.text("#bubble")
    page.load()
    assert CHINESE.fullmatch(page.text("h1"))


def test_every_kind_of_event_has_true_words_and_markup_stays_text(page):
    markup = "<img src=x onerror=alert(1)> {{name}}"
    fields = {"command": markup, "program": markup, "texts": {"en": markup, "zh": markup}}
    for action, cause, words in [
        ("notice", "silent", "was left running"),
        ("notice", "overrun", "ran past its 30 s"),
        ("aborted", "trickle", "stalled, so I stopped it"),
        ("aborted", "cap", "past the cap"),
        ("aborted", "prompt", "a login"),
        ("aborted", "timeout", "time limit"),
        ("failed", "network", "could not reach"),
        ("recovered", "network", "a retry finished it"),
        ("searched", None, "I searched"),
        ("retried", None, "a retry worked"),
        ("failed", None, "no result"),
    ]:
        panel_client.event(an_event(action=action, cause=cause, **fields))
        page.says("#bubble", words)
        assert page.text(".badge").lower() == action
        assert markup in page.text("#bubble")
    for download, words in [
        (a_download(quiet=19, limit=20), "no progress: 19 s of 20 s"),
        (a_download(quiet=21, limit=20), "no progress for 21 s"),
        (a_download(quiet=12, abortable=False), "no progress for 12 s"),
    ]:
        panel_client.running(a_call(command=markup, download=download))
        page.says(".call.quiet", words)
    assert page.text(".call .command") == page.text(".event .command") == markup
    assert page.js("return document.querySelectorAll('main img, #bubble img').length") == 0


def test_an_opened_event_stays_until_it_is_closed(page):
    panel_client.event(an_event(command="opened"))
    page.click("summary")
    for number in range(RECENT):
        panel_client.event(an_event(command=f"later {number}"))
    page.says("#recent", f"later {RECENT - 1}")
    assert "opened" in page.text("#recent")
    page.click("details[open] summary")
    page.until(lambda: "opened" not in page.text("#recent"))


def test_a_crawl_shows_its_rate_and_raises_no_alert(page):
    panel_client.event(an_event(action="notice", cause="crawl", rate=20_000))
    page.says(".event", "20.0 kB/s")
    assert page.text(".badge") == "Slow"
    page.shows("idle")


@needs("curl")
def test_a_fast_failure_and_a_retry_are_one_event_each(page, serve, tmp_path):
    world = World(serve, tmp_path)
    world.origin.mode, world.other.mode = "reset", "ok"
    line = "curl -fsS -o file.bin http://origin.test/file.bin"
    hint = world.run(line, world.settings(retryMirrors=False)).hint
    page.says("#bubble", "curl could not reach its source")
    page.click("summary")
    assert page.text(".hint pre") == hint

    world.origin.mode, world.other.mode = "hang", "cut"
    settings = world.settings([OTHER], downloadSeconds=1)
    assert world.run(line, settings).stalled
    page.says(".badge", "Aborted")
    assert world.run(line, world.settings(downloadSeconds=1)).mirror
    page.says(".badge", "Recovered")
    page.js("for (const event of document.querySelectorAll('details')) event.open = true")
    assert f"{MIRROR}: finished" in page.text(".event:nth-child(1) .attempts")
    assert f"{OTHER}: stalled" in page.text(".event:nth-child(2) .attempts")
    assert len(page.browser.find_elements("css selector", ".event")) == 3
    assert (page.text("#count-stalls"), page.text("#count-switches")) == ("3", "1")


def test_the_header_says_when_nothing_is_guarded_or_known(page):
    promise = "Stalled ones are stopped"
    for text, headline in [
        ('{"enabled": false}', "The guard is off"),
        ('{"watchDownloads": false}', "Downloads are not guarded"),
        ("{oops", "The settings file is broken"),
    ]:
        config.location().write_text(text)
        page.says("h1", headline)
        assert promise not in page.text("header")
    assert "commands are refused" in page.text("#byline")
    with pytest.raises(config.ConfigError):
        Guard().run("true")
    config.location().unlink()
    page.says("header", promise)

    token = page.server.panel.path.strip("/")
    page.server.stop()
    page.says("h1", "Not connected")
    assert promise not in page.text("header")
    assert (page.text("#count-running"), page.text("#activity-view").count("No ")) == ("?", 0)
    page.server.start(token)
    page.says("#byline", "The panel was restarted at")
    page.server.stop()
    page.server.start()
    page.says("h1", "The panel was restarted")
    page.browser.refresh()
    assert page.text("body").startswith("stallguard\n\nThis address is old")


def test_the_form_edits_every_key(page):
    page.open_settings()
    page.js("""for (const input of document.querySelectorAll('#form input')) {
        Object.assign(input, {value: 77, checked: !input.checked});
        input.dispatchEvent(new Event('input', {bubbles: true}));
    }""")
    page.find("[name='supervisor.display']").send_keys("Dot")
    page.add_row("overrides", "mcp.fetch", "9")
    page.add_row("mirrors", "pip", "https://mirror.test/simple")
    for scene in config.PLACEHOLDERS:
        for lang in ("zh", "en"):
            page.find(f"#scene [value={scene}]").click()
            page.find(f"#template-language [value={lang}]").click()
            page.type("textarea", f"{scene} {lang}")
    page.save()

    saved = config.load()
    defaults = config.leaves(config.parse({}).document())
    unchanged = [key for key, value in defaults if config.value_at(saved.document(), key) == value]
    assert unchanged == [("version",)]
    assert saved.overrides == {"mcp.fetch": 9}
    assert saved.mirrors == {"pip": ("https://mirror.test/simple",)}
    assert saved.presets["fetch"] == {"zh": "fetch zh", "en": "fetch en"}


def test_two_tabs_that_change_one_setting_are_told_and_the_user_chooses(page):
    page.open_settings()
    page.type(BUDGET, "60")
    first = page.browser.current_window_handle
    page.browser.switch_to.new_window("tab")
    page.load()
    page.open_settings()
    page.type(BUDGET, "45")
    page.save()
    page.browser.close()
    page.browser.switch_to.window(first)

    page.says("#saved", "changed elsewhere")
    page.save("Budget without progress (s): now 45")
    assert (page.values(BUDGET), config.load().scenes["download"].seconds) == (["60"], 45)
    page.click("#overwrite")
    page.until(lambda: page.text("#saved") == "Saved.")
    assert config.load().scenes["download"].seconds == 60


def test_typing_during_a_save_is_kept(page):
    page.open_settings()
    page.server.may_save.clear()
    page.type(BUDGET, "45")
    page.save("Saving")
    page.type(BUDGET, "46")
    page.type("[name=maxSeconds]", "600")
    page.server.may_save.set()
    page.says("#saved", "Unsaved changes")
    assert config.read() == {"scenes": {"download": {"seconds": 45}}}
    page.save()
    assert config.read() == {"scenes": {"download": {"seconds": 46}}, "maxSeconds": 600}


def test_a_value_that_would_be_lost_is_refused_and_its_field_is_named(page):
    config.update({"downloadSeconds": 45, "maxSeconds": 90, "overrides": {"bash": 5}})
    stored = config.read()
    page.open_settings()
    for typed, words in [("abc", "a number"), ("1e400", "a number"), ("0", "from 1 to 3600")]:
        page.type(BUDGET, typed)
        page.save(f"Budget without progress (s) must be {words}")
        assert page.values(":focus[aria-invalid]") == [typed]
    page.type(BUDGET, "５０")
    page.add_row("overrides", " bash", "9")
    page.save("bash is given twice")
    assert config.read() == stored
    page.click("#overrides .pair:last-child button")
    page.type("[name=maxSeconds]", "0.4")
    page.save("must be at least 1 second")
    assert config.read() == stored
    page.type("[name=maxSeconds]", "0")
    page.save()
    assert config.load() == config.parse({"downloadSeconds": 50, "overrides": {"bash": 5}})


def test_no_mirror_is_lost_by_editing_another(page):
    page.open_settings()
    logins = [f"https://{name}:hunter2@nexus.test/repository/pypi-all/simple" for name in "ab"]
    for url in logins:
        page.add_row("mirrors", "pip", url)
    page.add_row("mirrors", "go", "")
    page.save()
    assert config.load().mirrors_for("npm") is None
    assert "hunter2" not in "".join(page.values("input"))
    field = page.find("#mirrors .pair:first-child [inputmode=url]")
    assert field.get_property("scrollWidth") <= field.get_property("clientWidth")

    page.add_row("mirrors", "PIP", "https://c.test")
    page.add_row("mirrors", "http://corp.test/simple/", "http://backup.test/simple")
    page.click("[name=builtinMirrors]")
    page.save()
    assert config.load().mirrors == {
        "pip": (*logins, "https://c.test"),
        "go": (),
        "http://corp.test/simple": ("http://backup.test/simple",),
    }
    assert config.load().mirrors_for("npm") == ()


@pytest.mark.parametrize("name", ["retryMirrors", "enabled"])
def test_a_setting_that_a_running_command_may_miss_says_so(page, name):
    config.update({name: False})
    page.open_settings()
    page.click(f"[name={name}]")
    page.save("Saved, for calls that start from now on")


def test_problems_with_the_settings_are_in_the_pages_language_and_a_repair_is_seen(page):
    config.location().write_text("{oops")
    page.click("#language")
    page.click("a[href='#settings']")
    page.says("#problem", "第 1 行")
    page.says("#saved", "第 1 行")
    config.location().write_text('{"mine": 1}')
    page.says("#saved", "mine 不是设置项")
    page.type(BUDGET, "x")
    page.save("无进展时限（秒） 必须是")
    page.click("#language")
    page.says("#saved", "mine is not a setting")
    assert page.values(BUDGET) == ["x"]


def test_a_save_while_the_panel_is_down_names_the_cause_and_keeps_the_edits(page):
    page.open_settings()
    page.type(BUDGET, "45")
    page.server.stop()
    page.save("The panel does not answer")
    page.server.start(page.server.panel.path.strip("/"))
    page.save()
    assert config.load().scenes["download"].seconds == 45


def test_a_save_removes_and_restores_and_spares_another_writer(page):
    own = {"overrides": {"a": 1}, "mirrors": {"npm": ["https://a.test"]}, "timers": {"read": 5}}
    config.update(own | {"presets": {"download": {"en": "mine"}}})
    page.open_settings()
    config.update({"retryMirrors": True})
    page.click("#overrides .pair button")
    page.click("#mirrors .pair button")
    page.type("[name='timers.read']", "")
    page.click("#restore")
    page.save()
    expected = {"retryMirrors": True, "mirrors": {}, "builtinMirrors": True}
    assert config.load() == config.parse(expected)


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
    page.save("line 1")
    page.says("#problem", "line 1")
    config.location().unlink()
    page.save()
    assert config.read() == {"maxSeconds": 600}


def test_size_opacity_and_place_stay_in_the_browser(page):
    page.open_settings()
    page.find("#size").send_keys(Keys.HOME, *[Keys.RIGHT] * 16)
    page.find("#opacity").send_keys(Keys.HOME)
    page.until(lambda: page.is_in_sight("#figure"))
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

    panel_client.event(an_event())
    for x, y in [(0, 0), (1, 1)]:
        corner = json.dumps({"size": 14, "place": {"x": x, "y": y}})
        page.js("localStorage['stallguard.appearance'] = arguments[0]", corner)
        page.load()
        page.shows("alert")
        assert page.is_in_sight("#bubble")


def test_two_tabs_that_change_size_and_opacity_keep_both(page):
    page.open_settings()
    first = page.browser.current_window_handle
    page.browser.switch_to.new_window("tab")
    page.load()
    page.open_settings()
    page.find("#size").send_keys(Keys.HOME)
    page.browser.close()
    page.browser.switch_to.window(first)
    page.until(lambda: page.values("#size") == ["14"])
    page.find("#opacity").send_keys(Keys.HOME)
    page.load()
    assert page.values("#size, #opacity") == ["14", "20"]


def test_the_mascot_has_three_forms_and_can_be_hidden(page):
    for display in config.DISPLAYS:
        config.update({"supervisor": {"display": display}})
        page.find(f"[data-display={display}]")
        shown = [form for form in config.DISPLAYS if page.find(f".{form}").is_displayed()]
        assert shown == [display]
    config.update({"supervisor": {"show": False}})
    page.until(page.find("#reveal").is_displayed)
    assert not page.find("#figure").is_displayed()
    page.click("#reveal")
    page.until(page.find("#figure").is_displayed)
    assert config.load().enabled


def tab_to(page, selector):
    for _ in range(80):
        page.press(Keys.TAB)
        if page.js("return document.activeElement.matches(arguments[0])", selector):
            return
    pytest.fail(f"Tab never reaches {selector}")


def test_the_keyboard_is_enough(page):
    panel_client.event(an_event())
    page.shows("alert")
    tab_to(page, "summary")
    page.press(Keys.ENTER)
    panel_client.event(an_event(command="later"))
    page.until(lambda: page.text(".event .command") == "later")
    assert page.js("return document.activeElement.parentNode.open")

    tab_to(page, "#bubble")
    page.press(Keys.ENTER)
    page.shows("idle")
    tab_to(page, "#figure")
    left = page.find("#figure").rect["x"]
    page.press(Keys.LEFT, Keys.ENTER)
    assert page.find("#figure").rect["x"] < left
    eventually(lambda: page.text("#preview"))
    controls = page.browser.find_elements("css selector", "#settings-view :is(input, select)")
    assert all(control.accessible_name for control in controls)
    tab_to(page, "[name=retryMirrors]")
    page.press(Keys.SPACE, Keys.ENTER)
    eventually(lambda: config.load().retry_mirrors)


def test_the_page_follows_dark_mode(page):
    def brightness(scheme):
        features = [{"name": "prefers-color-scheme", "value": scheme}]
        page.browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})
        return int(re.search(r"\d+", page.find("body").value_of_css_property("color"))[0])

    assert brightness("dark") > 128 > brightness("light")
