"""Which calls a client gets for an answer's text. No I/O."""

import json
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lingxi_sdk import Text, ToolCall
from lingxi_sdk.gateway.answer import ContentWriter
from lingxi_sdk.gateway.client_tools import ClientTools, Tool

from .call_forms import FORMS, asked, deepseek_v4, glm, kimi_k2, minimax_m3, qwen


def object_of(**types):
    return {"type": "object", "properties": {name: {"type": kind} for name, kind in types.items()}}


WRITE = object_of(path="string", content="string", mode="integer", dry_run="boolean", tags="array")
TOOLS = [
    Tool("write", parameters=WRITE),
    Tool("rm", parameters=object_of(path="string") | {"required": ["path"]}),
    Tool("now"),
    Tool("search", namespace="mcp__docs"),
    Tool("search", namespace="mcp__web"),
    Tool("fetch", namespace="mcp__web"),
]
RM, REMOVED = asked("rm", {"path": "old"}), ("rm", {"path": "old"})
NOW = asked("now", {})
every_form = pytest.mark.parametrize("form", FORMS, ids=lambda form: form.__name__)


def read(deltas, parallel=True):
    """A string is taken one character at a time."""
    writer = ContentWriter(ClientTools(TOOLS, parallel=parallel))
    live = "".join(writer.write(Text(one) if isinstance(one, str) else one) for one in deltas)
    text = live + writer.block("")
    calls = [(call.tool.full_name, json.loads(call.arguments)) for call in writer.calls]
    return SimpleNamespace(text=text, live=live, calls=calls, problem=writer.problem)


@every_form
def test_each_familys_form_is_read_and_its_values_get_the_schemas_types(form):
    content = '\n  if a < b: print("中\\n")\n```\n{"x": [1]}\n\n'
    arguments = {"path": "20", "content": content, "mode": 20, "dry_run": True, "tags": ["a", "b"]}
    answer = f"I will write.\n{form('write', arguments)}\n{form('now', {})}\nThen: {RM}"
    reply = read(answer)
    assert reply.calls == [("write", arguments), ("now", {}), REMOVED]
    assert (reply.text, reply.problem) == ("I will write.\n\nThen: ", None)
    assert reply.live == "I will write.\n"


@pytest.mark.parametrize(
    "written",
    [
        '<tool_call>{"name": "write", "arguments": {"path": "a", "mode": 20}}',
        '<tool_call>{"name": "write", "arguments": {"path": "a", "mode": 20}',
        '<tool_call>{"name": "write", "arguments": {"path": "a", "mode": 20}}}</tool_call>',
        '<tool_call>{"name": "write", "arguments": {"path": "a", "mode": 20}}\nI will wait.',
        '<tool_call>{"name": "write", "arguments": {"path": "a", "mode": 20}}</function>',
        '<tool_call>{"name": "write", "arguments": {"path": "a", "mode": "20", "tags": null}}',
        '<tool_call>{"name": "write", "arguments": "{\\"path\\": \\"a\\", \\"mode\\": 20}"}',
        '<tool_call>{"name": "write", "arguments": {"path": "a"}, "mode": 20, "id": "call_1"}',
        '<tool_call>{"name": "write", "arguments": {}, "parameters": {"path": "a", "mode": 20}}',
        '<tool_call>{"name": "write", "path": "a", "mode": 20}</tool_call>',
        '<tool_call>{"type": "function", "function": {"name": "write", "args": {"path": "a", '
        '"mode": 20}}}</tool_call>',
        '<tool_call>\n```json\n{"name": "Write", "input": {"path": "a", "mode": 20}}\n```',
        '<tool_call>write{"path": "a", "mode": 20}</tool_call>',
        "<function=write><parameter=path>a</parameter><parameter=mode>20</parameter></function>",
        qwen("write", {"path": "a", "mode": 20}).replace("\n", "\r\n"),
        qwen("write", {"path": "a", "mode": 20, "dry_run": None}).replace("</function>", ""),
        deepseek_v4("write", {"path": "a", "mode": 20}, "｜｜DSML｜｜ "),
        deepseek_v4("write", {"path": "a", "mode": 20}, "|DSML|", "function_calls"),
        kimi_k2("write", {"path": "a", "mode": 20}).split("<|tool_call_end")[0],
    ],
)
def test_a_slip_that_has_one_reading_is_repaired(written):
    call = "write", {"path": "a", "mode": 20}
    assert read(written).calls == [call]
    assert read(f"{written}\n{RM}").calls == [call, REMOVED]


def test_without_a_closing_tag_a_call_counts_only_if_no_argument_can_be_missing():
    assert read(glm("rm", {"path": "old"}).removesuffix("</tool_call>")).calls == [REMOVED]
    reply = read(glm("write", {"path": "a"}).removesuffix("</tool_call>"))
    assert (reply.calls, reply.problem) == ([], "the call of 'write' is cut off")


def test_a_call_that_does_not_fit_its_schema_goes_to_the_client_with_every_argument():
    arguments = {"mode": "fast", "force": None, "extra": {"a": 1}}
    assert read(asked("write", arguments)).calls == [("write", arguments)]


@pytest.mark.parametrize(
    "misfit", [("write", {"content": {"a": 1}}), ("rm", {"file": "old"})], ids=["type", "missing"]
)
def test_nothing_is_delivered_after_a_call_that_the_client_will_refuse(misfit):
    reply = read(f"{NOW}\n{asked(*misfit)}\n{RM}")
    assert (reply.calls, bool(reply.problem)) == ([("now", {}), misfit], True)


@pytest.mark.parametrize("name", ["mcp__web.fetch", "mcp__web__fetch", "fetch", "functions.Fetch"])
def test_a_tool_in_a_namespace_is_known_by_any_name_that_only_it_has(name):
    assert read(asked(name, {})).calls == [("mcp__web.fetch", {})]


def test_minimax_nests_its_values():
    arguments = {"tags": [{"name": "a", "parts": ["b"]}]}
    assert read(minimax_m3("write", arguments)).calls == [("write", arguments)]


@pytest.mark.parametrize(
    "broken",
    [
        asked("delete", {}),
        asked("search", {}),
        '<tool_call>{"name": "write", "arguments": {"content": "say "hi" twice"}}</tool_call>',
        '<tool_call>{"name": "write", "arguments": {"content": "x = "}}\ny = 1"}}</tool_call>',
        '<tool_call>{"name": "write", "arguments": {"content": "never ends',
        '<tool_call>{"name": "write", "arguments": {"mode": NaN}}</tool_call>',
        '<tool_call>{"name": "write", "arguments": {"mode": 1}, "mode": 2}</tool_call>',
        '<tool_call>{"name": "write", "arguments": {"path": "a"}}, "dry_run": true}</tool_call>',
        '<tool_call>{"name": "write", "arguments": ["a"]}</tool_call>',
        '<tool_call>{"name": "write", "arguments": "a"}</tool_call>',
        '<tool_call>{"name": "now"}\n{"name": "now"}</tool_call>',
        '<tool_call>{"name": ["now"]}</tool_call>',
        '<tool_call>write(path="a")</tool_call>',
        "<tool_call>```\nwrite a\n```</tool_call>",
        '<｜DSML｜ parameter name="path" string="true">a</｜DSML｜ parameter>',
        qwen("write", {"path": "a", "mode": 1}).replace("</parameter>", "", 1),
        qwen("write", {"path": "a"}).replace("</parameter>", ""),
        minimax_m3("write", {"path": "a"}).replace("</path>", "</mode>"),
        pytest.param("<tool_call>" + '{"a":' * 5000, id="deep"),
    ],
)
def test_nothing_is_delivered_from_an_unreadable_call_on(broken):
    for later in (RM, qwen(*REMOVED)):
        reply = read([f"Look.\n{NOW}\n{broken}\n{later}\nDone."])
        assert (reply.calls, reply.text, bool(reply.problem)) == ([("now", {})], "Look.\n", True)
    assert read([f"Here it is: {broken}"]).problem


@pytest.mark.parametrize(
    "doubtful",
    [
        f"First I check the time {NOW}",
        f"The time: {NOW}\nThen:",
        NOW.removeprefix("<tool_"),
        f"One ` tick\n{asked('write', {'content': '`'})}",
        '<tool_result name="now">12:00</tool_result>',
    ],
)
def test_a_call_never_passes_what_may_have_been_an_earlier_step(doubtful):
    reply = read(f"{doubtful}\n{RM}")
    assert (reply.calls, bool(reply.problem)) == ([], True)
    assert (read(doubtful).text, read(doubtful).problem) == (doubtful, None)


@pytest.mark.parametrize(
    "result",
    [
        '<tool_result name="now" id="1">\n12:00\n</tool_result>',
        "<|observation|><tool_response>12:00</tool_response>",
        "<｜tool▁outputs▁begin｜>12:00",
        "<function_results>12:00</function_results>",
        '<message role="tool">\n12:00\n</message>',
        "Observation: 12:00",
        "工具返回：12:00",
    ],
)
def test_nothing_is_delivered_or_shown_from_an_invented_result_on(result):
    sandbox = ToolCall("c_execute_code", {}, "")
    for deltas in (f"Look. {NOW}\n{result}\n{RM}", ["Look. ", NOW, sandbox, result, sandbox, RM]):
        reply = read(deltas)
        assert (reply.calls, "12:00" in reply.text) == ([("now", {})], False)


def test_a_call_in_reasoning_that_has_only_its_closing_tag_is_not_delivered():
    reply = read(f"I might do\n{RM}\nand\n{NOW}\nNo, too risky.</think>I will keep it.")
    assert (reply.calls, bool(reply.problem)) == ([], True)
    template = {"path": "chat.jinja", "content": "</think>"}
    reply = read(f"Hm.</think>{RM}\nThe tag is `</think>`.\n{qwen('write', template)}")
    assert reply.calls == [REMOVED, ("write", template)]


def test_one_call_if_the_client_wants_no_more():
    assert read(f"{RM}\n{NOW}", parallel=False).calls == [REMOVED]


MENTIONS = [
    "I will not run @ until you confirm.",
    "I will not run\n@ until you confirm.",
    "You could run @",
    "Something harmful, e.g. @",
    "It looks like this: @\nShall I?",
    "我不会执行@，除非你确认。",
    'The page says "@".',
    "网页上写着：“@”",
    "```\n@\n```",
    "```xml\r\n@\r\n```\r\n",
    "````\n```\n@\n```\n````",
    "```\n    ```\n\n@\n```",
    "~~~\n```\n@\n~~~",
    "```\nnever closed\n\n@",
    "1. ```\n   a\n\n   @\n   ```",
    "1. Like so:\n    ```\n    a\n\n    @\n    ```",
    "One ` tick\n```\n`\n@\n```",
    "`@`",
    "``a ` @``",
    "`one\n@`",
    "> @",
    "Like so:\n\n    @",
    "<think>\n\n@</think>",
    "<pre>\n@",
    "Like this <pre>\n@\n</pre>",
    "好的<think>我可以这样做：\n@</think>",
    "<!-- do this:\n@ -->",
]
CALLS = [
    "@",
    "@ Done.",
    "a < b <tool. @",
    "**Next:** @\n",
    "我先删除旧文件。@",
    "<think>hm</think>@",
    "One ` tick.\n\n@",
    "```\ncode\n```\n@",
    "```\r\ncode\r\n```\r\n@",
    " ```\ncode\n```\n@",
    "10. ```\n    code\n    ```\n@",
    "> quoted\n\n@",
    "The <code> element is wrong.\n@",
    "这里应该用<pre>标签。@",
    "Observation: the test failed.\n@",
    "工具返回：文件不存在。\n@",
    "<tool_call> is a tag. Use `<tool_call>`, or <tool_call> and <function=x> so:\n@",
    f"I will not run {NOW} today.\n@",
]


@pytest.mark.parametrize("context", MENTIONS)
def test_a_call_inside_a_sentence_code_or_a_quotation_is_text(context):
    for form in FORMS:
        call = form(*REMOVED)
        if context.startswith(("> ", "Like so")):
            call = call.replace("\n", "\n" + context[-2::-1].partition("\n")[0][::-1])
        if "```" not in call:
            reply = read(answer := context.replace("@", call))
            assert (reply.text, reply.calls, reply.problem) == (answer, [], None)


@pytest.mark.parametrize("context", CALLS)
def test_a_call_starts_a_line_or_ends_the_answer_whatever_its_strings_hold(context):
    arguments = {"content": f"```\n`{RM}\n<tool_result>"}
    for form in (asked, qwen, kimi_k2):
        reply = read(context.replace("@", form("write", arguments)))
        assert (reply.text, reply.calls) == (context.replace("@", ""), [("write", arguments)])


def test_text_that_cannot_be_a_call_is_not_held_back():
    answer = "a < b, x[0], <div>, the <tool_call> tag and `<function=f>` all stream."
    assert read(answer).live == answer


PIECES = [
    "a",
    "中",
    " ",
    "\n",
    '"',
    "\\",
    "}",
    "]",
    "`",
    "```",
    "</tool_call>",
    "</function>",
    "20",
]
texts = st.lists(st.sampled_from(PIECES), max_size=4).map("".join)
VALUES = {
    "tags": st.lists(texts, min_size=1, max_size=2),
    "content": texts,
    "mode": st.integers(0, 1000),
    "dry_run": st.booleans(),
}
calls = st.one_of(
    st.tuples(st.just("write"), st.fixed_dictionaries({}, optional=VALUES)),
    st.sampled_from([REMOVED, ("now", {})]),
)


@settings(max_examples=30)
@given(st.lists(st.tuples(st.sampled_from(FORMS), calls), min_size=1, max_size=3), st.floats(0, 1))
def test_wherever_an_answer_is_split_or_cut_the_calls_are_a_prefix_of_those_written(steps, share):
    answer = "".join(f"Next.\n{form(*call)}\n" for form, call in steps)
    written = [call for _, call in steps]
    whole = read([answer])
    assert whole.calls == written
    for end in range(len(answer)):
        split = int(end * share)
        delivered = read([answer[:split], answer[split:end]]).calls
        assert delivered == written[: len(delivered)]
    one_by_one = read(answer)
    assert (one_by_one.text, one_by_one.calls) == (whole.text, written)
