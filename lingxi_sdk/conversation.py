"""Several turns. The service keeps no history, so each prompt carries the earlier ones."""

import functools
import secrets
from collections.abc import Callable
from pathlib import Path, PurePosixPath
from typing import Any, Protocol, cast, overload

from . import documents
from .events import FileSaved
from .files.carry import MAX_CARRIED_TOKENS, CarriedFiles, carry
from .options import Options, OptionsButSchema, Unpack, build_request, check_names
from .protocol.prompt import Message, Prompt, estimate_tokens, system_messages, to_messages
from .result import Result
from .run.request import Request
from .run.run import Run
from .run.session import TOKENS_THAT_ALWAYS_FIT, Connector
from .schema import Schema, T
from .stream import Stream

SAVED_OPTIONS = ("model", "reasoning_effort", "output_dir", "timeout")
SHARE_FOR_FILES = 0.8
"""Of the tokens that the messages leave free. The rest is a margin for our notes and estimate."""


class _Client(Protocol):
    def conversation(self, **options: Unpack[Options]) -> "Conversation": ...


class Conversation:
    def __init__(
        self, connector: Connector, new_run: Callable[[Request], Run], options: Options
    ) -> None:
        self.id = secrets.token_hex(16)
        """What tells the history that several runs are turns of one conversation."""
        self.messages: list[Message] = system_messages(options.pop("system", None))
        """The turns so far. You may shorten or replace the list."""
        self.files: dict[str, Path] = {}
        """The files that the turns made, by the agent's name for them. You may change this too."""
        self._connector = connector
        self._new_run = new_run
        self._options = options

    @property
    def has_answer(self) -> bool:
        return any(message.get("role") == "assistant" for message in self.messages)

    @overload
    def ask(
        self, prompt: Prompt, *, schema: type[T] | Schema[T], **options: Unpack[OptionsButSchema]
    ) -> Result[T]: ...
    @overload
    def ask(self, prompt: Prompt, **options: Unpack[Options]) -> Result: ...
    def ask(self, prompt: Prompt, **options: Unpack[Options]) -> Result:
        check_names("ask", options)
        with self.stream(prompt, **options) as stream:
            return stream.result

    @overload
    def stream(
        self, prompt: Prompt, *, schema: type[T] | Schema[T], **options: Unpack[OptionsButSchema]
    ) -> Stream[T]: ...
    @overload
    def stream(self, prompt: Prompt, **options: Unpack[Options]) -> Stream: ...
    def stream(self, prompt: Prompt, **options: Unpack[Options]) -> Stream:
        """The next turn. It is added to `messages` only if the agent finishes it."""
        check_names("stream", options)
        history = to_messages(self.messages) if self.messages else []
        is_follow_up = self.files or any(message["role"] == "assistant" for message in history)
        carry_files = self._carry_files if is_follow_up else None
        request = build_request(prompt, self._options | options, history, carry_files)
        run = self._new_run(request)
        run.on_answer = functools.partial(self.add_turn, request.messages)
        return Stream(run)

    def add_turn(self, prompt: Prompt, result: Result) -> None:
        """Add a finished turn, such as one from `Lingxi.ask`, with its files."""
        # The summary names local folders, which the service does not need to know.
        answer = result.markdown.removesuffix(result.file_summary).rstrip("\n")
        self.messages += [*to_messages(prompt), {"role": "assistant", "content": answer}]
        for name in (file.name for file in result.left_out):
            if name in self.files and not Path(self.files[name]).exists():
                del self.files[name]  # The user deleted it, and has been told once.
        for file in result.files:
            self._add_file(file)

    def to_json(self) -> str:
        """The messages, the paths of the files, and the options that are plain values."""
        options = {name: value for name, value in self._options.items() if name in SAVED_OPTIONS}
        saved = {"id": self.id, "messages": self.messages, "files": self.files, "options": options}
        return documents.dump(saved)

    @staticmethod
    def from_json(text: str | bytes, lingxi: _Client, **options: Unpack[Options]) -> "Conversation":
        """Continue what `to_json` wrote, on the client `lingxi`. `options` override saved ones."""
        with documents.loading(text, "Conversation") as saved:
            messages = documents.convert(saved["messages"], list[dict[str, Any]])
            files = documents.convert(saved["files"], dict[str, Path])
            kept = {n: saved["options"][n] for n in SAVED_OPTIONS if n in saved["options"]}
        conversation = lingxi.conversation(**cast(Options, kept) | options)
        if conversation.messages:  # A new system message replaces the saved one.
            messages = [message for message in messages if message.get("role") != "system"]
        conversation.messages += messages
        conversation.files = files
        conversation.id = str(saved.get("id", conversation.id))  # 0.2.0 wrote none.
        return conversation

    def _add_file(self, file: FileSaved) -> None:
        name = file.name or file.path.name
        earlier = Path(self.files.get(name, file.path))
        if earlier.name != file.path.name and earlier.exists():
            # It did not replace the earlier file, which the user may have edited. Keep both.
            name = str(PurePosixPath(name).with_name(file.path.name))
        self.files[name] = file.path

    def _carry_files(self, model: str, used_tokens: int) -> CarriedFiles:
        files = {name: Path(path) for name, path in self.files.items()}
        carried = carry(files)
        tokens = sum(map(estimate_tokens, carried.texts.values()))
        if not tokens or used_tokens + tokens <= TOKENS_THAT_ALWAYS_FIT:
            return carried
        limit = self._connector.token_limit(model)
        room = int((limit - used_tokens) * SHARE_FOR_FILES) if limit else MAX_CARRIED_TOKENS
        return carried if tokens <= room else carry(files, room)
