"""What the SDK takes for granted about a run, checked against one that really happened."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from .. import Result, say

PROMPT = (
    "Run Python code that prints 6 * 7 and writes that number to "
    "/home/lingxi/workspace/output/doctor.txt. Then tell me the number in one sentence."
)
KNOWN_EVENTS = {
    *("user.input", "run.start", "run.end", "turn.start", "turn.end"),
    *("component.start", "component.content", "component.end"),
}


def check_run(
    frames: list[Any], result: Result, files: dict[str, str]
) -> Iterator[tuple[str, bool]]:
    """Each assumption, and whether it held."""
    events: defaultdict[str, list[dict[str, Any]]] = defaultdict(list)
    for frame in frames:
        match frame:
            case {"event": str(event), "data": dict(data)}:
                events[event].append(data)
            case {"event": str(event)}:
                events[event].append({})
            case _:
                events["<no event>"].append({})
    new = ", ".join(sorted(events.keys() - KNOWN_EVENTS))
    yield say(f"every event is a known one {new}", f"所有事件均为已知类型 {new}").strip(), not new
    yield (
        say("the echo and run.start come first", "先收到回显和 run.start"),
        list(events)[:2] == ["user.input", "run.start"],
    )

    starts, ends = ({str(d.get("id")) for d in events[f"component.{e}"]} for e in ("start", "end"))
    yield (
        say("each block has an id, a start and an end", "每个块都有 id、开始和结束"),
        bool(starts) and starts == ends and "None" not in starts,
    )
    streamed: defaultdict[str, str] = defaultdict(str)
    for data in events["component.content"]:
        streamed[str(data.get("id"))] += str(data.get("delta"))
    texts = [data for data in events["component.end"] if data.get("type") == "c_text"]
    yield (
        say("c_text deltas add up to full_content", "c_text 的增量与 full_content 一致"),
        bool(texts) and all(streamed[str(d.get("id"))] == d.get("full_content") for d in texts),
    )
    code = [call for call in result.tool_calls if call.name == "c_execute_code"]
    yield (
        say("c_execute_code carries code and output", "c_execute_code 带有代码和输出"),
        any("code" in c.arguments and isinstance(c.output, str) and "42" in c.output for c in code),
    )
    yield say("run.end reports credits", "run.end 报告了智点消耗"), result.credits is not None
    yield (
        say("the file is listed, linked and downloaded whole", "文件可列出、可获取链接并完整下载"),
        "42" in files.get("doctor.txt", "") and not result.missing_files,
    )
