"""Telling the user's own words from the notes that a coding agent sends in the user's role."""

import re

from .messages import Message, content_text

CLIENT_NOTE = re.compile(
    r"""
    # qwen-code, DSH and Codex put their notes in tags, sometimes beside the user's words.
      < (?P<tag> system-reminder | environment_context ) > .*? (?: </ (?P=tag) > | \Z )
    # These start a message that is one note: the first is Cline's, and the others are DSH's.
    | \A (?: \[SYSTEM\][ ]This[ ]run[ ]is[ ]not[ ]complete
           | Current[ ]runtime[ ]context\.
           | You[ ]are[ ]repeating[ ]the[ ]exact[ ]same[ ]tool[ ]call
           | Repeated[ ]tool[ ]call[ ]detected: ) .*
    """,
    re.DOTALL | re.VERBOSE,
)


def is_client_note(message: Message) -> bool:
    return message.role == "user" and not _without_notes(message)


def last_user_message(messages: list[Message]) -> str:
    texts = (_without_notes(message) for message in reversed(messages) if message.role == "user")
    return next(filter(None, texts), "")


def _without_notes(message: Message) -> str:
    return CLIENT_NOTE.sub("", content_text(message)).strip()
