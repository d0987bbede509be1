"""The Python end of a plugin: it serves the requests that pipe.mjs writes to its stdin.

Each line is one JSON object:

    JavaScript to Python    {"id", "request"}     {"question", "answer"}
    Python to JavaScript    {"id", "result"}      {"id", "error"}      {"id", "question", "ask"}

While it handles a request, Python may ask JavaScript to do something, and wait for the answer.
"""

import itertools
import json
import os
import queue
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any

Ask = Callable[[Any], Any]
Handler = Callable[[Any, Ask], Any]


class Pipe:
    def __init__(self, handler: Handler) -> None:
        self._handler = handler
        self._waiting: dict[int, queue.SimpleQueue[Any]] = {}
        self._question_numbers = itertools.count()
        self._writing = threading.Lock()

    def serve(self) -> None:
        """Handle each request on its own thread. Returns when DSH exits, even if it was killed."""
        os.chdir(sys.argv[1])
        for line in _take_stdin():
            message = json.loads(line)
            if "request" in message:
                threading.Thread(target=self._handle, args=[message], daemon=True).start()
            else:
                self._waiting.pop(message["question"]).put(message["answer"])

    def _handle(self, message: dict[str, Any]) -> None:
        def ask(what: Any) -> Any:
            number = next(self._question_numbers)
            answers = self._waiting[number] = queue.SimpleQueue()
            self._send(id=message["id"], question=number, ask=what)
            return answers.get()

        try:
            self._send(id=message["id"], result=self._handler(message["request"], ask))
        except Exception as error:  # JavaScript is waiting, and shows it to the user.
            self._send(id=message["id"], error=str(error) or repr(error))

    def _send(self, **message: Any) -> None:
        with self._writing:
            print(json.dumps(message), flush=True)  # ASCII, so the code page does not matter.


def _take_stdin() -> Iterator[bytes]:
    """Read stdin through a private copy, and leave the null device in its place.

    On Windows, starting a child or loading a DLL can hang while a read of stdin is waiting.
    """
    with open(os.dup(sys.stdin.fileno()), "rb") as private, open(os.devnull, "rb") as null:
        os.dup2(null.fileno(), sys.stdin.fileno())
        yield from private
