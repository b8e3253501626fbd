"""A stop request that signals and threads can make, and that any thread can wait for."""

import os
import select
import signal
import threading
from collections.abc import Callable

from ..terminal import log

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class Stop:
    """Built on a pipe: a threading.Event can deadlock when it is set from a signal handler."""

    def __init__(self) -> None:
        self._read, self._write = os.pipe()
        os.set_blocking(self._write, False)

    @classmethod
    def on_signals(cls, *, suspendable: bool = False) -> "Stop":
        """For a program's main thread. Unless it is `suspendable`, Ctrl-Z is refused with a warning."""
        stop = cls()
        # Python runs handlers only when the main thread is free, but writes a signal's number here at once.
        numbers, wakeup = os.pipe()
        os.set_blocking(wakeup, False)
        signal.set_wakeup_fd(wakeup, warn_on_full_buffer=False)
        for number in _STOP_SIGNALS if suspendable else (*_STOP_SIGNALS, signal.SIGTSTP):
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # respect nohup
                signal.signal(number, lambda *_: None)
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)  # a write past the limit on file size then fails as others do
        threading.Thread(target=stop._follow_signals, args=(numbers,), name="signals", daemon=True).start()
        return stop

    def _follow_signals(self, numbers: int) -> None:
        while (number := ord(os.read(numbers, 1))) not in _STOP_SIGNALS:
            if number == signal.SIGTSTP:
                log.warning("Ctrl-Z is ignored, because a frozen recorder or router loses messages; Ctrl-C stops")
        self.request()

    def request(self) -> None:
        os.write(self._write, b"!")

    def then(self, action: Callable[[], None]) -> None:
        """Calls `action` on another thread once a stop has been requested."""

        def follow() -> None:
            self.wait()
            action()

        threading.Thread(target=follow, name="stop", daemon=True).start()

    def wait(self, timeout_s: float | None = None) -> bool:
        """Whether a stop has been requested."""
        return bool(select.select([self._read], [], [], None if timeout_s is None else max(timeout_s, 0))[0])
