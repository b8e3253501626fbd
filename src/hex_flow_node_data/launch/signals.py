"""A stop request that signals and threads can make, and that any thread can wait for."""

import os
import select
import signal
import threading
from collections.abc import Callable


class Stop:
    """Built on a pipe: a threading.Event can deadlock when it is set from a signal handler."""

    def __init__(self) -> None:
        self._read, self._write = os.pipe()
        os.set_blocking(self._write, False)

    @classmethod
    def on_signals(cls) -> "Stop":
        stop = cls()
        signal.set_wakeup_fd(stop._write, warn_on_full_buffer=False)
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # respect nohup
                signal.signal(number, lambda *_: None)
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        return stop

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
