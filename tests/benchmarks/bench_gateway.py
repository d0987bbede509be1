"""Whether the gateway's time stays linear: in an answer, a tool call and an agent's history."""

import json
from functools import partial

import requests

from lingxi_sdk.testing import text
from lingxi_sdk.testing.player import encode

from ..sdk.call_forms import asked, deepseek_v4_1, glm, qwen, sloppy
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
LINE = '<li class="a">{x[0]} `文字`</li>\n'
"""Of a file that an agent writes. It has the characters that the readers look for."""
DELTA_LENGTH = 8


def large_call(stand_in, form, size):
    written = form("tool0", {"path": LINE * (size // len(LINE.encode()))})
    deltas = (written[n : n + DELTA_LENGTH] for n in range(0, len(written), DELTA_LENGTH))
    stand_in.script(b"".join(map(encode, text(*deltas))), repeat=True)


def seconds(path, messages, *script, expected=b"usage"):
    options = {"stream": True, "stream_options": {"include_usage": True}}
    body = json.dumps({APIS[path]: messages, "tools": TOOLS, **options})
    key = {"Authorization": "Bearer key"}
    with remote(*script), serving("--api-key", "key") as (url, _):
        session = requests.Session()

        def post():
            assert expected in session.post(f"{url}/{path}", body, headers=key).content

        return medians(post)[0]


def history(turns):
    return [{"role": "user", "content": "some 文字 " * 20}] * turns


def linear(work, large, small):
    growth, cells = large / small, (f"{time * 1000:,.0f} ms" for time in (large, small))
    return Row(work, *cells, f"{growth:.1f}x the time", "linear (12x at most)", growth <= 12)


def rows():
    for path in APIS:
        work = f"100,000 deltas through /v1/{path} with 25 tools, beside 10,000"
        yield linear(work, *(seconds(path, HI, answer, n, True) for n in (100_000, 10_000)))
        work = f"A history of 5,000 messages through /v1/{path}, beside 500"
        yield linear(work, *(seconds(path, history(n), answer, 10, True) for n in (5000, 500)))
    for form in (asked, sloppy, qwen, glm, deepseek_v4_1):
        work = f"A call of 1 MB in deltas of 8 characters ({form.__name__}), beside 100 kB"
        time = partial(seconds, "chat/completions", HI, large_call, form, expected=b'"tool0"')
        yield linear(work, time(1_000_000), time(100_000))
