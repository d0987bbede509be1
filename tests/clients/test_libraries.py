"""Agent libraries with their default settings. Each runs one program, in its own environment."""

import json

import pytest

from lingxi_sdk.testing import Cut, reasoning, text

from ..sdk.helpers import A_TOOL
from .helpers import needs, output_of, tool_call

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("gateway")]

PLAIN = reasoning("hm"), text("Let me see. "), A_TOOL, reasoning("so"), text("It is ", "55.")
TYPED = A_TOOL, text('Here:\n```json\n{"name": "Rex"}\n```')
CALL = reasoning("hm"), text("Looking. ", tool_call("weather", city="北京"))
AFTER_CALL = text("It is sunny.")
CUT = text("half"), Cut()

PYTHON_START = '''
import json
from pydantic import BaseModel

class Dog(BaseModel):
    name: str

def weather(city: str) -> str:
    """The weather in a city."""
    return f"sunny in {city}"

def show(value):
    print(json.dumps(value))

def show_failure(work):
    try:
        work()
    except Exception as error:
        show(str(error))
'''
LANGCHAIN = """
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI

model = ChatOpenAI(model="GLM-5.3", use_responses_api=RESPONSES)
show("".join(chunk.text for chunk in model.stream("plain")))
for method in ("json_schema", "function_calling", "json_mode"):
    show(model.with_structured_output(Dog, method=method).invoke(method).name)
with_tools = model.bind_tools([weather])
reply = with_tools.invoke("tools")
show(with_tools.invoke(["tools", reply, tool(weather).invoke(reply.tool_calls[0])]).text)
show_failure(lambda: list(model.stream("cut")))
"""
PYDANTIC_AI = """
from pydantic_ai import Agent, NativeOutput

show("".join(Agent(MODEL).run_stream_sync("plain").stream_text(delta=True)))
show(Agent(MODEL, output_type=Dog).run_sync("typed").output.name)
show(Agent(MODEL, output_type=NativeOutput(Dog)).run_sync("native").output.name)
show(Agent(MODEL, output_type=Dog, tools=[weather]).run_sync("tools").output.name)
show_failure(lambda: Agent(MODEL).run_stream_sync("cut").get_output())
"""
OPENAI_AGENTS = """
from agents import Agent, Runner, function_tool

def ask(prompt, **options):
    return Runner.run_sync(Agent(name="helper", model="GLM-5.3", **options), prompt).final_output

show(ask("plain"))
show(ask("tools", tools=[function_tool(weather)], output_type=Dog).name)
show_failure(lambda: ask("cut"))
"""
# Only promises, because nothing in this project is async.
VERCEL = """
import { openai } from "@ai-sdk/openai";
import { Output, generateText, stepCountIs, streamText, tool } from "ai";
import { z } from "zod";

const model = MODEL;
const show = (value) => console.log(JSON.stringify(value));
const output = Output.object({ schema: z.object({ name: z.string() }) });
const inputSchema = z.object({ city: z.string() });
const tools = { weather: tool({ inputSchema, execute: ({ city }) => `sunny in ${city}` }) };
const errors = [];
const onError = ({ error }) => errors.push(error.message ?? JSON.stringify(error));

streamText({ model, prompt: "plain" }).text.then(show)
  .then(() => generateText({ model, prompt: "typed", output })).then((r) => show(r.output.name))
  .then(() => streamText({ model, prompt: "tools", tools, stopWhen: stepCountIs(2) }).text)
  .then(show)
  .then(() => streamText({ model, prompt: "cut", onError }).consumeStream())
  .then(() => show(errors.join()));
"""


def converse(stand_in, command, program, runs):
    """Every program starts with a plain answer and ends with a cut one. Returns what is between."""
    runs = [PLAIN, *runs, CUT]
    for steps in runs:
        stand_in.script(steps)
    plain, *between, failure = map(json.loads, output_of(*command, input=program).splitlines())
    assert plain.startswith("Let me see.")
    assert plain.endswith("It is 55.")
    assert "did not finish" in failure
    assert len(stand_in.prompts) == len(runs)
    after_call = stand_in.prompts[-2]["text"]
    assert '<tool_result name="weather"' in after_call
    assert "sunny in 北京" in after_call
    return between


@needs("python-langchain")
@pytest.mark.parametrize("responses", [False, True])
def test_langchain(stand_in, responses):
    program = PYTHON_START + LANGCHAIN.replace("RESPONSES", str(responses))
    runs = [TYPED, TYPED, TYPED, CALL, AFTER_CALL]
    assert converse(stand_in, ["python-langchain"], program, runs) == [*["Rex"] * 3, "It is sunny."]


@needs("python-pydantic-ai")
@pytest.mark.parametrize("model", ["openai:GLM-5.3", "openai-chat:GLM-5.3"])
def test_pydantic_ai(stand_in, model):
    program = PYTHON_START + PYDANTIC_AI.replace("MODEL", repr(model))
    runs = [TYPED, TYPED, CALL, text(tool_call("final_result", name="Rex"))]
    assert converse(stand_in, ["python-pydantic-ai"], program, runs) == ["Rex"] * 3


@needs("python-openai-agents")
def test_openai_agents(stand_in, monkeypatch):
    monkeypatch.setenv("OPENAI_AGENTS_DISABLE_TRACING", "1")
    program = PYTHON_START + OPENAI_AGENTS
    assert converse(stand_in, ["python-openai-agents"], program, [CALL, TYPED]) == ["Rex"]


@needs("node-ai-sdk")
@pytest.mark.parametrize("model", ['openai("GLM-5.3")', 'openai.chat("GLM-5.3")'])
def test_vercel(stand_in, model):
    node, program = ["node-ai-sdk", "--input-type=module"], VERCEL.replace("MODEL", model)
    assert converse(stand_in, node, program, [TYPED, CALL, AFTER_CALL]) == ["Rex", "It is sunny."]
