"""Lets a short step that must not be cut in half run to its end."""

import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

_STOPPING = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Ctrl-C, `kill` and a closed terminal take effect afterwards. Only the main thread can hold them back."""
    received: list[int] = []
    try:
        with ExitStack() as handlers:
            for number in _STOPPING if threading.current_thread() is threading.main_thread() else ():
                if (earlier := signal.getsignal(number)) is not None:  # None: set outside Python, so not restorable
                    signal.signal(number, lambda number, _: received.append(number))
                    handlers.callback(signal.signal, number, earlier)
            yield
    finally:
        for held_back in dict.fromkeys(received):
            signal.raise_signal(held_back)
