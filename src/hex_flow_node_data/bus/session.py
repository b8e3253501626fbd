"""A Zenoh session that waits for its router and outlives the router's restarts."""

import atexit
import ctypes
import json
import logging
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

import zenoh

from ..errors import DataError
from ..terminal import Throttle, log
from .config import DEFAULT_ENDPOINT, check_key, client_configs

Sample = zenoh.Sample

_WATCH_S = 0.25
_pinned_threads: set[int] = set()


def _pin_thread() -> None:
    """Keeps this thread's Python state alive between callbacks, which makes each five times cheaper.

    Zenoh's threads live as long as the process, so the matching release is never due.
    """
    _pinned_threads.add(threading.get_ident())
    ctypes.pythonapi.PyGILState_Ensure()


class Publisher:
    def __init__(self, key: str, reliable: bool) -> None:
        self._key = key
        self._congestion = zenoh.CongestionControl.BLOCK if reliable else zenoh.CongestionControl.DROP
        self._inner: zenoh.Publisher | None = None

    def declare(self, session: zenoh.Session) -> None:
        self._inner = session.declare_publisher(self._key, congestion_control=self._congestion)

    def put(self, payload: bytes, attachment: bytes | None = None) -> None:
        """Does nothing while there is no router, which the bus reports."""
        try:
            if self._inner is not None:
                self._inner.put(payload, attachment=attachment)
        except zenoh.ZError as error:
            log.debug("%s was not sent: %s", self._key, error)

    @property
    def has_subscriber(self) -> bool:
        with suppress(zenoh.ZError):
            return self._inner is not None and bool(self._inner.matching_status.matching)  # type: ignore[attr-defined]
        return False


class Bus:
    """Declare everything, then `start`. Declarations are repeated on each new connection."""

    def __init__(self, name: str, connect: Sequence[str] | None = None, config: Path | None = None) -> None:
        self._name = name
        self._configs = client_configs(connect, config)
        self.where = ", ".join(connect or ()) or (f"the router of {config}" if config else "")
        self.where = self.where or f"{DEFAULT_ENDPOINT} or by multicast"
        self._declarations: list[Callable[[zenoh.Session], object]] = []
        self._session: zenoh.Session | None = None
        self._declared: list[object] = []
        self._needs_router = True
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._keep_connected, name="bus", daemon=True)
        self.connected = threading.Event()

    def subscribe(self, key: str, handler: Callable[[Sample], object]) -> None:
        """`handler` runs on Zenoh's own thread, in order of arrival across all keys. It must not block."""
        check_key(key)
        get_ident = threading.get_ident

        def receive(sample: Sample) -> None:
            if get_ident() not in _pinned_threads:
                _pin_thread()
            handler(sample)

        self._declarations.append(
            lambda session: session.declare_subscriber(key, zenoh.handlers.Callback(receive, indirect=False))
        )

    def answer(self, key: str, handler: Callable[[bytes], bytes]) -> None:
        """Replies to queries, one at a time, on a thread where `handler` may wait."""
        check_key(key)

        def reply(query: zenoh.Query) -> None:
            with query, suppress(zenoh.ZError):
                # A wildcard query is someone browsing the network, not a command.
                if query.payload is not None or str(query.key_expr) == key:
                    result = handler(query.payload.to_bytes() if query.payload is not None else b"")
                    query.reply(key, result, encoding=zenoh.Encoding.APPLICATION_JSON)

        self._declarations.append(lambda session: session.declare_queryable(key, reply))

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
        if session := self._session:
            with suppress(zenoh.ZError):
                # The router ends a query for a key that nobody has, after whatever came before it.
                list(session.get(f"@hex_flow_data/{session.zid()}", timeout=timeout_s))

    def published_keys(self, listen_s: float) -> list[str]:
        keys: set[str] = set()
        if session := self._session:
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
            if self._connect():
                log.log(logging.INFO if troubled else logging.DEBUG, "connected to the Zenoh router")
                while self._has_router() and not self._closing.wait(_WATCH_S):
                    pass
                self._disconnect()
                if not self._closing.is_set():
                    log.warning("lost the Zenoh router; nothing is sent or received until it is back")
            else:
                waiting.warn(
                    "", f"no Zenoh router answers at {self.where}; still trying (hex-flow-data launch starts one)"
                )
                self._closing.wait(_WATCH_S)
            troubled = True

    def _connect(self) -> bool:
        for config in self._configs:
            try:
                self._session = session = zenoh.open(config)
                self._needs_router = json.loads(config.get_json("mode")) == "client"
                self._declared = [declare(session) for declare in self._declarations]
                session.put(f"hfmd/nodes/{session.zid()}/node_name", self._name)
            except zenoh.ZError as error:
                log.debug("connecting failed: %s", error)
                self._disconnect()
                continue
            self.settle(1.0)
            self.connected.set()
            return True
        return False

    def _has_router(self) -> bool:
        assert self._session
        return not self._needs_router or bool(self._session.info.routers_zid() or self._session.info.peers_zid())

    def _disconnect(self) -> None:
        self.connected.clear()
        session, self._session = self._session, None
        if session is not None:
            with suppress(zenoh.ZError):
                session.close()  # type: ignore[no-untyped-call]
        self._declared = []

    def wait_for_router(self, timeout_s: float) -> None:
        if not self.connected.wait(timeout_s):
            raise DataError(f"no Zenoh router answers at {self.where}; start one, or set ZENOH_CONNECT")
