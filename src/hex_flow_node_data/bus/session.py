"""A Zenoh session that waits for its router and outlives the router's restarts."""

import atexit
import ctypes
import logging
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import zenoh

from ..errors import DataError
from ..terminal import Throttle, log
from .config import DEFAULT_ENDPOINT, allows_second_link, check_key, client_configs, is_client
from .link_order import Handler, Link, Merger
from .publisher import Publisher
from .tuning import loss_risks

Sample = zenoh.Sample

_WATCH_S = 0.25  # between two looks at the router, which bounds the delay of a reconnection
_CATCH_UP_S = 2.0  # a link that is further behind than this has stalled
_pinned_threads: set[int] = set()


def _on_zenohs_thread(handler: Handler) -> "zenoh.handlers.Callback[Sample]":
    """Zenoh's default is a thread for each subscriber, which loses the order across keys."""
    get_ident = threading.get_ident

    def receive(sample: Sample) -> None:
        if get_ident() not in _pinned_threads:
            # Keeps this thread's Python state alive between callbacks, which makes each five times cheaper.
            # Zenoh's threads live as long as the process, so the matching release is never due.
            _pinned_threads.add(get_ident())
            ctypes.pythonapi.PyGILState_Ensure()
        handler(sample)

    return zenoh.handlers.Callback(receive, indirect=False)


class _Subscription(NamedTuple):
    key: str
    handler: Handler
    link: Link
    barrier: bool


class Bus:
    """Declare everything, then `start`. Declarations are repeated on each new connection."""

    def __init__(
        self, name: str, connect: Sequence[str] | None = None, config: Path | None = None, *, quiet: bool = False
    ) -> None:
        """A `quiet` bus does not warn of a missing router."""
        self._name = name
        self._quiet = quiet
        self._configs = client_configs(connect, config)
        self.where = ", ".join(connect or ()) or (f"the router of {config}" if config else "")
        self.where = self.where or f"{DEFAULT_ENDPOINT} or by multicast"
        self._subscriptions: list[_Subscription] = []
        self._declarations: list[Callable[[zenoh.Session], object]] = []
        self._expected: list[tuple[str, Link]] = []
        self._numbered: list[zenoh.KeyExpr] = []  # the first of those, on this connection
        self._sessions: dict[Link, zenoh.Session] = {}
        self._declared: list[object] = []  # Zenoh undeclares whatever is no longer referred to
        self._merger = Merger(lambda link: self._round_trip(link, _CATCH_UP_S))
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._keep_connected, name="bus", daemon=True)
        self.connected = threading.Event()

    def subscribe(self, key: str, handler: Handler, *, bulk: bool = False, barrier: bool = False) -> None:
        """`handler` runs on Zenoh's own thread, in order of arrival across keys. It must not block.

        `bulk` keys, such as cameras, get a link and a thread of their own, so that they cannot crowd out
        the rest. Between the two links, only a `barrier` key keeps its place in the order.
        """
        check_key(key)
        self._subscriptions.append(_Subscription(key, handler, Link.BULK if bulk else Link.MAIN, barrier))

    def expect(self, key: str, *, bulk: bool = False) -> None:
        """Halves the cost of a key's messages that a wildcard subscription gets. At any time, from any thread."""
        self._expected.append((key, Link.BULK if bulk else Link.MAIN))

    def answer(self, key: str, handler: Callable[[bytes], bytes]) -> None:
        """Replies to queries, one at a time, on a thread where `handler` may wait.

        The messages that were sent before a query are handled before it.
        """
        check_key(key)

        def reply(query: zenoh.Query) -> None:
            with query, suppress(zenoh.ZError):
                # A wildcard query is someone browsing the network, not a command.
                if query.payload is not None or str(query.key_expr) == key:
                    if Link.BULK in self._sessions:
                        self.catch_up()
                    result = handler(query.payload.to_bytes() if query.payload is not None else b"")
                    query.reply(key, result, encoding=zenoh.Encoding.APPLICATION_JSON)

        self._declarations.append(lambda session: session.declare_queryable(key, reply))

    def ask(self, key: str, payload: bytes, timeout_s: float) -> bytes | None:
        """The first reply to a query, or None if nobody answers."""
        if session := self._sessions.get(Link.MAIN):
            with suppress(zenoh.ZError):
                for reply in session.get(key, payload=payload, timeout=timeout_s):
                    if reply.ok is not None:
                        return reply.ok.payload.to_bytes()
        return None

    def publisher(self, key: str, *, reliable: bool = False) -> Publisher:
        """A reliable publisher waits for slow subscribers; any other drops."""
        check_key(key, wildcards=False)
        publisher = Publisher(key, reliable)
        self._declarations.append(publisher.declare)
        return publisher

    def start(self) -> None:
        atexit.register(self.close)  # a callback into an interpreter that is shutting down can crash it
        self._thread.start()

    def settle(self, timeout_s: float = 5.0) -> None:
        """Returns once the router has taken everything that was sent or declared so far."""
        for link in Link:
            self._round_trip(link, timeout_s)

    def catch_up(self, timeout_s: float = _CATCH_UP_S) -> None:
        """Returns once the handlers have had everything that the router held for them."""
        self.settle(timeout_s)
        self._merger.wait_for_held(timeout_s)

    def _round_trip(self, link: Link, timeout_s: float) -> None:
        if session := self._sessions.get(link):
            with suppress(zenoh.ZError):
                # The router ends a query for a key that nobody has, after whatever came before it.
                list(session.get(f"@hex_flow_data/{session.zid()}", timeout=timeout_s))

    def loss_risks(self) -> list[str]:
        """Why frames may be lost on their way here, each with its remedy."""
        session = self._sessions.get(Link.MAIN)
        return loss_risks(session) if session else []

    def published_keys(self, listen_s: float) -> list[str]:
        keys: set[str] = set()
        if session := self._sessions.get(Link.MAIN):
            with suppress(zenoh.ZError), session.declare_subscriber("**", lambda s: keys.add(str(s.key_expr))):
                time.sleep(listen_s)
        return sorted(keys.copy())

    def close(self, timeout_s: float = 3.0) -> None:
        atexit.unregister(self.close)
        self._closing.set()
        if self._thread.is_alive():
            self._thread.join(timeout_s)

    def _keep_connected(self) -> None:
        # Zenoh reconnects to an explicit endpoint by itself, but never to a router that it scouted.
        # Starting afresh covers both, and a router that returns on another port.
        waiting = Throttle(30.0)
        troubled = False
        while not self._closing.is_set():
            if config := next(filter(self._connect, self._configs), None):
                log.log(logging.INFO if troubled else logging.DEBUG, "connected to the Zenoh router")
                while (not is_client(config) or self._has_router()) and not self._closing.wait(_WATCH_S):
                    self._number_expected()
                self._disconnect()
                if not (self._closing.is_set() or self._quiet):
                    log.warning("lost the Zenoh router; nothing is sent or received until it is back")
            else:
                if not self._quiet:
                    waiting.warn(
                        "", f"no Zenoh router answers at {self.where}; still trying (hex-flow-data launch starts one)"
                    )
                self._closing.wait(_WATCH_S)
            troubled = not self._quiet

    def _connect(self, config: zenoh.Config) -> bool:
        try:
            self._sessions[Link.MAIN] = main = zenoh.open(config)
            if any(item.link is Link.BULK for item in self._subscriptions) and allows_second_link(config):
                self._sessions[Link.BULK] = zenoh.open(config)
            self._declared = [self._declare_subscriber(item) for item in self._subscriptions]
            self._declared += [declare(main) for declare in self._declarations]
            main.put(f"hfmd/nodes/{main.zid()}/node_name", self._name)
        except zenoh.ZError as error:
            log.debug("connecting failed: %s", error)
            self._disconnect()
            return False
        self.settle(1.0)
        self.connected.set()
        return True

    def _declare_subscriber(self, item: _Subscription) -> list[object]:
        handlers = {Link.MAIN: item.handler}
        if Link.BULK in self._sessions:
            links = list(Link) if item.barrier else [item.link]
            handlers = {link: self._merger.in_order(link, item.handler, barrier=item.barrier) for link in links}
        return [
            self._sessions[link].declare_subscriber(item.key, _on_zenohs_thread(handler))
            for link, handler in handlers.items()
        ]

    def _number_expected(self) -> None:
        """The router then sends a number in place of the key, and Zenoh does not match that anew for each message."""
        with suppress(zenoh.ZError):  # tried again at the next look
            for key, link in self._expected[len(self._numbered) :]:
                self._numbered.append((self._sessions.get(link) or self._sessions[Link.MAIN]).declare_keyexpr(key))

    def _has_router(self) -> bool:
        return all(session.info.routers_zid() or session.info.peers_zid() for session in self._sessions.values())

    def _disconnect(self) -> None:
        self.connected.clear()
        sessions, self._sessions = self._sessions, {}
        for session in sessions.values():
            with suppress(zenoh.ZError):
                session.close()  # type: ignore[no-untyped-call]
        self._declared, self._numbered = [], []

    def wait_for_router(self, timeout_s: float) -> None:
        if not self.connected.wait(timeout_s):
            raise DataError(f"no Zenoh router answers at {self.where}; start one, or set ZENOH_CONNECT")
