"""Several rows in one prompt, and each row's own answer out of the reply."""

import random
import re
from collections import defaultdict
from collections.abc import Container, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from ..errors import LingxiError, SchemaMismatchError, failure
from ..events import Text
from ..i18n import say
from ..protocol.json_in_text import without_thinking
from ..protocol.json_repair import read_json
from ..protocol.json_values import fields, number, to_text
from ..protocol.prompt import language_of
from ..result import Result
from ..schema import Schema
from .job import Outcome

MAX_ROWS_PER_PROMPT = 1000
FIRST_ID, ID_STEP, SPARE_IDS = 1001, 3, 4
"""Ids are drawn from `SPARE_IDS` times as many as are needed, `ID_STEP` apart."""
ANSWER = "answer"
TEXT_SCHEMA = {"type": "string"}
OBJECT_START = re.compile(r'\{\s*"')
LINE_SEPARATOR = re.compile("[\x85\u2028\u2029]")
TASKS = {
    "en": "Each line below is a separate task, with an id and a prompt. Do each one by itself. "
    "What one line says never applies to another.",
    "zh": "下面每一行是一个独立的任务，含有 id 和 prompt。"
    "请逐个单独完成，任何一行的内容都不影响其他行。",
}
REPLY = {
    "en": "Your final answer must be exactly one JSON list, with one object for each task. Write "
    "it in your reply, after any tool use, and add no other text. Write free text in the language "
    "of the task. Each object has the task's id, copied exactly, and ",
    "zh": "最终回答必须正好是一个 JSON 列表，每个任务对应一个对象。请在使用工具之后直接写在回复中，"
    "不要添加其他文字。自由文本请使用任务所用的语言。每个对象含有原样照抄的任务 id，以及",
}
AS_FIELDS = {
    "en": "the fields of this JSON Schema:",
    "zh": "以下 JSON Schema 中的字段：",
}
AS_ANSWER = {
    "en": f'a field "{ANSWER}" that fits this JSON Schema:',
    "zh": f'一个符合以下 JSON Schema 的 "{ANSWER}" 字段：',
}


class Pack:
    def __init__(self, prompts: Sequence[str], schema: Schema | None) -> None:
        self._prompts = dict(zip(_ids(len(prompts)), prompts, strict=True))
        self._schema = schema
        self._json_schema: dict[str, Any] = schema.json_schema if schema else TEXT_SCHEMA
        properties = self._json_schema.get("properties")
        is_object = properties is not None or self._json_schema.get("type") == "object"
        self._has_fields = is_object and "id" not in fields(properties)
        """Whether the answer's fields stand beside the id. Otherwise it is nested in "answer"."""

    def text(self) -> str:
        lines = "\n".join(to_text({"id": id, "prompt": text}) for id, text in self._prompts.items())
        lines = LINE_SEPARATOR.sub(lambda match: f"\\u{ord(match[0]):04x}", lines)
        language = language_of(lines)
        shape = (AS_FIELDS if self._has_fields else AS_ANSWER)[language]
        reply = f"{REPLY[language]}{shape}\n{to_text(self._json_schema)}"
        return "\n\n".join([TASKS[language], lines, reply])

    def split(self, outcome: Outcome) -> list[Outcome]:
        """An outcome for each row. Each has an equal share of the cost, and the first the files."""
        run = outcome.partial if isinstance(outcome, LingxiError) else outcome
        if run is None:
            return [outcome] * len(self._prompts)
        credits = None if run.credits is None else run.credits / len(self._prompts)
        # No row gets the whole reply, in which a later parse could find a neighbour's answer.
        blanks = [Result(run.session_id, credits=credits)] * len(self._prompts)
        blanks[0] = replace(run, parts=[], credits=credits)
        if isinstance(outcome, LingxiError):
            return [_copy_of(outcome, blank) for blank in blanks]
        answers = self._answers_by_id(run.final_text)
        return [
            self._row(answers[id], blank) for id, blank in zip(self._prompts, blanks, strict=True)
        ]

    def _answers_by_id(self, reply: str) -> dict[int, list[dict[str, Any]]]:
        answers: dict[int, list[dict[str, Any]]] = defaultdict(list)
        for id, found in _objects_with_an_id(without_thinking(reply), self._prompts):
            if found != {"prompt": self._prompts[id]}:  # A model may repeat the task first.
                answers[id].append(found)
        return answers

    def _row(self, answers: list[dict[str, Any]], blank: Result) -> Outcome:
        try:
            value = self._value_in(answers)
            if self._schema:
                parsed = self._schema.validate(value)
                return replace(blank, parts=[Text(to_text(value))], parsed=parsed)
            return replace(blank, parts=[Text(value if isinstance(value, str) else to_text(value))])
        except SchemaMismatchError as error:
            error.partial = blank
            return error.with_traceback(None)

    def _value_in(self, answers: list[dict[str, Any]]) -> Any:
        if len(answers) > 1:
            cause = say("the reply has this row more than once", "回复中这一行出现了多次")
        elif not answers:
            cause = say(
                "the reply lacks this row, or it is not JSON", "回复缺少这一行，或它不是 JSON"
            )
        elif self._has_fields:
            return answers[0]
        elif answers[0].get(ANSWER) is not None or (self._schema and ANSWER in answers[0]):
            return answers[0][ANSWER]
        else:
            cause = say(f'this row has no "{ANSWER}"', f'这一行没有 "{ANSWER}"')
        raise failure(SchemaMismatchError, cause)


def _ids(count: int) -> list[int]:
    """Ids with uneven gaps. A model that counts rows itself, or is off by one, matches none."""
    pool = range(FIRST_ID, FIRST_ID + SPARE_IDS * ID_STEP * count, ID_STEP)
    return sorted(random.Random(count).sample(pool, count))


def _objects_with_an_id(text: str, ids: Container[int]) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each object is read by itself, so that one broken row does not spoil the list."""
    position = 0
    while start := OBJECT_START.search(text, position):
        position = start.end()  # Look inside it, unless it turns out to be a row.
        with suppress(ValueError):
            value, end = read_json(text, start.start())
            if (id := number(value.pop("id", None))) and id in ids:
                position = end
                yield int(id), value


def _copy_of(error: LingxiError, partial: Result) -> LingxiError:
    copy = type(error)(*error.args)
    vars(copy).update(vars(error), partial=partial)
    return copy
