"""Forward the signals that the guard process receives to its command."""

import contextlib
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Set
from subprocess import Popen

from stallguard.process import SENT_BY_TERMINAL

if sys.platform == "win32":
    _FROM_KEYBOARD = _STOPPING = _FORWARDED = {signal.SIGINT, signal.SIGBREAK}
else:
    _FROM_KEYBOARD = {signal.SIGINT, signal.SIGQUIT}
    _STOPPING = {*_FROM_KEYBOARD, signal.SIGTERM, signal.SIGHUP}
    _FORWARDED = {*_STOPPING, signal.SIGUSR1, signal.SIGUSR2}


class SignalForwarder:
    """Ctrl-C is not forwarded: the command shares our terminal, so it has received it too."""

    from_keyboard: Set[int] = _FROM_KEYBOARD
    forwarded: Set[int] = _FORWARDED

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
            self._handled = {s for s in self.forwarded if signal.getsignal(s) not in skipped}
            if sys.platform != "win32" and signal.getsignal(signal.SIGCHLD) is signal.SIG_IGN:
                signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # Or every status would read as 0.
        with contextlib.ExitStack() as self._restoring:
            for each in self._handled:
                self._restoring.callback(signal.signal, each, signal.signal(each, self._note))
            yield

    def wait(self, process: Popen[bytes], relay: Callable[[float], bool], seconds: float) -> bool:
        """Let `relay` wait for the command, and forward the signals that came meanwhile."""
        self._check_senders()
        ended = relay(seconds)
        self._check_senders()
        while self._pending:
            with contextlib.suppress(PermissionError):
                process.send_signal(self._pending.pop(0))
        return ended

    def _check_senders(self) -> None:
        """Tell Ctrl-C from a program's SIGINT, which only we received and must forward.

        Linux names the sender of a blocked signal. We block them only now, since the command would
        have inherited that. Elsewhere, `_note` assumes the keyboard.
        """
        if sys.platform == "linux":
            held = self.from_keyboard & self._handled
            if new := held - signal.pthread_sigmask(signal.SIG_BLOCK, held):
                self._restoring.callback(signal.pthread_sigmask, signal.SIG_UNBLOCK, new)
            while sent := signal.sigtimedwait(held, 0):
                self.interrupted |= sent.si_signo in _STOPPING
                if sent.si_code != SENT_BY_TERMINAL:
                    self._pending.append(sent.si_signo)

    def _note(self, number: int, _frame: object) -> None:
        self.interrupted |= number in _STOPPING
        if number not in self.from_keyboard or not in_foreground():
            self._pending.append(number)


class JobControl(SignalForwarder):
    """For an agent, which handles Ctrl-Z itself: we stop when it has stopped, and only then."""

    if sys.platform != "win32":
        from_keyboard = _FROM_KEYBOARD | {signal.SIGTSTP, signal.SIGWINCH}
        forwarded = _FORWARDED | from_keyboard | {signal.SIGALRM}

    def follow_stop(self, process: Popen[bytes]) -> None:
        """If the process has stopped, return only once we have both been continued."""
        if sys.platform == "win32" or process.returncode is not None:
            return
        pid, status = os.waitpid(process.pid, os.WUNTRACED | os.WNOHANG)
        if pid and not os.WIFSTOPPED(status):  # It has just ended, and Popen can no longer tell.
            process.returncode = os.waitstatus_to_exitcode(status)
        # A program that stops only our child will also continue only our child.
        elif pid and (os.WSTOPSIG(status) != signal.SIGSTOP or in_foreground()):
            signal.raise_signal(signal.SIGSTOP)
            process.send_signal(signal.SIGCONT)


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
