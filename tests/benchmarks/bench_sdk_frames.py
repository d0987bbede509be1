"""Reading a run: small frames, one huge one, and the same deltas as OpenAI's SSE."""

import itertools
import json
import random

import openai

from lingxi_sdk import Lingxi, Text
from lingxi_sdk.testing import tool
from lingxi_sdk.testing.player import encode

from .row import faster
from .sdk_rig import answer, deltas, medians, our_text, peer_frames, peer_text, remote

INTERFACES = {
    "stream": lambda url: "".join(e.text for e in Lingxi().stream("hi") if isinstance(e, Text)),
    "text_stream": lambda url: "".join(our_text(url)),
    "ask": lambda url: Lingxi().ask("hi").text,
}


def rows():
    for count, chinese, tls in itertools.product([10_000, 100_000], [False, True], [False, True]):
        yield small_frames(count, chinese, tls)
    yield from map(beside_openai, [2_000, 20_000])
    yield from map(huge_output, [1, 10])


def small_frames(count, chinese, tls):
    expected = "".join(deltas(count, chinese))

    def checked(read):
        def work():
            assert read(url) == expected

        return work

    with remote(answer, count, chinese, tls=tls) as url:
        readers = [lambda url: "".join(peer_text(url)), *INTERFACES.values()]
        peer, *ours = medians(*map(checked, readers))
    kind = f"{'Chinese' if chinese else 'ASCII'}, {'wss' if tls else 'ws'}"
    return faster(f"{count:,} frames, {kind}; slowest of 3 interfaces", max(ours), peer, 2)


def answer_twice(stand_in, count):
    answer(stand_in, count)
    head = {"id": "1", "object": "chat.completion.chunk", "created": 0, "model": "m"}
    chunks = (head | {"choices": [{"index": 0, "delta": {"content": d}}]} for d in deltas(count))
    body = "".join(f"data: {json.dumps(chunk)}\n\n" for chunk in chunks) + "data: [DONE]\n\n"
    stand_in.reply("download", 200, body.encode(), {"Content-Type": "text/event-stream"})


def beside_openai(count):
    with remote(answer_twice, count) as url:
        client = openai.OpenAI(base_url=url, api_key="none")
        chunk = openai.types.chat.ChatCompletionChunk

        def peer():
            options = {"cast_to": chunk, "stream": True, "stream_cls": openai.Stream[chunk]}
            pieces = [c.choices[0].delta.content for c in client.get("/storage/1/sse", **options)]
            assert len(pieces) == count

        times = medians(lambda: "".join(our_text(url)), peer, rounds=3)
    return faster(f"{count:,} deltas, beside `openai` on SSE", *times, 5)


def one_tool(stand_in, megabytes):
    lines = (f"{random.random()} 行\n" for _ in range(megabytes * 45_000))
    steps = tool("c_execute_code", {"code": "dump()"}, "".join(lines))
    stand_in.script(b"".join(map(encode, steps)), repeat=True)


def huge_output(megabytes):
    with remote(one_tool, megabytes) as url:
        times = medians(
            lambda: Lingxi().ask("hi", output_dir=None), lambda: list(peer_frames(url)), rounds=9
        )
    return faster(f"One {megabytes} MB tool output", *times, 1)
