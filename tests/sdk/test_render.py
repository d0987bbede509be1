from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from lingxi_sdk import FileSaved, MarkdownWriter, Reasoning, Result, Text, ToolCall

TRICKY = st.text("`~\n a*_<>", min_size=1, max_size=30)


def render(*events):
    return "".join(map(MarkdownWriter().write, events))


def fences(markdown):
    return [token.content for token in MarkdownIt().parse(markdown) if token.type == "fence"]


def test_a_tool_shows_brief_code_and_output():
    call = ToolCall("c_execute_code", {"code": "print(1)", "brief": "One"}, "1\n", "One")
    assert render(Text("Look:"), call, Text("\n\nDone.")) == (
        "Look:\n\n> 🔧 **Run code: One**\n\n```python\nprint(1)\n```\n\n"
        "**Output:**\n\n```\n1\n```\n\nDone."
    )


def test_chinese(monkeypatch):
    monkeypatch.setenv("LINGXI_LANG", "zh")
    assert "**联网搜索：天气**" in render(ToolCall("c_websearch", {}, "晴", "天气"))


def test_every_argument_and_any_output_is_shown():
    call = ToolCall("c_write_file", {"path": "a.txt", "content": "hi"}, 0)
    assert fences(render(call)) == ["hi\n", '{\n  "path": "a.txt"\n}\n', "0\n"]


@given(TRICKY, TRICKY, TRICKY)
def test_no_content_breaks_a_fence(code, output, brief):
    markdown = render(ToolCall("c_execute_code", {"code": code}, output, brief))
    assert fences(markdown) == [text.removesuffix("\n") + "\n" for text in (code, output)]


def test_a_fence_that_the_text_left_open_is_closed_first():
    markdown = render(Text("````js\nlet a"), ToolCall("c_execute_code", {"code": "x"}, None))
    assert fences(markdown) == ["let a\n", "x\n"]


def test_html_from_the_model_stays_text():
    hostile = "<script>alert(1)</script> ![x](http://t.test/p.png) [y](javascript:alert(1))"
    page = Result("1", [Text(f"**bold** {hostile}"), Reasoning("</details><b>")])._repr_html_()
    assert "<strong>bold</strong> &lt;script&gt;" in page
    assert page.count("</details>") == 1
    assert "<img" not in page
    assert 'href="javascript' not in page


def test_pulled_images_are_inline():
    Path("a.png").write_bytes(b"png")
    files = [FileSaved(Path("a.png"), 3), FileSaved(Path("gone.png"), 3)]
    page = Result("1", files=files)._repr_html_()
    assert page.count("<img") == page.count('<img src="data:image/png;base64,cG5n"') == 1
