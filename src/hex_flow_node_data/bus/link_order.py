"""Keeps a start or a stop in its place among messages that arrive over two links.

A barrier is a message that is subscribed to on both links. The link that delivers it first is held back
until the other has delivered it too. Its handler then runs once, after everything that was sent before
it and before everything that was sent after it.
"""

import threading
from collections import deque
from collections.abc import Callable
from enum import IntEnum
from typing import NamedTuple

import zenoh

Handler = Callable[[zenoh.Sample], object]

# The router writes a barrier's two copies one after the other, and may lose the processor in between.
_COPY_GAP_S = 0.1


class Link(IntEnum):
    MAIN = 0
    BULK = 1


class _Held(NamedTuple):
    handler: Handler
    sample: zenoh.Sample
    is_barrier: bool


class Merger:
    def __init__(self, flush: Callable[[Link], None]) -> None:
        """`flush` returns once a link has delivered all that the router had for it."""
        self._flush = flush
        self._held: dict[Link, deque[_Held]] = {link: deque() for link in Link}
        self._changed = threading.Condition()
        self._watching = False

    def in_order(self, link: Link, handler: Handler, *, barrier: bool) -> Handler:
        """`handler`, called at once unless a barrier holds its link back."""
        held = self._held[link]

        def receive(sample: zenoh.Sample) -> None:
            if held or barrier:
                self._hold(link, _Held(handler, sample, barrier))
            else:
                handler(sample)

        return receive

    def wait_for_held(self, timeout_s: float) -> None:
        """Returns once the barriers that are waiting now have been handled."""
        with self._changed:
            if main := self._held[Link.MAIN]:
                last = main[-1]
                self._changed.wait_for(lambda: not any(item is last for item in main), timeout_s)

    def _hold(self, link: Link, item: _Held) -> None:
        with self._changed:
            self._held[link].append(item)
            self._release()
            if not self._watching and any(self._held.values()):
                self._watching = True
                threading.Thread(target=self._watch, name="barrier", daemon=True).start()

    def _release(self) -> None:
        """Hands on all that it can. Afterwards at most one link is held, with a barrier at its head."""
        while True:
            for link, held in self._held.items():
                while held and not held[0].is_barrier:
                    self._hand_on(link)
            if not all(self._held.values()):
                return
            self._hand_on(Link.MAIN)
            self._hand_on(Link.BULK)

    def _hand_on(self, link: Link) -> None:
        item = self._held[link][0]
        try:
            if link is Link.MAIN or not item.is_barrier:
                item.handler(item.sample)
        finally:
            self._held[link].popleft()  # only now, or the link's next message could overtake this one
        if item.is_barrier:
            self._changed.notify_all()

    def _watch(self) -> None:
        """Lets a barrier pass alone once it is sure that its other copy was dropped."""
        while True:
            with self._changed:
                link = next((link for link in Link if self._held[link]), None)
                if link is None:
                    self._watching = False
                    return
                held = self._held[link]
                overdue = [item for item in held if item.is_barrier]
                if self._changed.wait(_COPY_GAP_S):
                    continue
            self._flush(Link.BULK if link is Link.MAIN else Link.MAIN)
            with self._changed:
                for barrier in overdue:
                    if held and held[0] is barrier:
                        self._hand_on(link)
                        self._release()
