"""What the block of a sandbox tool means: a call, a delivered file, or a question."""

import posixpath
import re
from typing import Any

from ..events import ToolCall
from .json_values import elements, fields, nested, to_text
from .prompt import SANDBOX_WORKSPACE

SANDBOX_SCHEME = re.compile("^(sandbox|file):/+")
DELIVERY = "c_deliver_result"
PERMISSIONS = ("c_bash_auth", "c_permission")
QUESTIONS = ("c_ask_user_question", *PERMISSIONS)


def tool_call(name: str, block_id: str, brief: str, streamed: str, content: Any) -> ToolCall:
    """Build the call from the block's `full_content`, and from its deltas where that lacks."""
    content = nested(content)
    extra = dict(content) if isinstance(content, dict) else {"output": content}
    output, error = extra.pop("output", None), extra.pop("err", None)
    arguments = nested(extra.pop("arguments", None))
    if arguments is None:
        arguments = extra
    elif extra:
        # Keep fields that we do not know, such as a stderr.
        output = extra if output is None else {"output": output} | extra
    if not arguments and streamed:
        arguments = {"code" if name == "c_execute_code" else "content": streamed}
    brief = str(fields(arguments).get("brief") or brief)
    error = error if isinstance(error, str) else to_text(error) if error else ""
    return ToolCall(name, arguments, output, brief, block_id, error)


def delivered_paths(*sources: Any) -> list[str]:
    """The sandbox paths that a delivery block hands over. Links to the web are not files."""
    cards = (card for card in _objects(*sources) if card.get("type") not in ("web", "cloud"))
    references = (SANDBOX_SCHEME.sub("/", str(card.get("ref") or "").strip()) for card in cards)
    return [
        posixpath.normpath(posixpath.join(SANDBOX_WORKSPACE, reference))
        for reference in references
        if reference and "://" not in reference
    ]


def question_text(*sources: Any) -> str:
    """What a question block asks, as Markdown. Empty if it has no text."""
    objects = _objects(*sources)
    questions = [
        "\n".join([str(one["question"]), *map(_option, elements(one.get("options")))])
        for one in objects
        if one.get("question")
    ]
    # A request for permission has no question, only what it is about.
    subjects = [str(one[key]) for one in objects for key in ("brief", "command") if one.get(key)]
    plain = [source for source in sources if source and isinstance(source, str)]
    return "\n\n".join(dict.fromkeys(questions or subjects or plain))


def _option(option: Any) -> str:
    texts = [v for v in option.values() if isinstance(v, str)] if fields(option) else [str(option)]
    return "- " + ": ".join(dict.fromkeys(texts))


def _objects(*sources: Any) -> list[dict[str, Any]]:
    """The objects in `sources`, and those inside them. Where the service puts them is not known."""
    found = [fields(nested(source)) for source in sources]
    for one in found:  # The list grows as we go.
        found += [fields(nested(one[key])) for key in ("arguments", "output") if key in one]
        found += map(fields, elements(one.get("items")))
        questions = elements(one.get("questions"))
        found += [fields(question) or {"question": question} for question in questions]
    return found
