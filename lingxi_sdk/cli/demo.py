"""The run that `lingxi demo` plays."""

import re

from .. import say
from ..testing import Pause, StandIn, reasoning, text, tool

CODE = """\
from heapq import merge


def merge_sort(items):
    if len(items) < 2:
        return items
    middle = len(items) // 2
    return list(merge(merge_sort(items[:middle]), merge_sort(items[middle:])))


print(merge_sort([38, 27, 43, 3, 9, 82, 10]))
"""


def script_demo(stand_in: StandIn) -> str:
    """Script the run, and return the prompt that it answers."""
    thought = say(
        "Split the list, sort each half, merge. I will run it before I hand it over.",
        "先对半拆分，分别排序，再合并。交付之前先运行一遍。",
    )
    answer = say(
        "The list comes out sorted. **Merge sort** takes `O(n log n)` time and is stable.",
        "结果已排好序。**归并排序**的时间复杂度是 `O(n log n)`，并且是稳定的。",
    )
    arguments = {"brief": say("Sort seven numbers", "给七个数排序"), "code": CODE}
    stand_in.script(
        reasoning(*_typed(thought)),
        tool("c_execute_code", arguments, "[3, 9, 10, 27, 38, 43, 82]\n", seconds=0.8),
        text(*_typed(answer)),
        files={"merge_sort.py": CODE},
    )
    return say("Write merge sort, run it and save it.", "写一个归并排序，运行并保存。")


def _typed(words: str) -> list[str | Pause]:
    return [step for piece in re.findall(".{1,4}", words) for step in (piece, Pause(0.03))]
