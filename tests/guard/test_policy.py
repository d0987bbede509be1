import pytest

from stallguard import config, policy


@pytest.mark.parametrize(
    ("tool", "rule"),
    [
        ("web_fetch", ("fetch", 15, "search")),
        ("web_search", ("search", 15, "retry")),
        ("grep", ("read", 20, "notice")),
        ("edit", ("write", 30, "notice")),
        ("bash", ("exec", 30, "notice")),
        ("subagent", ("long", 120, "notice")),
        ("mcp__db__query", ("other", 30, "notice")),
        ("Read", ("other", 30, "notice")),
    ],
)
def test_the_table(tool, rule):
    assert policy.rule(tool, config.parse({})) == rule


def test_the_argument_comes_before_overrides_and_those_before_the_setting():
    settings = config.parse({"timers": {"fetch": 7}, "downloadSeconds": 8})
    overridden = settings._replace(overrides={"web_fetch": 70, "bash": 80})
    assert [policy.rule("web_fetch", each).seconds for each in (settings, overridden)] == [7, 70]
    assert [policy.download_seconds(each) for each in (settings, overridden)] == [8, 80]
    assert policy.rule("web_fetch", overridden, 0.5).seconds == 0.5
    assert policy.download_seconds(overridden, seconds=0.5) == 0.5


def test_the_download_budget_is_independent_of_the_exec_timer():
    settings = config.parse({"timers": {"exec": 5}, "scenes": {"download": {"seconds": 90}}})
    assert policy.download_seconds(settings) == 90


@pytest.mark.parametrize("document", [{"autoSwitch": False}, {"scenes": {"fetch": {"enabled": 0}}}])
def test_a_fallback_that_is_off_becomes_a_notice_and_downloads_are_still_watched(document):
    settings = config.parse(document)
    assert policy.rule("web_fetch", settings).action == "notice"
    assert policy.download_seconds(settings) == 30


def test_downloads_that_are_not_watched_have_no_budget_unless_the_call_gives_one():
    settings = config.parse({"watchDownloads": False})
    assert policy.download_seconds(settings) is None
    assert policy.download_seconds(settings, seconds=5) == 5


@pytest.mark.parametrize("seconds", [0, -1, "3", float("nan"), float("inf")])
def test_a_senseless_budget_is_refused(seconds):
    with pytest.raises(ValueError, match="above 0"):
        policy.download_seconds(config.parse({}), seconds=seconds)
