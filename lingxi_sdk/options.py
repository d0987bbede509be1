"""The options of `ask` and `stream`, checked before anything is spent."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TypedDict

from .errors import BadRequestError
from .files.attachments import read_attachment
from .files.download import Progress
from .i18n import say
from .protocol.models import DEFAULT_MODEL, checked_effort
from .protocol.prompt import Message, Prompt, fold, to_messages
from .run.run import Request

FilePath = str | os.PathLike[str]
DEFAULT_OUTPUT_DIR = "lingxi-output"


class Options(TypedDict, total=False):
    model: str | None
    reasoning_effort: str | None
    output_dir: FilePath | None
    attachments: FilePath | Iterable[FilePath]
    progress: Progress | None


def prepare(
    prompt: Prompt,
    history: Sequence[Message] = (),
    /,
    *,
    model: str | None = None,
    reasoning_effort: str | None = None,
    output_dir: FilePath | None = DEFAULT_OUTPUT_DIR,
    attachments: FilePath | Iterable[FilePath] = (),
    progress: Progress | None = None,
) -> tuple[list[Message], Request]:
    """The new messages, and the request that carries them after `history`."""
    paths = [attachments] if isinstance(attachments, str | os.PathLike) else attachments or ()
    messages = to_messages(prompt, map(read_attachment, paths))
    folder = None if output_dir is None else checked_folder(output_dir)
    text = fold([*history, *messages], output_note=folder is not None)
    key = (model or DEFAULT_MODEL).strip()
    return messages, Request(text, key, checked_effort(reasoning_effort), folder, progress)


def checked_folder(output_dir: FilePath) -> Path:
    """Absolute, so that a later change of directory cannot move it."""
    folder = Path(os.path.expanduser(output_dir)).absolute()
    existing = next((path for path in (folder, *folder.parents) if os.path.exists(path)), folder)
    if not existing.is_dir():
        raise BadRequestError(
            say(
                f"Files cannot go to {folder}: {existing} is not a folder.",
                f"无法把文件保存到 {folder}：{existing} 不是文件夹。",
            )
        )
    return folder
