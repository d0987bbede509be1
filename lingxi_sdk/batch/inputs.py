"""Checking what a batch is given, and turning each of its items into a request."""

from collections.abc import Iterable, Mapping
from pathlib import PurePath
from typing import Any, cast

from ..errors import bad_input
from ..files.attachments import read_attachments
from ..options import Options, build_request, check_names
from ..protocol.prompt import Prompt
from ..run.request import Request
from ..schema import as_schema

MAX_WORKERS = 256

Item = Prompt | Mapping[str, Any]
"""A prompt, or {"prompt": ...} with options for that prompt alone."""


def check_arguments(prompts: object, workers: int, max_credits: float | None) -> None:
    if isinstance(prompts, str | bytes | PurePath | Mapping) or not isinstance(prompts, Iterable):
        raise bad_input(
            f"prompts must be a list or another iterable of prompts, not {type(prompts).__name__}.",
            f"prompts 应为提示词的列表或其他可迭代对象，不能是 {type(prompts).__name__}。",
        )
    if hasattr(prompts, "columns"):  # Iterating over a DataFrame gives its column names.
        raise bad_input(
            'prompts cannot be a whole table. Pass one column, such as df["prompt"].',
            'prompts 不能是整张表。请传入其中一列，如 df["prompt"]。',
        )
    if type(workers) is not int or not 1 <= workers <= MAX_WORKERS:
        raise bad_input(
            f"workers must be a whole number from 1 to {MAX_WORKERS}, not {workers!r}.",
            f"workers 应为 1 到 {MAX_WORKERS} 的整数，不能是 {workers!r}。",
        )
    if max_credits is not None and not (isinstance(max_credits, int | float) and max_credits >= 0):
        raise bad_input(
            f"max_credits must be a number, 0 or more, not {max_credits!r}.",
            f"max_credits 应为不小于 0 的数，不能是 {max_credits!r}。",
        )


def shared_options(options: Options) -> Options:
    """Read the shared attachments and schema, and raise now if a shared option is wrong."""
    attachments = read_attachments(
        options.get("attachments"), options.get("sample_rows"), options.get("encoding")
    )
    shared = options | Options(attachments=attachments, schema=as_schema(options.get("schema")))
    checked = build_request("check", shared)
    return shared | Options(model=checked.model, output_dir=checked.output_dir)


def request_for(prompt: Item, shared: Options) -> Request:
    if not isinstance(prompt, Mapping):
        return build_request(prompt, shared)
    own = dict(prompt)
    if (text := own.pop("prompt", None)) is None:
        raise bad_input('This item has no "prompt".', '这一项没有 "prompt"。')
    try:
        check_names("batch", own)
        return build_request(text, shared | cast(Options, own))
    except TypeError as error:  # One bad row must not end the batch.
        raise bad_input(str(error), str(error)) from None
