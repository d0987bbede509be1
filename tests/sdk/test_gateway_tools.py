"""Clients' own tools and typed answers, through both APIs and the real openai package."""

import json
from types import SimpleNamespace

import httpx2
import openai
import pydantic
import pytest
from openai.lib.streaming.chat import ChatCompletionStreamState
from openai.types.responses import Response, ResponseStreamEvent

from lingxi_sdk.gateway import create_app, response_input
from lingxi_sdk.testing import Cut, reasoning, text, tool, usage

from .call_forms import qwen
from .helpers import A_TOOL

PATH = {"type": "object", "properties": {"path": {"type": "string"}}, "required": ["path"]}
READ = {"name": "read", "description": "Reads a file.", "parameters": PATH}
NOW = {"name": "now"}
CALL = '<tool_call>{"name": "read", "arguments": {"path": "报告.md"}}</tool_call>'
CALLED = ("read", {"path": "报告.md"})
HI = [{"role": "user", "content": "hi"}]


class File(pydantic.BaseModel):
    path: str


def connect(lingxi, **options):
    transport = httpx2.WSGITransport(create_app("key", lingxi, **options))
    http = httpx2.Client(transport=transport)
    return openai.OpenAI(base_url="http://127.0.0.1/v1", api_key="key", http_client=http)


@pytest.fixture
def client(lingxi):
    return connect(lingxi)


def by_chat(client, stream, tools, force, schema, **options):
    options |= {"model": "kimi-k3", "messages": HI}
    options["tools"] = [{"type": "function", "function": one} for one in tools]
    if force:
        options["tool_choice"] = {"type": "function", "function": {"name": force}}
    if schema:
        settings = {"name": "answer", "schema": schema}
        options["response_format"] = {"type": "json_schema", "json_schema": settings}
    if stream:
        state = ChatCompletionStreamState()
        for chunk in client.chat.completions.create(**options, stream=True):
            state.handle_chunk(chunk)
        [choice] = state.current_completion_snapshot.choices
    else:
        [choice] = client.chat.completions.create(**options).choices
    calls = [call.function for call in choice.message.tool_calls or ()]
    assert choice.finish_reason == ("tool_calls" if calls else "stop")
    return choice.message.content or "", calls


def by_responses(client, stream, tools, force, schema, **options):
    options |= {"model": "kimi-k3", "input": "hi"}
    options["tools"] = [{"type": "function", **one} for one in tools]
    if force:
        options["tool_choice"] = {"type": "function", "name": force}
    if schema:
        options["text"] = {"format": {"type": "json_schema", "name": "answer", "schema": schema}}
    if stream:
        with client.responses.stream(**options) as events:
            deltas = [e.delta for e in events if e.type == "response.output_text.delta"]
            response = events.get_final_response()
        assert "".join(deltas) == response.output_text
    else:
        response = client.responses.create(**options)
    return response.output_text, [item for item in response.output if item.type == "function_call"]


@pytest.fixture(params=["chat", "chat-stream", "responses", "responses-stream"])
def ask(request, client):
    """One request, in each of the four ways that a client can make it."""
    send = by_chat if "chat" in request.param else by_responses

    def ask(tools=(READ, NOW), force=None, schema=None, client=client, **options):
        content, calls = send(client, "stream" in request.param, tools, force, schema, **options)
        calls = [(call.name, json.loads(call.arguments)) for call in calls]
        return SimpleNamespace(content=content, calls=calls)

    return ask


def test_valid_tags_become_calls(stand_in, ask):
    stand_in.script(text(*f'I will look.\n{CALL}\n<tool_call>\n{{"name": "now"}}\n</tool_call>'))
    reply = ask()
    assert (reply.content.strip(), reply.calls) == ("I will look.", [CALLED, ("now", {})])
    assert '"description":"Reads a file."' in stand_in.prompts[0]["text"]


def test_a_call_never_comes_from_reasoning_or_a_sandbox_tool(stand_in, ask):
    stand_in.script(reasoning(CALL), tool("c_urlfetch", {"url": CALL}, CALL), text("Done."))
    reply = ask()
    assert (reply.calls, reply.content.count(CALL)) == ([], 2)


def test_a_run_that_is_cut_makes_no_call(stand_in, ask):
    stand_in.script(text(CALL), Cut())
    with pytest.raises(openai.APIError, match="did not finish"):
        ask()


def test_tools_can_be_turned_off(stand_in, lingxi, ask):
    stand_in.script(text(CALL), repeat=True)
    turned_off = connect(lingxi, client_tools=False)
    for reply in (ask(tool_choice="none"), ask(client=turned_off)):
        assert (reply.content, reply.calls) == (CALL, [])
    with pytest.raises(openai.BadRequestError, match="turned off"):
        ask(client=turned_off, tool_choice="required")
    assert ["Reads a file" in prompt["text"] for prompt in stand_in.prompts] == [False, False]


def test_one_call_if_the_client_wants_no_more(stand_in, ask):
    stand_in.script(text(CALL, CALL))
    assert ask(parallel_tool_calls=False).calls == [CALLED]


@pytest.mark.parametrize(
    "answer",
    [
        'Here:\n```json\n{"path": "报告.md"}\n```',
        '{"name": "read", "arguments": {"path": "报告.md"}}',
        f"Reading. {CALL}",
    ],
)
def test_a_forced_call_is_a_typed_answer(stand_in, ask, answer):
    stand_in.script(tool("c_read_file", {}, '{"path": "wrong"}'), text(answer), files={"a": "a"})
    reply = ask(force="read")
    assert (reply.content, reply.calls) == ("", [CALLED])
    assert "JSON Schema" in stand_in.prompts[0]["text"]


def test_a_typed_answer_is_the_json_alone(stand_in, ask):
    steps = text('Trying {"path": "draft"}'), A_TOOL, text('Done:\n```json\n{"path": "a"}\n```')
    stand_in.script(steps, files={"a": "a"})
    assert ask(tools=[], schema=PATH).content == '{"path": "a"}'


def test_a_client_with_a_schema_may_get_a_call_first(stand_in, ask):
    stand_in.script(text("Let me look. ", CALL))
    reply = ask(schema=PATH)
    assert (reply.content, reply.calls) == ("", [CALLED])


@pytest.mark.parametrize(
    "options", [{"schema": PATH}, {"force": "read"}, {"tool_choice": "required"}]
)
def test_an_answer_that_does_not_fit_is_an_error_that_keeps_it(stand_in, ask, options):
    stand_in.script(text('{"path": []}'), repeat=True)
    with pytest.raises(openai.APIError) as caught:
        ask(**options)
    assert (caught.value.code, caught.value.body["answer"]) == ("schema_mismatch", '{"path": []}')
    assert len(stand_in.prompts) == 1


def test_a_required_call_is_not_taken_from_an_example(stand_in, client):
    stand_in.script(text(f"For example:\n```\n{CALL}\n```"))
    with pytest.raises(openai.UnprocessableEntityError):
        by_chat(client, False, [READ], "read", None)


def test_an_unreadable_call_is_an_error_unless_calls_before_it_are_delivered(stand_in, ask):
    broken = '<tool_call>{"name": "read", "arguments": {"path": "a "b" c"}}</tool_call>'
    stand_in.script(text(f"{CALL}\n{broken}\n{CALL}"))
    stand_in.script(text(f"{broken}\n{CALL}"))
    reply = ask()
    assert (reply.content, reply.calls) == ("", [CALLED])
    with pytest.raises(openai.APIError) as caught:
        ask()
    assert (caught.value.code, len(stand_in.prompts)) == ("unreadable_call", 2)
    assert broken in caught.value.body["answer"]


def test_only_a_prompt_without_client_tools_orders_files_into_the_sandbox(stand_in, ask):
    stand_in.script(text("ok"), repeat=True)
    ask()
    ask(tools=[])
    assert ["write them under" in prompt["text"] for prompt in stand_in.prompts] == [False, True]


@pytest.mark.parametrize("stream", [True, False])
def test_custom_and_namespace_tools_are_offered_called_and_remembered(
    stand_in, client, stream, caplog
):
    grammar = {"type": "grammar", "syntax": "lark", "definition": "start: PATCH"}
    tools = [
        {"type": "custom", "name": "apply_patch", "format": grammar},
        {"type": "namespace", "name": "mcp__files", "tools": [{"type": "function", **READ}]},
        {"type": "web_search"},
    ]
    patch = '*** Begin Patch\n+"a"\n'
    as_string = json.dumps({"name": "apply_patch", "arguments": patch})
    written = qwen("apply_patch", {"input": patch}), f"<tool_call>{as_string}</tool_call>", CALL
    stand_in.script(text(*written), repeat=True)
    response = client.responses.create(input=HI, tools=tools, stream=stream)
    if stream:
        *events, last = response
        response = last.response
        assert [e.input for e in events if e.type.endswith("call_input.done")] == [patch] * 2
    first, second, read = response.output
    assert (first.type, first.input, second.input) == ("custom_tool_call", patch, patch)
    assert (read.type, read.namespace, read.name) == ("function_call", "mcp__files", "read")
    assert "'web_search' cannot be offered" in caplog.text

    result = {"type": "custom_tool_call_output", "call_id": first.call_id, "output": "Patched"}
    client.responses.create(input=[*HI, first, read, result], tools=tools)
    sent = stand_in.prompts[1]["text"]
    assert all(words in sent for words in ("start: PATCH", '"name":"mcp__files.read"'))
    assert f'"apply_patch", "arguments": {json.dumps({"input": patch})}' in sent
    assert '{"name": "mcp__files.read", "arguments"' in sent
    assert f'<tool_result name="apply_patch" id="{first.call_id}">\nPatched' in sent


def test_a_custom_tool_in_chat_completions(stand_in, client):
    stand_in.script(text(qwen("sql", {"input": "SELECT 1"})), repeat=True)
    request = {"model": "kimi-k3", "tools": [{"type": "custom", "custom": {"name": "sql"}}]}
    message = client.chat.completions.create(**request, messages=HI).choices[0].message
    assert message.tool_calls[0].custom.input == "SELECT 1"
    client.chat.completions.create(**request, messages=[*HI, message])
    assert '"sql", "arguments": {"input": "SELECT 1"}' in stand_in.prompts[1]["text"]


def test_a_tool_whose_schema_python_cannot_read_is_still_callable(stand_in, client):
    stand_in.script(text(CALL, CALL))
    parameters = {"properties": {"path": {"pattern": "^\\p{L}"}}}
    _, calls = by_chat(client, False, [READ | {"parameters": parameters}], None, None)
    assert [call.name for call in calls] == ["read", "read"]


def test_the_model_sees_its_earlier_calls_and_their_results(stand_in, client):
    stand_in.script(text(CALL))
    stand_in.script(text("It says 42."))
    tools = [{"type": "function", "function": READ}]
    first = client.chat.completions.create(model="kimi-k3", messages=HI, tools=tools).choices[0]
    assert first.message.content is None
    result = {"role": "tool", "tool_call_id": first.message.tool_calls[0].id, "content": "42"}
    client.chat.completions.create(model="kimi-k3", messages=[*HI, first.message, result])
    sent = stand_in.prompts[1]["text"]
    assert CALL.removesuffix("}</tool_call>") in sent
    assert f'<tool_result name="read" id="{result["tool_call_id"]}">\n42\n' in sent


def test_the_parse_helpers_and_json_mode(stand_in, client):
    stand_in.script(text('Sure! {"path": "a"}'), repeat=True)
    chat = client.chat.completions.parse(model="kimi-k3", messages=HI, response_format=File)
    response = client.responses.parse(model="kimi-k3", input="hi", text_format=File)
    assert chat.choices[0].message.parsed == response.output_parsed == File(path="a")
    response = client.responses.create(input="hi", text={"format": {"type": "json_object"}})
    assert response.output_text == '{"path": "a"}'


def test_responses_and_their_events_fit_the_openai_types(stand_in, client):
    stand_in.script(text("a"), reasoning("hm"), A_TOOL, text(CALL), usage(9, 4), repeat=True)
    request = {"input": "hi", "tools": [{"type": "function", "strict": False, **READ}]}
    raw = client.responses.with_raw_response.create(**request, reasoning={"effort": "medium"})
    assert Response.model_validate_json(raw.text, strict=True).usage.total_tokens == 13
    assert stand_in.prompts[0]["reasoning_effort"] == "high"
    with client.responses.with_streaming_response.create(**request, stream=True) as raw:
        lines = [line[len("data:") :] for line in raw.iter_lines() if line.startswith("data:")]
    events = list(map(pydantic.TypeAdapter(ResponseStreamEvent).validate_json, lines))
    assert [event.sequence_number for event in events] == list(range(len(events)))
    kinds = [item.type for item in events[-1].response.output]
    assert kinds == ["message", "reasoning", "function_call"]


def test_a_conversation_goes_on_by_items_by_their_ids_or_by_the_response_id(stand_in, client):
    stand_in.script(reasoning("private"), text("Looking. ", CALL), repeat=True)
    tools = [{"type": "function", **READ}]
    first = client.responses.create(input=HI, tools=tools, instructions="Only once.")
    result = {"type": "function_call_output", "call_id": first.output[-1].call_id, "output": "42"}
    references = [{"type": "item_reference", "id": item.id} for item in first.output]
    client.responses.create(input=[*HI, *first.output, result])
    client.responses.create(input=[*HI, *references, result])
    client.responses.create(input=[result], previous_response_id=first.id)
    [sent] = {prompt["text"] for prompt in stand_in.prompts[1:]}
    assert all(words in sent for words in ("hi", "Looking.", "报告.md", "\n42\n"))
    assert not any(words in sent for words in ("private", "Only once."))


def test_a_response_that_is_not_kept_is_an_error_not_a_lost_history(stand_in, lingxi, monkeypatch):
    monkeypatch.setattr(response_input, "MAX_STORED_BYTES", 1000)
    stand_in.script(text("ok"), repeat=True)
    create = connect(lingxi).responses.create
    for first in (create(input="hi", store=False), create(input="long" * 1000)):
        with pytest.raises(openai.BadRequestError, match="does not have"):
            create(input="next", previous_response_id=first.id)
    assert len(stand_in.prompts) == 2


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({}, "empty"),
        ({"input": 5}, "input"),
        ({"input": [{"content": "hi"}]}, "role"),
        ({"input": [{"type": "computer_call"}]}, "computer_call"),
        ({"input": [{"role": "user", "content": [{"type": "input_image"}]}]}, "input_image"),
        ({"input": "hi", "background": True}, "background"),
    ],
)
def test_a_bad_responses_request_spends_nothing(stand_in, client, fields, cause):
    with pytest.raises(openai.BadRequestError, match=cause):
        client.responses.create(**fields)
    assert stand_in.prompts == []
