"""Forward the signals that the guard process receives to its command."""

import contextlib
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from subprocess import Popen

if sys.platform == "win32":
    _FROM_KEYBOARD = _STOPPING = _FORWARDED = {signal.SIGINT, signal.SIGBREAK}
else:
    _FROM_KEYBOARD = {signal.SIGINT, signal.SIGQUIT}
    _STOPPING = {*_FROM_KEYBOARD, signal.SIGTERM, signal.SIGHUP}
    _FORWARDED = {*_STOPPING, signal.SIGUSR1, signal.SIGUSR2}

_SI_KERNEL = 0x80  # The si_code of a signal that the terminal sent.


class SignalForwarder:
    """Ctrl-C is not forwarded: the command shares our terminal, so it has received it too."""

    def __init__(self) -> None:
        # Someone has asked the command to stop. pip then exits with 1, as after any failure.
        self.interrupted = False
        self._pending: list[int] = []
        self._handled: set[int] = set()

    @contextlib.contextmanager
    def installed(self) -> Iterator[None]:
        """Enter this before the command starts, or a signal could end the guard and not it."""
        if threading.current_thread() is threading.main_thread():
            # An ignored signal stays ignored, so that the command inherits that, as under nohup.
            skipped = (signal.SIG_IGN, None)
            self._handled = {each for each in _FORWARDED if signal.getsignal(each) not in skipped}
        previous = {each: signal.signal(each, self._note) for each in self._handled}
        try:
            yield
        finally:
            for each, handler in previous.items():
                signal.signal(each, handler)

    def wait(self, process: Popen[bytes], relay: Callable[[float], bool], seconds: float) -> bool:
        """Let `relay` wait for the command, and forward the signals that came meanwhile."""
        with self._checking_senders():
            ended = relay(seconds)
        while self._pending:
            with contextlib.suppress(PermissionError):
                process.send_signal(self._pending.pop(0))
        return ended

    @contextlib.contextmanager
    def _checking_senders(self) -> Iterator[None]:
        """Tell Ctrl-C from a program's SIGINT, which only we received and must forward.

        Linux names the sender of a blocked signal. Elsewhere, `_note` assumes the keyboard.
        """
        if sys.platform == "linux":
            held = _FROM_KEYBOARD & self._handled
            previous = signal.pthread_sigmask(signal.SIG_BLOCK, held)
            try:
                yield
                while sent := signal.sigtimedwait(held, 0):
                    self.interrupted = True
                    if sent.si_code != _SI_KERNEL:
                        self._pending.append(sent.si_signo)
            finally:
                signal.pthread_sigmask(signal.SIG_SETMASK, previous)
        else:
            yield

    def _note(self, number: int, _frame: object) -> None:
        self.interrupted |= number in _STOPPING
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
