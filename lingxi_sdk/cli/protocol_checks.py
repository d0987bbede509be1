"""What the SDK assumes about Lingxi's protocol, checked against a real run."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from .. import Result, say

WORKSPACE = "/home/lingxi/workspace"
OUTPUT = f"{WORKSPACE}/output/"
PROMPT = (
    f"Run Python code that prints 6 * 7, and writes that number to {OUTPUT}doctor.txt and to "
    f"{WORKSPACE}/doctor/second.txt. In a second call, run the code 1 / 0 and let it fail. Deliver "
    "both files. Then tell me the number in one sentence."
)
END_EVENTS = ("run.end", "stream.end", "done")
KNOWN_EVENTS = {
    *("user.input", "run.start", "turn.start", "turn.end", *END_EVENTS),
    *("component.start", "component.content", "component.end"),
}
HEARTBEATS = ("ping", "pong", "heartbeat")

Check = tuple[bool | None, str]
"""Whether an assumption held, and the assumption. None: this run could not show it."""


def check_frames(frames: list[Any]) -> Iterator[Check]:
    events: defaultdict[str, list[dict[str, Any]]] = defaultdict(list)
    for frame in frames:
        match frame:
            case {"event": str(event)} if event in HEARTBEATS:
                pass
            case {"event": str(event), "data": dict(data)}:
                events[event].append(data)
            case {"event": str(event)}:
                events[event].append({})
            case _:
                events["<no event>"].append({})
    names = list(events)
    new = ", ".join(sorted(events.keys() - KNOWN_EVENTS))
    yield not new, say(f"every event is a known one {new}", f"所有事件均为已知类型 {new}").strip()
    yield (
        names[:2] == ["user.input", "run.start"],
        say("the echo and run.start come first", "先收到回显和 run.start"),
    )
    end = next((name for name in names if name in END_EVENTS), "run.end")
    yield end in names, say(f"the run ends with {end}", f"运行以 {end} 结束")

    started, ended = ([d.get("id") for d in events[f"component.{e}"]] for e in ("start", "end"))
    yield (
        bool(started) and None not in started and {*map(str, started)} == {*map(str, ended)},
        say("each block has an id, a start and an end", "每个块都有 id、开始和结束"),
    )
    streamed: defaultdict[str, str] = defaultdict(str)
    for data in events["component.content"]:
        streamed[str(data.get("id"))] += str(data.get("delta"))
    texts = [data for data in events["component.end"] if data.get("type") == "c_text"]
    yield (
        bool(texts) and all(streamed[str(d.get("id"))] == d.get("full_content") for d in texts),
        say("c_text deltas add up to full_content", "c_text 的增量与 full_content 一致"),
    )


def check_result(result: Result, files: dict[str, str], replies: list[Any]) -> Iterator[Check]:
    """`files` has each downloaded file's text, by its path in the sandbox."""
    code = [call for call in result.tool_calls if call.name == "c_execute_code"]
    yield (
        any("code" in c.arguments and isinstance(c.output, str) and "42" in c.output for c in code),
        say("c_execute_code has its code and output", "c_execute_code 带有代码和输出"),
    )
    yield (
        any(call.error for call in result.tool_calls) or None,
        say("a failed tool has `err`", "失败的工具带有 `err`"),
    )
    yield result.credits is not None, say("the run reports its credits", "运行报告了智点消耗")
    yield (
        "42" in files.get(f"{OUTPUT}doctor.txt", "") and not result.missing_files,
        say("the file is listed, linked and downloaded", "文件可列出、可获取链接并下载"),
    )
    listed = dict(_listed_sizes(replies))
    sizes_agree = [
        listed[f.sandbox_path] == f.size for f in result.files if f.sandbox_path in listed
    ]
    yield (
        all(sizes_agree) if sizes_agree else None,
        say("listed sizes match the downloads", "列表中的文件大小与下载结果一致"),
    )
    found = [*files, *result.other_files]
    yield (
        any(path.endswith("doctor/second.txt") for path in found) or None,
        say("a file outside `output` is found", "能找到 `output` 之外的文件"),
    )
    cards = [call for call in result.tool_calls if call.name == "c_deliver_result"]
    named = [any(path in str(card.arguments) for path in files) for card in cards]
    yield (
        all(named) if cards else None,
        say("c_deliver_result names a file that arrives", "c_deliver_result 所指的文件已收到"),
    )


def _listed_sizes(value: Any) -> Iterator[tuple[str, Any]]:
    """Each file in a listing, however deep its folders are nested."""
    match value:
        case {"key": str(key), "size": size}:
            yield key, size
        case dict():
            yield from _listed_sizes(list(value.values()))
        case list():
            for item in value:
                yield from _listed_sizes(item)
