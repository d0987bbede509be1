"""How work on the network fails, for code that should not have to import the libraries."""

import re

MAX_CAUSE_CHARACTERS = 1000
WRAPPING_LIBRARIES = ("requests.", "urllib3.")


class Aborted(Exception):
    """Unwinds a thread whose connections were aborted."""


def describe(error: BaseException) -> str:
    """The root cause in a few words. URLs are removed: they hold signatures and proxy passwords."""
    while type(error).__module__.startswith(WRAPPING_LIBRARIES):
        if not (cause := error.__cause__ or error.__context__):
            break
        error = cause
    text = f"{type(error).__name__}: {error}"[:MAX_CAUSE_CHARACTERS]
    return re.sub(r"\w+://\S+|\?\S+", "<url>", text)
