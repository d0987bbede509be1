import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lingxi_sdk import LingxiError, Reasoning, Text, ToolCall, ToolStarted, Usage
from lingxi_sdk.protocol.decoder import Decoder
from lingxi_sdk.protocol.sandbox_tools import TOOLS
from lingxi_sdk.protocol.tool_blocks import QUESTIONS
from lingxi_sdk.testing import frame, reasoning, text, tool, usage

END = frame("run.end")


def start(**data):
    return frame("component.start", **data)


def content(delta, **data):
    return frame("component.content", delta=delta, **data)


def end(full_content, **data):
    return frame("component.end", full_content=full_content, **data)


def decode(*frames):
    decoder = Decoder()
    for one in frames:
        if not decoder.ended:
            decoder.receive([one if isinstance(one, bytes) else json.dumps(one).encode()])
    return decoder


def test_deltas_become_events_and_suggestions_are_dropped():
    suggestions = [content("?", id="r", type="c_recommend"), end(["More?"], id="r")]
    decoder = decode(*reasoning("a", "b"), *text("c"), *suggestions, END)
    assert list(decoder.events) == [Reasoning("a"), Reasoning("b"), Text("c")]


def test_deltas_of_one_burst_merge():
    decoder = Decoder()
    decoder.receive([json.dumps(one).encode() for one in text("a", "b", "c")[:-1]])
    assert list(decoder.events) == [Text("abc")]


@pytest.mark.parametrize("name", [*sorted(TOOLS.keys() - QUESTIONS), "c_brand_new"])
def test_a_tool_is_one_call_even_if_its_end_repeats(name):
    frames = tool(name, {"brief": "why", "x": 1}, [{"not": "text"}])
    key = frames[0]["data"]["id"]
    assert list(decode(*frames, frames[-1], END).events) == [
        ToolStarted(name, "why", key),
        ToolCall(name, {"brief": "why", "x": 1}, [{"not": "text"}], "why", key),
    ]


@pytest.mark.parametrize(
    ("full_content", "arguments", "output"),
    [
        ('{"arguments": {"code": "x"}, "output": "1"}', {"code": "x"}, "1"),
        ({"arguments": '{"code": "x"}', "output": 0}, {"code": "x"}, 0),
        ({"code": "x", "output": "1"}, {"code": "x"}, "1"),
        (
            {"arguments": {"a": 1}, "output": "", "stderr": "e"},
            {"a": 1},
            {"output": "", "stderr": "e"},
        ),
        ("plain", {"code": "streamed"}, "plain"),
        (None, {"code": "streamed"}, None),
    ],
)
def test_other_tool_shapes_lose_nothing(full_content, arguments, output):
    frames = content("streamed", id="t", type="c_execute_code"), end(full_content, id="t")
    [call] = decode(*frames).parts()
    assert (call.arguments, call.output) == (arguments, output)


def test_interleaved_blocks_with_no_type_after_their_start():
    decoder = decode(
        start(id="a", type="c_text"),
        start(id="b", type="c_reasoning"),
        start(id="c", type="c_text"),
        *(content(delta, id=key) for key, delta in ("a1", "bx", "c3", "a2", "by", "c4")),
        END,
    )
    assert decoder.parts() == [Text("12"), Reasoning("xy"), Text("34")]


@pytest.mark.parametrize(
    ("before", "whole"), [("Look:", "Look:\n\n# 55"), ("Look:\n", "Look:\n# 55")]
)
def test_text_on_both_sides_of_a_tool_does_not_run_together(before, whole):
    decoder = decode(*text(before), *tool("c_read_file", {}, ""), *text("#", " 55"), END)
    for source in (decoder.events, decoder.parts()):
        assert "".join(part.text for part in source if isinstance(part, Text)) == whole


def test_blocks_with_no_id():
    frames = content("a", type="c_text"), content("x", type="c_reasoning"), content("y")
    decoder = decode(*frames, content("b", type="c_text"), end("ab", type="c_text"), END)
    assert decoder.parts() == [Text("ab"), Reasoning("xy")]


def test_deltas_wait_until_their_type_is_known():
    decoder = decode(
        content("hm", id="a"), content("hi", id="b"), end("hm", id="a", type="c_reasoning"), END
    )
    assert list(decoder.events) == [Reasoning("hm"), Text("hi")]


def test_the_tail_that_deltas_lacked_is_emitted():
    decoder = decode(content("ab", id="a", type="c_text"), end("abc", id="a"))
    assert list(decoder.events) == [Text("ab"), Text("c")]


def test_a_block_that_differs_from_its_deltas_gives_a_notice():
    decoder = decode(content("ac", id="a", type="c_text"), end("abc", id="a"))
    assert decoder.parts() == [Text("abc")]
    assert decoder.events[-1].kind == "revised"


def test_an_emoji_cut_between_deltas_is_whole():
    frames = (content(half, id="a", type="c_text") for half in ("x\ud83d", "\ude00y"))
    assert list(decode(*frames).events) == [Text("x"), Text("😀y")]


def test_credits_and_usage():
    last = frame("run.end", credit_consumed=1, session_credit_consumed="2.5")
    decoder = decode(*usage(9, 4), *usage(1, 1), last)
    assert (decoder.credits, decoder.usage) == (2.5, Usage(10, 5))


@pytest.mark.parametrize(
    "odd", [b"pong", b"[1]", b"{}", b'{"event":[]}', b'{"event":"new","data":NaN}', frame("x")]
)
def test_unknown_frames_are_skipped_and_end_nothing(odd):
    decoder = decode(odd, *text("a"))
    assert (list(decoder.events), decoder.ended) == ([Text("a")], False)


@pytest.mark.parametrize(
    "broken", [b'{"event":"compo', b'{"event":"\xff"}', b'{"a":' * 100_000], ids=len
)
def test_a_broken_frame_is_an_error_and_is_not_skipped(broken):
    with pytest.raises(LingxiError, match="unreadable frame"):
        decode(broken)


def test_model_text_is_never_read_as_a_signal():
    assert decode(*text("UserUnauthorized 智点不足"), END).ended


JSON = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | st.text(max_size=3),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(st.sampled_from(["usage", "input_tokens", "arguments", "output"]), inner)
    ),
    max_leaves=4,
)
FRAMES = st.fixed_dictionaries(
    {
        "event": st.sampled_from(["component.start", "component.content", "component.end"]),
        "data": JSON
        | st.fixed_dictionaries(
            {},
            optional={
                "id": st.sampled_from("ab") | JSON,
                "type": st.sampled_from(["c_text", "c_read_file", "c_token_usage"]) | JSON,
                **dict.fromkeys(["delta", "full_content", "payload"], JSON),
            },
        ),
    }
)


@given(st.lists(FRAMES, max_size=8))
def test_no_shape_of_frame_stops_the_run(frames):
    assert decode(*frames, END).ended


@given(st.lists(st.text(), max_size=8), st.integers(1, 5))
def test_text_is_the_same_however_frames_fall_into_bursts(deltas, size):
    raw, decoder = [json.dumps(one).encode() for one in text(*deltas)], Decoder()
    for at in range(0, len(raw), size):
        decoder.receive(raw[at : at + size])
    assert "".join(event.text for event in decoder.events) == "".join(deltas)


@pytest.mark.parametrize("count", [float("nan"), float("inf"), "many"])
def test_a_count_that_is_no_number_is_zero(count):
    assert decode(*usage(count, 1)).usage == Usage(0, 1)
