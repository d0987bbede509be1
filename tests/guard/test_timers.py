"""Tools that are Python functions."""

import contextvars
import threading
import time
from types import SimpleNamespace

import pytest

import stallguard
from stallguard import config
from tests.guard.tools import eventually

URL = "https://me:s3cret@docs.test/guide/merge-sort.html"


def guard(search=None, **settings):
    """Budgets in a file are whole seconds, which would make these tests slow."""
    loaded = config.load(settings)
    quick = loaded._replace(timers=dict.fromkeys(loaded.timers, 0.3))
    return stallguard.Guard(quick, search=search, lang="en")


def actions(guard):
    return [(event.tool, event.kind, event.action) for event in guard.history]


def hang(*_, **__):
    eventually(stallguard.cancelled)


def fail(*_):
    raise LookupError("its own")


@pytest.mark.parametrize("name", ["web_fetch", "web_search", "write", "anything"])
def test_a_quick_tool_is_just_called(name):
    tools, variable = guard(), contextvars.ContextVar("variable")
    variable.set("kept")

    @tools.tool(name)
    def tool(first, function=None):
        """Documented."""
        return first, function, variable.get()

    assert tool(1, function=2) == (1, 2, "kept")
    assert tool.__doc__ == "Documented."
    with pytest.raises(LookupError, match="its own"):
        tools.call(name, fail)
    assert tools.history == []


@pytest.mark.parametrize(
    ("name", "kind", "settings"),
    [
        ("grep", "read", {}),
        ("edit", "write", {}),
        ("bash", "exec", {}),
        ("subagent", "long", {}),
        ("mcp_thing", "other", {}),
        ("web_fetch", "fetch", {"autoSwitch": False}),
        ("web_search", "search", {"scenes": {"search": {"enabled": False}}}),
    ],
)
def test_a_notice_leaves_the_tool_running_on_the_callers_thread(name, kind, settings):
    tools = guard(**settings)

    def slow(content):
        eventually(lambda: tools.history)
        return threading.current_thread(), stallguard.cancelled()

    assert tools.call(name, slow, "private") == (threading.current_thread(), False)
    assert actions(tools) == [(name, kind, "notice")]
    assert "private" not in repr(tools.history)


def test_a_stalled_fetch_is_told_to_stop_and_gives_the_hint():
    tools, stopped = guard(), threading.Event()
    text = tools.call("web_fetch", lambda url: hang() or stopped.set(), url=URL)

    assert stopped.wait(30)
    assert "docs.test/guide/merge-sort.html" in text
    assert "s3cret" not in text + repr(tools.history)
    assert actions(tools) == [("web_fetch", "fetch", "failed")]


@pytest.mark.parametrize(
    ("found", "ending"),
    [
        ("plain text", "\n\nplain text"),
        ([f"hit {n}" for n in range(1, 20)], "\n\n8. hit 8"),
        ({"results": [{"title": "T", "url": "U", "content": "S"}]}, "1. T\n   U\n   S"),
        (iter([SimpleNamespace(title="T", href="U")]), "1. T\n   U"),
    ],
)
def test_a_stalled_fetch_gives_way_to_a_search(found, ending):
    queries = []
    tools = guard(lambda query: queries.append(query) or found)

    assert tools.call("web_fetch", hang, {"url": URL}).endswith(ending)
    assert queries == ["merge sort"]
    assert actions(tools) == [("web_fetch", "fetch", "searched")]


@pytest.mark.parametrize("search", [hang, fail, lambda query: []])
def test_a_search_that_does_not_help_leaves_the_hint(search):
    tools = guard(search)
    assert tools.call("web_fetch", hang, URL) == tools.history[0].texts["en"]
    assert actions(tools) == [("web_fetch", "fetch", "failed")]


def test_a_late_page_beats_the_search():
    searching = threading.Event()
    tools = guard(lambda query: searching.set() or hang())
    assert tools.call("web_fetch", lambda url: searching.wait(30) and "page", URL) == "page"


@pytest.mark.parametrize("second", ["answer", None])
def test_a_stalled_search_is_tried_once_more(second):
    tools, queries = guard(), []

    def search(query):
        queries.append(query)
        return (len(queries) == 2 and second) or hang()

    result = tools.call("web_search", search, "merge sort")

    assert queries == ["merge sort"] * 2
    assert result == (second or tools.history[0].texts["en"])
    assert actions(tools) == [("web_search", "search", "retried" if second else "failed")]


def test_a_guard_that_is_off_keeps_no_timer():
    tools = guard(enabled=False)
    assert tools.call("web_fetch", lambda: time.sleep(0.6) or "page") == "page"
    assert tools.history == []


def test_only_the_last_ten_events_are_kept():
    names = [f"tool{n}" for n in range(12)]
    tools = stallguard.Guard(config.load({})._replace(overrides=dict.fromkeys(names, 0.01)))
    for name in names:
        tools.call(name, eventually, lambda name=name: name in [e.tool for e in tools.history])
    assert [event.tool for event in tools.history] == names[2:]


def test_the_decorator_says_that_it_needs_a_name():
    with pytest.raises(TypeError, match="needs a tool's name"):
        guard().tool(hang)
