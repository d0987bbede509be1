import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from lingxi_sdk import FileSaved, MarkdownWriter, Reasoning, Result, Text, ToolCall, to_html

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


def test_the_answers_images_and_links_lead_to_the_downloaded_files():
    Path("图 (1).png").write_bytes(b"png")
    folder = "/home/lingxi/workspace/output"
    files = [
        FileSaved(Path("图 (1).png"), 3, sandbox_path=f"{folder}/图.png"),
        FileSaved(Path("out/a.csv").absolute(), 3, sandbox_path=f"{folder}/a.csv"),
    ]
    for address in (f"{folder}/图.png", f"sandbox:{folder}/图.png", "./图.png"):
        answer = Text(f"![c]({address}) then [data]({folder}/a.csv)")
        page = Result("1", [answer], files)._repr_html_()
        assert page.count("<img") == 1
        assert re.search('base64,cG5n".* then <a href="out/a.csv">data</a>', page)


@pytest.mark.parametrize(
    ("markdown", "html"),
    [
        ("**结论：**销量", "<strong>结论：</strong>销量"),
        ("**结论：**Q3", "<strong>结论：</strong>Q3"),
        (
            "增长**12%**，见**“附表”**和**(1)**项",
            "增长<strong>12%</strong>，见<strong>“附表”</strong>和<strong>(1)</strong>项",
        ),
        ("***注意：***甲", "<em><strong>注意：</strong></em>甲"),
        ("长 * 宽 * 高，`**甲：**乙`", "长 * 宽 * 高，<code>**甲：**乙</code>"),
        ("**a:**b", "**a:**b"),
    ],
)
def test_emphasis_in_chinese_needs_no_spaces(markdown, html):
    assert to_html(markdown) == f"<p>{html}</p>\n"


@pytest.mark.parametrize("text", ["2*3*4", "2**3 + x**y", "(a+b)*(c+d)*5", "见 __init__.py"])
def test_arithmetic_and_names_are_not_emphasis(text):
    assert to_html(f"{text}, **5**kg") == f"<p>{text}, <strong>5</strong>kg</p>\n"
