"""Work that an abort must never interrupt: tests and writes."""

import functools
import re

from stallguard import channels
from stallguard.channels import Role, Step
from stallguard.channels.readers import INTERPRETERS, SHELLS

_TEST = frozenset({"test", "tests", "spec", "specs", "unittest", "unittests", "e2e"})
_CHANGE = frozenset({"migrate", "migration", "migrations", "seed", "publish", "deploy", "upload"})
_NEGATIONS = ("skip", "no", "without")
_VERB = r"\w[\w:-]*"


@functools.lru_cache(maxsize=1024)
def must_finish(step: Step) -> bool:
    """Whether it is a write, such as an upload, or a test. This is the one definition of a test."""
    return step.role is Role.PROTECTED or channels.tool_of(step).is_test(step) or _says(step, _TEST)


def changes_data(step: Step) -> bool:
    """Whether a script says so in its name or its verb, as `manage.py migrate` does."""
    return _says(step, _CHANGE)


def _says(step: Step, topic: frozenset[str]) -> bool:
    names = (re.findall(r"e2e|[a-z]+", name.lower()) for name in _names(step))
    return any(not topic.isdisjoint(parts) and parts[0] not in _NEGATIONS for parts in names)


def _names(step: Step) -> list[str]:
    """The words that name its task: the program, a script, and a verb or a target."""
    if step.role is not Role.OTHER:  # Its operands are packages and addresses.
        return [step.verb]
    if channels.tool_of(step).names:
        return [step.verb, *(each for each in step.arguments.operands if re.fullmatch(_VERB, each))]
    names, words = [step.tool], list(step.argv[step.start :])
    if step.tool in (*SHELLS, *INTERPRETERS):
        while words and words[0].startswith("-") and words[0] != "--test":
            del words[0]
        if words and " " not in (script := words.pop(0)):  # With spaces, it is code and no name.
            names.append(re.split(r"[/\\]", script)[-1])
    return names + [word for word in words[:1] if re.fullmatch(_VERB, word)]
