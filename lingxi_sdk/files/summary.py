"""The Markdown at the end of an answer that says what happened to the files."""

from collections.abc import Sequence
from pathlib import Path

from ..events import FileSaved, MissingFile
from ..i18n import say
from ..protocol.quoting import code_span
from ..render.markdown import escape

MAX_OTHER_FILES = 20
"""How many are named. `Result.other_files` has them all."""


def file_summary(
    session_id: str,
    folder: Path | None,
    saved: Sequence[FileSaved],
    missing: Sequence[MissingFile],
    other: Sequence[str],
    left_out: Sequence[MissingFile],
) -> str:
    sections = []
    commands = map(code_span, [f"lingxi pull {session_id}", f"pull({session_id!r})"])
    pull = say(" or ", " 或 ").join(commands)
    if folder and saved:
        title = say("📁 **Files saved in** ", "📁 **文件已保存到** ") + code_span(str(folder))
        sections.append([title, *(_saved_line(file, folder) for file in saved)])
    if missing:
        title = say(f"⚠️ **Not saved**; {pull} tries again", f"⚠️ **未保存**，{pull} 可重试")
        sections.append([title, *map(_reason_line, missing)])
    if other:
        title = say(
            f"📂 **Left in the sandbox**; {pull} downloads them",
            f"📂 **留在沙箱中的文件**，{pull} 可下载",
        )
        lines = [f"- {code_span(name)}" for name in other[:MAX_OTHER_FILES]]
        if (more := len(other) - MAX_OTHER_FILES) > 0:
            lines.append(say(f"- and {more:,} more", f"- 另有 {more:,} 个"))
        sections.append([title, *lines])
    if left_out:
        title = say("📎 **Earlier files not sent with this turn**", "📎 **本轮未带上的已有文件**")
        sections.append([title, *map(_reason_line, left_out)])
    return "> \n".join("".join(f"> {line}\n" for line in section) for section in sections)


def _saved_line(file: FileSaved, folder: Path) -> str:
    name = code_span(file.path.relative_to(folder).as_posix())
    details = f"{file.size:,} " + say("byte" if file.size == 1 else "bytes", "字节")
    if file.previous:
        previous = code_span(file.previous.name)
        details += say(f"; the previous version is {previous}", f"，上一版为 {previous}")
    return f"- {name} ({details})"


def _reason_line(file: MissingFile) -> str:
    return f"- {code_span(file.name)}: {escape(file.reason)}"
