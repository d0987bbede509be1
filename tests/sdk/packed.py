"""A stand-in's answers to prompts of one row or of several."""

import json

from lingxi_sdk.testing import text


def tasks_in(prompt):
    return [json.loads(line) for line in prompt.splitlines() if line.startswith('{"id"')]


def answering(fields_for):
    """For `respond`: each row's answer is `fields_for(its prompt)`."""

    def steps(prompt):
        rows = [{"id": task["id"], **fields_for(task["prompt"])} for task in tasks_in(prompt)]
        return text(json.dumps(rows or fields_for(prompt.partition("\n")[0]), ensure_ascii=False))

    return steps
