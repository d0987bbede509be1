"""Messages and attachments to the one text that the service takes. No I/O."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ..errors import BadRequestError
from ..i18n import say
from ..render.markdown import fenced

Message = Mapping[str, Any]
Prompt = str | Sequence[Message]

SANDBOX_OUTPUT = "/home/lingxi/workspace/output"
MAX_PROMPT_BYTES = 16 * 2**20
ROLES = ("system", "developer", "user", "assistant", "tool", "function")

# What we add follows the language of the user's last turn, so that the answer does too.
CHINESE = "[\u4e00-\u9fff]"
LEAD_IN = (
    "A conversation follows. Obey its system messages and reply to its last message.",
    "下面是一段对话。请遵守其中的 system 消息，并回复最后一条消息。",
)
OUTPUT_NOTE = (
    f"(If you make any files, write them under {SANDBOX_OUTPUT} with clear names. "
    "If none are needed, ignore this note.)",
    f"（如需生成文件，请写到 {SANDBOX_OUTPUT} 目录下，并取清楚的文件名；不需要文件则忽略本提示。）",
)


def to_messages(prompt: Prompt, attachments: Iterable[tuple[str, str]] = ()) -> list[Message]:
    """Checked messages of plain text. The (name, text) attachments join the last one."""
    given = [{"role": "user", "content": prompt}] if isinstance(prompt, str) else prompt
    if not isinstance(given, list | tuple):
        raise BadRequestError(
            say("A prompt is text or a list of messages.", "提示词应为文本或消息列表。")
        )
    messages = [_checked(message, position) for position, message in enumerate(given, 1)]
    if not any(message["content"].strip() for message in messages):
        raise BadRequestError(say("The prompt is empty.", "提示词为空。"))
    for name, text in attachments:
        messages[-1]["content"] += f"\n\n{json.dumps(name, ensure_ascii=False)}:\n{fenced(text)}"
    return list(messages)


def fold(messages: Sequence[Message], output_note: bool) -> str:
    """Every message, whole and in order, as one text."""
    last: str = messages[-1]["content"]
    language = bool(re.search(CHINESE, last))
    if len(messages) == 1 and messages[0]["role"] == "user":
        pieces = [last]
    else:
        # A tag that no message holds, so that none can close it and pose as another role.
        taken = {n for m in messages for n in re.findall(r"</message(\d*)>", m["content"])}
        tag = "message" + min({"", *map(str, range(len(taken)))} - taken)
        pieces = [LEAD_IN[language]]
        pieces += [f'<{tag} role="{m["role"]}">\n{m["content"]}\n</{tag}>' for m in messages]
    if output_note and SANDBOX_OUTPUT not in last:
        pieces.append(OUTPUT_NOTE[language])
    return _sendable("\n\n".join(pieces))


def _sendable(text: str) -> str:
    try:
        size = len(text.encode())
    except UnicodeEncodeError as error:
        raise BadRequestError(
            say(
                f"The prompt is not valid Unicode at character {error.start}.",
                f"提示词第 {error.start} 个字符不是有效的 Unicode。",
            )
        ) from None
    if size > MAX_PROMPT_BYTES:
        raise BadRequestError(
            say(
                f"The prompt has {size:,} bytes; the limit is {MAX_PROMPT_BYTES:,}.",
                f"提示词有 {size:,} 字节，超过了 {MAX_PROMPT_BYTES:,} 的上限。",
            )
        )
    return text


def _checked(message: Any, position: int) -> dict[str, str]:
    role = str(message.get("role")).strip().lower() if isinstance(message, Mapping) else None
    if role not in ROLES:
        raise BadRequestError(
            say(
                f"Message {position} needs a role, one of: {', '.join(ROLES)}.",
                f"第 {position} 条消息的 role 应为以下之一：{', '.join(ROLES)}。",
            )
        )
    content = message.get("content")
    parts = content if isinstance(content, list) else [] if content is None else [content]
    texts = [_text_of(part, position) for part in parts]
    if calls := message.get("tool_calls") or message.get("function_call"):
        texts.append(json.dumps(calls, ensure_ascii=False))
    return {"role": "system" if role == "developer" else role, "content": "\n".join(texts)}


def _text_of(part: Any, position: int) -> str:
    text = part.get("text", part.get("refusal")) if isinstance(part, Mapping) else part
    if not isinstance(text, str):
        kind = part.get("type") if isinstance(part, Mapping) else type(part).__name__
        raise BadRequestError(
            say(
                f"Message {position} has a part of type {kind!r}; Lingxi takes text only.",
                f"第 {position} 条消息含有 {kind!r} 类型的内容，灵犀只接受文本。",
            )
        )
    return text
