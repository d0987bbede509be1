import pytest

from lingxi_sdk import BadRequestError, TransportError
from lingxi_sdk.testing import Cut, text

from .helpers import A_TOOL


def test_earlier_turns_and_their_code_reach_the_next_prompt(stand_in, lingxi, tmp_path):
    stand_in.script(A_TOOL, text("It is 55."), files={"a": "a"})
    stand_in.script(text("110"))
    conversation = lingxi.conversation("Be brief.", model="kimi-k3")
    conversation.ask("Sum 1 to 10")
    assert "".join(conversation.stream("Double it").text_stream) == "110"
    wire = stand_in.prompts[1]
    places = map(
        wire["text"].index, ["Be brief.", "Sum 1 to 10", "print(55)", "It is 55.", "Double it"]
    )
    assert (places := list(places)) == sorted(places)
    assert (wire["expect_model"], len(conversation.messages)) == ("kimi-k3", 5)
    assert str(tmp_path) not in wire["text"]


def test_a_failed_turn_leaves_the_history_as_it_was(stand_in, lingxi):
    stand_in.script(text("half"), Cut())
    conversation = lingxi.conversation()
    with pytest.raises(TransportError):
        conversation.ask("hi")
    assert conversation.messages == []


def test_history_past_the_models_limit_is_refused_not_cut(stand_in, lingxi):
    for model in stand_in.models:
        model["max_input_tokens"] = 5000
    stand_in.script(text("字" * 9000))
    conversation = lingxi.conversation()
    conversation.ask("hi")
    with pytest.raises(BadRequestError, match="past the 5,000"):
        conversation.ask("more")
    assert (len(stand_in.prompts), len(conversation.messages)) == (1, 2)
