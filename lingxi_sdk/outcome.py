"""From what the decoder and the pull hold to a `Result`."""

import warnings

from .errors import MissingFilesWarning
from .events import Reasoning, Text, ToolCall
from .files import Pull
from .language import say
from .protocol import Decoder
from .render import MarkdownWriter, file_summary
from .result import Result


def build_result(session_id: str, decoder: Decoder, pull: Pull | None) -> Result:
    parts = decoder.parts()
    files, missing = (pull.saved, pull.missing) if pull else ([], [])
    summary = file_summary(pull.root, files, missing, session_id) if pull else ""
    writer = MarkdownWriter()
    return Result(
        session_id=session_id,
        text="".join(part.text for part in parts if isinstance(part, Text)),
        reasoning="".join(part.text for part in parts if isinstance(part, Reasoning)),
        tool_calls=[part for part in parts if isinstance(part, ToolCall)],
        files=files,
        missing_files=missing,
        credits=decoder.credits,
        usage=decoder.usage,
        markdown="".join([*map(writer.write, parts), writer.block(summary)]),
        file_summary=summary,
    )


def warn_of_missing_files(result: Result) -> None:
    if missing := result.missing_files:
        first = f"{missing[0].name}: {missing[0].reason}"
        text = say(
            f"{len(missing)} not saved ({first}). pull({result.session_id!r}) tries again.",
            f"{len(missing)} 项未保存（{first}）。可用 pull({result.session_id!r}) 重试。",
        )
        warnings.warn(MissingFilesWarning(text), stacklevel=2)
