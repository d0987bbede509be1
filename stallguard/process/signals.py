"""Pass on the signals sent to a guard that stands in for its command."""

import contextlib
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from subprocess import Popen

if sys.platform == "win32":
    _FROM_KEYBOARD = _PASSED_ON = {signal.SIGINT, signal.SIGBREAK}
else:
    _FROM_KEYBOARD = {signal.SIGINT, signal.SIGQUIT}
    _PASSED_ON = {*_FROM_KEYBOARD, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2}

_SI_KERNEL = 0x80


class Relay:
    """The command shares our terminal and has had Ctrl-C already. It gets all else from us."""

    def __init__(self) -> None:
        self._pending: list[int] = []
        self._handled: set[int] = set()

    @contextlib.contextmanager
    def installed(self) -> Iterator[None]:
        """Entered before the command starts, so that no signal ends the guard alone."""
        if threading.current_thread() is threading.main_thread():
            # An ignored signal stays so, for the command to inherit, as under nohup.
            skipped = (signal.SIG_IGN, None)
            self._handled = {each for each in _PASSED_ON if signal.getsignal(each) not in skipped}
        previous = {each: signal.signal(each, self._note) for each in self._handled}
        try:
            yield
        finally:
            for each, handler in previous.items():
                signal.signal(each, handler)

    def wait(self, process: Popen[bytes], relay: Callable[[float], bool], seconds: float) -> bool:
        """Let `relay` wait for the command, and pass on the signals that came meanwhile."""
        with self._told_apart():
            ended = relay(seconds)
        while self._pending:
            with contextlib.suppress(PermissionError):
                process.send_signal(self._pending.pop(0))
        return ended

    @contextlib.contextmanager
    def _told_apart(self) -> Iterator[None]:
        """Linux says who sent a blocked signal: the keyboard, or a program that meant only us."""
        if sys.platform == "linux":
            held = _FROM_KEYBOARD & self._handled
            previous = signal.pthread_sigmask(signal.SIG_BLOCK, held)
            try:
                yield
                while sent := signal.sigtimedwait(held, 0):
                    if sent.si_code != _SI_KERNEL:
                        self._pending.append(sent.si_signo)
            finally:
                signal.pthread_sigmask(signal.SIG_SETMASK, previous)
        else:
            yield

    def _note(self, number: int, _frame: object) -> None:
        if number not in _FROM_KEYBOARD or not in_foreground():
            self._pending.append(number)


def in_foreground() -> bool:
    """Whether Ctrl-C at a terminal would reach this process, and so its children."""
    if sys.platform == "win32":
        return True
    else:  # noqa: RET505 (mypy reads platform checks only in this form)
        try:
            with open("/dev/tty", "rb", buffering=0) as terminal:
                return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
        except OSError:
            return False
