"""A model that has an agent run shell commands, in the APIs of Claude Code, Codex and DSH."""

import json
import re
from http.server import BaseHTTPRequestHandler
from typing import NamedTuple

PORT = 8765
URL = f"http://127.0.0.1:{PORT}"
LAST_WORDS = "The job is over."
# Codex returns after some seconds even if the command has not ended. The model then waits for more.
_STILL_RUNNING = re.compile(r"Process running with session ID (\d+)")


class _Wait(NamedTuple):
    session_id: int
    yield_time_ms: int = 30_000


class ScriptedModel:
    """Each step is a command, or a function that makes one from the last command's result.

    `results` is what the agent has told the model of each command.
    """

    def __init__(self, *steps):
        self.steps, self.results = steps, []
        self.handler = type("Handler", (_Handler,), {"model": self})

    def next_command(self, outputs):
        self.results, running = [], None
        for output in outputs:
            self.results.append(self.results.pop() + output if running else output)
            running = _STILL_RUNNING.search(output)
        if running:
            return _Wait(int(running[1]))
        if len(self.results) >= len(self.steps):
            return None
        step = self.steps[len(self.results)]
        return step(self.results[-1]) if callable(step) else step


def _text(content):
    return content if isinstance(content, str) else "".join(p.get("text", "") for p in content)


def _anthropic_results(request):
    contents = (message["content"] for message in request["messages"])
    parts = (part for content in contents if isinstance(content, list) for part in content)
    return [_text(part["content"]) for part in parts if part["type"] == "tool_result"]


def _anthropic_events(command, call_id):
    block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": LAST_WORDS}
    if command:
        block = {"type": "tool_use", "id": call_id, "name": "Bash", "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps({"command": command})}
    usage = {"input_tokens": 1, "output_tokens": 1}
    message = {"id": f"msg_{call_id}", "role": "assistant", "model": "scripted", "content": []}
    ending = {"stop_reason": "tool_use" if command else "end_turn"}
    return [
        {"type": "message_start", "message": {"type": "message", **message, "usage": usage}},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": ending, "usage": usage},
        {"type": "message_stop"},
    ]


def _responses_results(request):
    items = (item for item in request["input"] if item.get("type") == "function_call_output")
    return [_text(item["output"]) for item in items]


def _responses_events(command, call_id):
    words = [{"type": "output_text", "text": LAST_WORDS}]
    item = {"type": "message", "role": "assistant", "content": words}
    if command:
        name, arguments = "exec_command", {"cmd": command}
        if isinstance(command, _Wait):
            name, arguments = "write_stdin", command._asdict()
        item = {"type": "function_call", "call_id": call_id, "name": name}
        item["arguments"] = json.dumps(arguments)
    return [
        {"type": "response.created", "response": {"id": call_id}},
        {"type": "response.output_item.done", "item": item},
        {"type": "response.completed", "response": {"id": call_id}},
    ]


def _chat_results(request):
    return [_text(each["content"]) for each in request["messages"] if each["role"] == "tool"]


def _chat_events(command, call_id):
    delta = {"content": LAST_WORDS}
    if command:
        arguments = json.dumps({"command": command, "description": "Run it"})
        call = {"index": 0, "id": call_id, "function": {"name": "bash", "arguments": arguments}}
        delta = {"tool_calls": [{"type": "function", **call}]}
    ending = "tool_calls" if command else "stop"
    return [{"choices": [{"index": 0, "delta": delta, "finish_reason": ending}]}]


_APIS = {
    "/v1/messages": (_anthropic_results, _anthropic_events),
    "/v1/responses": (_responses_results, _responses_events),
    "/v1/chat/completions": (_chat_results, _chat_events),
}


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if not (api := _APIS.get(self.path.partition("?")[0])):
            return self.send_error(404)
        read_results, events_for = api
        results = read_results(request)
        # A request without tools is the agent's own, such as for a title.
        command = self.model.next_command(results) if request.get("tools") else None
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        for event in events_for(command, f"call_{len(results)}"):
            name = f"event: {event['type']}\n" if "type" in event else ""
            self.wfile.write(f"{name}data: {json.dumps(event)}\n\n".encode())
        return None
