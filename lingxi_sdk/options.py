"""The options of `ask` and `stream`. They are all checked before anything is spent."""

import difflib
import math
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypedDict

from .disk import FilePath
from .errors import bad_input
from .files.attachments import Attachable, read_attachments
from .files.carry import CarriedFiles
from .files.download import Progress
from .i18n import say
from .protocol import prompt as prompts
from .protocol.models import DEFAULT_MODEL, checked_effort
from .protocol.prompt import Message, Prompt
from .run.request import Request
from .schema import as_schema

if sys.version_info >= (3, 11):
    from typing import Unpack as Unpack
else:
    from typing_extensions import Unpack as Unpack

DEFAULT_OUTPUT_DIR = "lingxi-output"


class OptionsButSchema(TypedDict, total=False):
    """For the overloads in which `schema` gives the type of `parsed`."""

    model: str | None
    reasoning_effort: str | None
    system: str | None
    timeout: float | None
    output_dir: FilePath | None
    attachments: Attachable | None
    sample_rows: int | None
    encoding: str | None
    progress: Progress | None


class Options(OptionsButSchema, total=False):
    schema: Any


def check_names(function: str, options: Mapping[str, object]) -> None:
    """Raise what Python would if `function` listed the options as its parameters."""
    for name in sorted(options.keys() - Options.__annotations__.keys(), key=str):
        nearest = difflib.get_close_matches(str(name), Options.__annotations__, n=1)
        suggestion = f". Did you mean {nearest[0]!r}?" if nearest else ""
        raise TypeError(f"{function}() got an unexpected keyword argument {name!r}{suggestion}")


def build_request(
    prompt: Prompt,
    options: Options,
    history: Sequence[Message] = (),
    carry_files: Callable[[str, int], CarriedFiles] | None = None,
) -> Request:
    """`carry_files` is for a follow-up. It is given the model and the tokens used so far."""
    attachments = read_attachments(
        options.get("attachments"), options.get("sample_rows"), options.get("encoding")
    )
    messages = prompts.to_messages(prompt, attachments.texts)
    system = prompts.system_messages(options.get("system"))
    model = str(options.get("model") or DEFAULT_MODEL).strip()
    schema = as_schema(options.get("schema"))
    output_dir = options.get("output_dir", DEFAULT_OUTPUT_DIR)
    timeout = options.get("timeout")

    earlier_prompts = (message["content"] for message in history if message["role"] == "user")
    earlier_attachments = [name for one in earlier_prompts for name in prompts.attached_names(one)]
    language = prompts.language_of(prompt)
    pieces = [prompts.fold([*system, *history, *messages], language)]
    carried = CarriedFiles()
    advice = attachments.size_advice or say("Make it shorter.", "请缩短内容。")
    if carry_files:
        carried = carry_files(model, prompts.estimate_tokens(pieces[0]))
        pieces.append(prompts.follow_up_note(carried.texts, carried.left_out, language))
        advice = attachments.size_advice or say(
            "Remove earlier turns from the conversation's messages, or start a new one.",
            "请从对话的 messages 中删去较早的轮次，或开始新的对话。",
        )
    if output_dir is not None and not prompts.says_where_files_go([*system, *messages]):
        pieces.append(prompts.OUTPUT_NOTE[language])
    if schema:
        pieces.append(schema.instruction)
    text = "\n\n".join(pieces)
    prompts.check_sendable(text, advice)
    return Request(
        text=text,
        messages=messages,
        system=system,
        model=model,
        reasoning_effort=checked_effort(options.get("reasoning_effort")),
        output_dir=None if output_dir is None else checked_folder(output_dir),
        progress=options.get("progress"),
        timeout=math.inf if timeout is None else checked_positive("timeout", timeout),
        schema=schema,
        carried=carried,
        notices=attachments.notes + carried.notices(earlier_attachments),
        size_advice=advice,
    )


def checked_positive(name: str, value: float) -> float:
    if isinstance(value, bool) or not (isinstance(value, int | float) and value > 0):
        raise bad_input(
            f"{name} must be a number above 0, not {value!r}.",
            f"{name} 应为大于 0 的数，不能是 {value!r}。",
        )
    return value


def checked_folder(output_dir: FilePath) -> Path:
    """An absolute path, so that a later change of directory cannot move it."""
    folder = Path(os.path.expanduser(output_dir)).absolute()
    existing = next((path for path in (folder, *folder.parents) if os.path.exists(path)), folder)
    if not existing.is_dir():
        raise bad_input(
            f"Files cannot go to {folder}: {existing} is not a folder.",
            f"无法把文件保存到 {folder}：{existing} 不是文件夹。",
        )
    return folder
