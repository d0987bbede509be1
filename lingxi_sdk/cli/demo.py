"""`lingxi demo`: the real client against a scripted stand-in."""

import re

import click

from .. import DEFAULT_OUTPUT_DIR, say
from .options import output_dir_option
from .output import exit_status

KEYSTROKE = re.compile(".{1,4}")
KEYSTROKE_SECONDS = 0.03
TOOL_SECONDS = 0.8
CODE = """\
from heapq import merge


def merge_sort(items):
    if len(items) < 2:
        return items
    middle = len(items) // 2
    return list(merge(merge_sort(items[:middle]), merge_sort(items[middle:])))


print(merge_sort([38, 27, 43, 3, 9, 82, 10]))
"""


@click.command()
@output_dir_option
def demo(output_dir: str | None) -> int:
    """Run the real client against a scripted stand-in. Needs no account."""
    # The stand-in and rich are slow to import, and other commands can start without them.
    from ..testing import Pause, StandIn, reasoning, text, tool
    from .view import View

    def typed(words: str) -> list[str | Pause]:
        pause = Pause(KEYSTROKE_SECONDS)
        return [step for piece in KEYSTROKE.findall(words) for step in (piece, pause)]

    prompt = say("Write merge sort, run it and save it.", "写一个归并排序，运行并保存。")
    thought = say(
        "Split the list, sort each half, merge. I will run it before I hand it over.",
        "先对半拆分，分别排序，再合并。交付之前先运行一遍。",
    )
    answer = say(
        "The list comes out sorted. **Merge sort** takes `O(n log n)` time and is stable.",
        "结果已排好序。**归并排序**的时间复杂度是 `O(n log n)`，并且是稳定的。",
    )
    arguments = {"brief": say("Sort seven numbers", "给七个数排序"), "code": CODE}
    view = View()
    view.print(
        say(
            "**Demo:** a scripted stand-in on this machine plays Lingxi. No model is called, "
            "and no credit is real.",
            "**演示：** 由本机按脚本运行的替身（stand-in）扮演灵犀，不调用模型，也不消耗真实智点。",
        )
    )
    view.print(f"> {prompt}")
    with StandIn() as stand_in:
        stand_in.script(
            reasoning(*typed(thought)),
            tool("c_execute_code", arguments, "[3, 9, 10, 27, 38, 43, 82]\n", TOOL_SECONDS),
            text(*typed(answer)),
            files={"merge_sort.py": CODE},
        )
        folder = output_dir or DEFAULT_OUTPUT_DIR
        stream = stand_in.client().stream(prompt, output_dir=folder, progress=view.progress)
        return exit_status(view.show(stream))
