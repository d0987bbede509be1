"""Building a `Result` from what the decoder and the download hold."""

import warnings
from collections.abc import Sequence

from ..errors import MissingFilesWarning
from ..events import MissingFile
from ..files.download import Download
from ..files.summary import file_summary
from ..i18n import say
from ..protocol.decoder import Decoder
from ..result import Result


def build_result(
    session_id: str,
    decoder: Decoder,
    download: Download | None,
    left_out: Sequence[MissingFile] = (),
) -> Result:
    folder = download.folder if download else None
    saved, missing = (download.saved, download.missing) if download else ([], [])
    other = download.other_files if download else []
    return Result(
        session_id,
        decoder.parts(),
        files=saved,
        missing_files=missing,
        file_summary=file_summary(session_id, folder, saved, missing, other, left_out),
        credits=decoder.credits,
        usage=decoder.usage,
        other_files=other,
        left_out=list(left_out),
    )


def warn_of_missing_files(result: Result) -> None:
    if missing := result.missing_files:
        first = f"{missing[0].name}: {missing[0].reason}"
        text = say(
            f"{len(missing)} not saved ({first}). pull({result.session_id!r}) tries again.",
            f"{len(missing)} 项未保存（{first}）。可用 pull({result.session_id!r}) 重试。",
        )
        warnings.warn(MissingFilesWarning(text), stacklevel=2)


def note_session(error: BaseException, session_id: str) -> None:
    """Make the traceback of a failed or interrupted run show its id (Python 3.11 and later)."""
    note = say(
        f"The prompt was sent. pull({session_id!r}) downloads any files that the run made.",
        f"提示词已发送。可用 pull({session_id!r}) 下载这次运行生成的文件。",
    )
    vars(error).setdefault("__notes__", []).append(note)
