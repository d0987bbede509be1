"""Several turns. The service keeps no history, so each prompt carries the earlier ones."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING

from .errors import BadRequestError
from .i18n import say
from .options import Options, prepare
from .protocol.prompt import Message, Prompt, to_messages
from .result import Result
from .run.run import Request, Run
from .run.session import Service
from .stream import Stream
from .transport.rest import Api

if TYPE_CHECKING:
    from typing_extensions import Unpack

SURELY_FITS_TOKENS = 4000


class Conversation:
    def __init__(
        self, service: Service, track: Callable[[Run], Stream], system: str | None, options: Options
    ) -> None:
        self.messages: list[Message] = []
        """The turns so far. It is yours to shorten, save or restore."""
        if system:
            self.messages += to_messages([{"role": "system", "content": system}])
        self._service = service
        self._track = track
        self._options = options

    def ask(self, prompt: Prompt, **options: Unpack[Options]) -> Result:
        with self.stream(prompt, **options) as stream:
            return stream.result

    def stream(self, prompt: Prompt, **options: Unpack[Options]) -> Stream:
        """The next turn. It joins `messages` only if it succeeds."""
        history = to_messages(self.messages) if self.messages else []
        turn, request = prepare(prompt, history, **self._options | options)
        self._check_fit(request)

        def remember(result: Result) -> None:
            # The summary names local folders, which are no business of the service.
            answer = result.markdown.removesuffix(result.file_summary).rstrip("\n")
            self.messages += [*turn, {"role": "assistant", "content": answer}]

        return self._track(Run(self._service, request, remember))

    def _check_fit(self, request: Request) -> None:
        """Refuse what the service might cut without a word."""
        latin = len(request.text.encode("ascii", "ignore"))
        tokens = round(latin / 4 + (len(request.text) - latin) * 0.7)
        limit = self._limits.get(request.model) if tokens > SURELY_FITS_TOKENS else None
        if limit and tokens > limit:
            raise BadRequestError(
                say(
                    f"The conversation has about {tokens:,} tokens, past the {limit:,} that "
                    f"{request.model} takes. Drop earlier turns from its messages, or start anew.",
                    f"对话约有 {tokens:,} 个 token，超过了 {request.model} 的上限 {limit:,}。"
                    "请从 messages 中删去较早的轮次，或开始新的对话。",
                )
            )

    @functools.cached_property
    def _limits(self) -> dict[str, int | None]:
        return {model.key: model.max_input_tokens for model in self._service.query(Api.models)}
