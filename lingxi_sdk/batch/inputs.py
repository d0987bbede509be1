"""Checking what a batch is given, and reading its options and attachments once."""

import functools
import os
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path, PurePath
from typing import Any, cast

from ..disk import FilePath
from ..errors import BadRequestError, bad_input
from ..files.attachments import Attachments, read_attachments
from ..i18n import speaking
from ..options import DEFAULT_OUTPUT_DIR, Options, build_request, check_names
from ..protocol.prompt import Prompt
from ..run.request import Request
from ..schema import as_schema

Item = Prompt | Mapping[str, Any]
"""A prompt, or {"prompt": ...} with options for that prompt alone."""
PathTest = Callable[[Path], bool]


def check_prompts(prompts: object) -> None:
    if isinstance(prompts, str | bytes | PurePath | Mapping) or not isinstance(prompts, Iterable):
        raise bad_input(
            f"prompts must be a list or another iterable of prompts, not {type(prompts).__name__}.",
            f"prompts 应为提示词的列表或其他可迭代对象，不能是 {type(prompts).__name__}。",
        )
    if hasattr(prompts, "columns"):  # Iterating over a DataFrame gives its column names.
        raise bad_input(
            'prompts cannot be a whole table. Pass one column, such as df["prompt"], or use map.',
            'prompts 不能是整张表。请传入其中一列，如 df["prompt"]，或改用 map。',
        )


def check_count(name: str, value: object, most: int) -> None:
    if type(value) is not int or not 1 <= value <= most:
        raise bad_input(
            f"{name} must be a whole number from 1 to {most}, not {value!r}.",
            f"{name} 应为 1 到 {most} 的整数，不能是 {value!r}。",
        )


def full_path(path: FilePath) -> Path:
    return Path(os.path.expanduser(path)).resolve()


class Attached:
    """The attachments that `options` name, without the files that the batch itself writes.

    The journal knows a prompt by its attachments too. If the batch's files counted, each run
    would change them, and the next one would pay for every prompt again.
    """

    def __init__(self, options: Options, journal: FilePath | None, is_own_file: PathTest) -> None:
        self._read_with = functools.partial(
            read_attachments,
            options.get("attachments"),
            options.get("sample_rows"),
            options.get("encoding"),
        )
        # SQLite keeps `-wal` and `-journal` files beside its own.
        journals = {
            Path(f"{full_path(journal)}{end}") for end in ("", "-wal", "-journal") if journal
        }
        self._is_journal = journals.__contains__
        output_dir = options.get("output_dir", DEFAULT_OUTPUT_DIR)
        folder = full_path(output_dir) if journal and output_dir is not None else None

        def is_own(path: Path) -> bool:
            if path.parent == folder:
                raise _output_dir_is_attached(path.parent)
            return path in journals or path == folder or is_own_file(path)

        self._is_own = is_own
        self.read: Attachments = self._read_with(is_own)

    @functools.cached_property
    def old_texts(self) -> list[list[tuple[str, str]]]:
        """Each form in which a journal of format 1 may have hashed these attachments.

        That format hashed our own words too, in the user's language, and skipped no file.
        """
        forms = [self.read.texts]
        for language in ("en", "zh"):
            for skip in (self._is_own, self._is_journal):
                with speaking(language), suppress(BadRequestError):
                    if (texts := self._read_with(skip).texts) not in forms:
                        forms.append(texts)
        return forms


class Settings:
    """Options that are checked, with their attachments and schema read."""

    def __init__(
        self,
        options: Options,
        journal: FilePath | None,
        is_own_file: PathTest = lambda path: False,
        attached: Attached | None = None,
    ) -> None:
        self._journal = journal
        self.attached = attached or Attached(options, journal, is_own_file)
        read = Options(attachments=self.attached.read, schema=as_schema(options.get("schema")))
        self.sample = build_request("check", options | read)
        """A request with these options. Building it raises if one of them is wrong."""
        checked = Options(model=self.sample.model, output_dir=self.sample.output_dir)
        self._options = options | read | checked

    def request(self, prompt: Prompt, **changes: Any) -> Request:
        return build_request(prompt, self._options | cast(Options, changes))

    def for_item(self, item: Item) -> tuple[Prompt, "Settings"]:
        """The item's prompt, and these settings with the item's own options."""
        if not isinstance(item, Mapping):
            return item, self
        own = dict(item)
        if (prompt := own.pop("prompt", None)) is None:
            raise bad_input('This item has no "prompt".', '这一项没有 "prompt"。')
        try:
            check_names("batch", own)
            attached = None if "attachments" in own else self.attached
            options = self._options | cast(Options, own)
            return prompt, Settings(options, self._journal, attached=attached)
        except TypeError as error:  # One bad item must not end the batch.
            raise bad_input(str(error), str(error)) from None


def _output_dir_is_attached(folder: Path) -> BadRequestError:
    return bad_input(
        f"The agent's files would go into the attached folder {folder}, so a rerun would pay for "
        "every prompt again. Choose another output_dir (-o), or none (--no-files).",
        f"生成的文件会写入已附加的文件夹 {folder}，再次运行时每条提示词都会重新扣费。"
        "请另选 output_dir（-o），或不保存文件（--no-files）。",
    )
