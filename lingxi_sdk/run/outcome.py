"""From what the decoder and the pull hold to a `Result`."""

import warnings

from ..errors import MissingFilesWarning
from ..files.download import Pull
from ..i18n import say
from ..protocol.decoder import Decoder
from ..render.markdown import file_summary
from ..result import Result


def build_result(session_id: str, decoder: Decoder, pull: Pull | None) -> Result:
    saved, missing = (pull.saved, pull.missing) if pull else ([], [])
    summary = file_summary(pull.root, saved, missing, session_id) if pull else ""
    parts = decoder.parts()
    return Result(session_id, parts, saved, missing, summary, decoder.credits, decoder.usage)


def warn_of_missing_files(result: Result) -> None:
    if missing := result.missing_files:
        first = f"{missing[0].name}: {missing[0].reason}"
        text = say(
            f"{len(missing)} not saved ({first}). pull({result.session_id!r}) tries again.",
            f"{len(missing)} 项未保存（{first}）。可用 pull({result.session_id!r}) 重试。",
        )
        warnings.warn(MissingFilesWarning(text), stacklevel=2)
