"""Whether the gateway's time stays linear: in the answer's length, and in an agent's history."""

import json
from functools import partial

import requests

from ..sdk.helpers import serving
from .row import Row
from .sdk_rig import answer, medians, remote

HI = [{"role": "user", "content": "hi"}]
PARAMETERS = {"type": "object", "properties": {"path": {"type": "string"}}}
TOOLS = [
    {
        "type": "function",
        "name": f"tool{n}",
        "description": "words " * 150,
        "parameters": PARAMETERS,
    }
    for n in range(25)  # As many as DSH offers.
]
APIS = {"chat/completions": "messages", "responses": "input"}


def seconds(path, messages, deltas):
    body = json.dumps({APIS[path]: messages, "tools": TOOLS, "stream": True})
    key = {"Authorization": "Bearer key"}
    with remote(answer, deltas, True), serving("--api-key", "key") as (url, _):
        post = partial(requests.Session().post, f"{url}/{path}", body, headers=key)
        return medians(lambda: post().raise_for_status())[0]


def history(turns):
    return [{"role": "user", "content": "some 文字 " * 20}] * turns


def linear(work, large, small):
    growth, cells = large / small, (f"{time * 1000:,.0f} ms" for time in (large, small))
    return Row(work, *cells, f"{growth:.1f}x the time", "linear (12x at most)", growth <= 12)


def rows():
    for path in APIS:
        work = f"100,000 deltas through /v1/{path} with 25 tools, beside 10,000"
        yield linear(work, seconds(path, HI, 100_000), seconds(path, HI, 10_000))
        work = f"A history of 5,000 messages through /v1/{path}, beside 500"
        yield linear(work, seconds(path, history(5000), 10), seconds(path, history(500), 10))
