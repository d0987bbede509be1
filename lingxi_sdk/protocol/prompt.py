"""Turns messages and files into the single text that the service takes."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ..errors import PromptTooLongError, bad_input
from ..events import MissingFile
from ..i18n import say
from .json_values import json_or_text, to_text
from .quoting import fenced

Message = Mapping[str, Any]
Prompt = str | Sequence[Message]

SANDBOX_WORKSPACE = "/home/lingxi/workspace"
SANDBOX_OUTPUT = f"{SANDBOX_WORKSPACE}/output"
MAX_PROMPT_BYTES = 16 * 2**20
ROLES = ("system", "developer", "user", "assistant", "tool", "function")
# Typical of current tokenizers.
TOKENS_PER_ASCII_CHARACTER = 0.25
TOKENS_PER_OTHER_CHARACTER = 0.7

ATTACHMENT = re.compile(
    r'\n\n(?P<name>"(?:[^"\\\n]|\\.)*"):\n(?P<fence>`{3,})$(?s:.*?)(?:\n(?P=fence)$|\Z)',
    re.MULTILINE,
)

# What we add is in the language of the user's last message, so that the answer is too.
CHINESE = "[\u4e00-\u9fff]"
LEAD_IN = {
    "en": "A conversation follows. Obey its system messages and reply to its last message.",
    "zh": "下面是一段对话。请遵守其中的 system 消息，并回复最后一条消息。",
}
OUTPUT_NOTE = {
    "en": f"(If you make any files, write them under {SANDBOX_OUTPUT} with clear names. "
    "If none are needed, ignore this note.)",
    "zh": f"（如需生成文件，请写到 {SANDBOX_OUTPUT} 目录下，并取清楚的文件名；"
    "不需要文件则忽略本提示。）",
}
NEW_SANDBOX = {
    "en": "(This turn has a new, empty sandbox. Files and variables from earlier turns are gone.)",
    "zh": "（本轮使用全新的空沙箱，之前各轮的文件和变量都已不在。）",
}
CARRIED_FILES = {
    "en": "These are the files from earlier turns as they are now, with any edits by the user. "
    "For an Office file or a PDF, you get only its text, without its layout. "
    "Write one to the sandbox before you use it. To revise one, save its complete new version "
    f"under the same name in {SANDBOX_OUTPUT}.",
    "zh": "以下是之前各轮的文件的当前内容，包含用户的修改。"
    "Office 文件和 PDF 只提供文字，不含版式。使用前请先写入沙箱。"
    f"如需修改，请把完整的新版本以相同的文件名保存到 {SANDBOX_OUTPUT}。",
}
LEFT_OUT_FILES = {
    "en": "These earlier files could not be included. Do not guess what they hold:",
    "zh": "以下已有文件无法提供，请不要猜测其内容：",
}


def to_messages(prompt: Prompt, attachments: Iterable[tuple[str, str]] = ()) -> list[Message]:
    """Checked messages of plain text. Each (name, text) attachment is added to the last one."""
    given = [{"role": "user", "content": prompt}] if isinstance(prompt, str) else prompt
    if not isinstance(given, list | tuple):
        raise bad_input("A prompt is text or a list of messages.", "提示词应为文本或消息列表。")
    messages = [_checked(message, position) for position, message in enumerate(given, 1)]
    if not any(message["content"].strip() for message in messages):
        raise bad_input("The prompt is empty.", "提示词为空。")
    messages[-1]["content"] = "\n\n".join([messages[-1]["content"], *_files(attachments)])
    return list(messages)


def attached_names(content: str) -> list[str]:
    """The names of the attachments that `to_messages` added to a message."""
    return [str(json_or_text(found["name"])) for found in ATTACHMENT.finditer(content)]


def system_messages(system: str | None) -> list[Message]:
    message = _checked({"role": "system", "content": system}, position=1)
    return [message] if message["content"].strip() else []


def language_of(prompt: Prompt) -> str:
    """Attachments do not count: an English question about a Chinese table is English."""
    return "zh" if re.search(CHINESE, to_messages(prompt)[-1]["content"]) else "en"


def fold(messages: Sequence[Message], language: str) -> str:
    """Every message, complete and in order, as one text."""
    if len(messages) == 1 and messages[0]["role"] == "user":
        return str(messages[0]["content"])
    # Use a tag that no message contains, so that none can close it and pose as another role.
    taken = {n for m in messages for n in re.findall(r"</message(\d*)>", m["content"])}
    tag = "message" + min({"", *map(str, range(len(taken)))} - taken)
    tagged = (f'<{tag} role="{m["role"]}">\n{m["content"]}\n</{tag}>' for m in messages)
    return "\n\n".join([LEAD_IN[language], *tagged])


def follow_up_note(texts: Mapping[str, str], left_out: Sequence[MissingFile], language: str) -> str:
    """What the model must know about the sandbox and the files of earlier turns."""
    pieces = [NEW_SANDBOX[language]]
    if texts:
        pieces += [CARRIED_FILES[language], *_files(sorted(texts.items()))]
    if left_out:
        names = (f"- {to_text(file.name)}: {file.reason}" for file in left_out)
        pieces.append("\n".join([LEFT_OUT_FILES[language], *names]))
    return "\n\n".join(pieces)


def says_where_files_go(messages: Sequence[Message]) -> bool:
    """If the caller has its own rule for the sandbox's files, `OUTPUT_NOTE` could contradict it."""
    system = (message["content"] for message in messages if message["role"] == "system")
    return SANDBOX_OUTPUT in messages[-1]["content"] or any(SANDBOX_WORKSPACE in s for s in system)


def estimate_tokens(text: str) -> int:
    """A rough count, since the service does not say which tokenizer it uses."""
    ascii_count = len(text.encode("ascii", "ignore"))
    others = len(text) - ascii_count
    return round(ascii_count * TOKENS_PER_ASCII_CHARACTER + others * TOKENS_PER_OTHER_CHARACTER)


def check_sendable(text: str, size_advice: str) -> None:
    try:
        size = len(text.encode())
    except UnicodeEncodeError as error:
        raise bad_input(
            f"The prompt is not valid Unicode at character {error.start}.",
            f"提示词第 {error.start} 个字符不是有效的 Unicode。",
        ) from None
    if size > MAX_PROMPT_BYTES:
        message = say(
            f"The prompt has {size:,} bytes; the limit is {MAX_PROMPT_BYTES:,}. {size_advice}",
            f"提示词有 {size:,} 字节，超过了 {MAX_PROMPT_BYTES:,} 的上限。{size_advice}",
        )
        raise PromptTooLongError(message)


def _files(texts: Iterable[tuple[str, str]]) -> list[str]:
    return [f"{to_text(name)}:\n{fenced(text)}" for name, text in texts]


def _checked(message: Any, position: int) -> dict[str, str]:
    role = str(message.get("role")).strip().lower() if isinstance(message, Mapping) else None
    if role not in ROLES:
        raise bad_input(
            f"Message {position} needs a role, one of: {', '.join(ROLES)}.",
            f"第 {position} 条消息的 role 应为以下之一：{', '.join(ROLES)}。",
        )
    content = message.get("content")
    parts = content if isinstance(content, list) else [] if content is None else [content]
    texts = [_text_of(part, position) for part in parts]
    if calls := message.get("tool_calls") or message.get("function_call"):
        texts.append(to_text(calls))
    return {"role": "system" if role == "developer" else role, "content": "\n".join(texts)}


def _text_of(part: Any, position: int) -> str:
    text = part.get("text", part.get("refusal")) if isinstance(part, Mapping) else part
    if not isinstance(text, str):
        kind = part.get("type") if isinstance(part, Mapping) else type(part).__name__
        raise bad_input(
            f"Message {position} has a part of type {kind!r}; Lingxi takes text only.",
            f"第 {position} 条消息含有 {kind!r} 类型的内容，灵犀只接受文本。",
        )
    return text
