"""A policy behind a server of openpi's protocol: msgpack over a WebSocket, one answer for each request."""

import weakref
from collections.abc import Mapping
from contextlib import ExitStack
from typing import Any

import msgpack
import numpy as np
from websockets.exceptions import WebSocketException
from websockets.sync.client import ClientConnection, connect

from ...errors import DataError, explain, suggest
from ..observation import Observation

_CHANNELS_FIRST = ":chw"
_CONNECT_S = 10.0


class OpenpiPolicy:
    def __init__(self, url: str, keys: Mapping[str, str]) -> None:
        """`keys` gives the feature for each of the server's names. With none, features keep their own."""
        if nested := [name for name in keys for other in keys if other.startswith(f"{name}.")]:
            raise DataError(f"the key {nested[0]} cannot hold both a feature and other keys")
        self._url = url
        self._keys = keys
        self._connection: ClientConnection | None = None
        self._open = ExitStack()
        weakref.finalize(self, self._open.close)

    def __call__(self, observation: Observation) -> Any:
        request = msgpack.packb(self._request(observation.row), default=_pack_array)
        try:
            connection = self._connection or self._connect()
            connection.send(request)
            reply = connection.recv()
        except (OSError, WebSocketException) as error:
            self._disconnect()  # the next call connects anew
            raise DataError(f"the policy's server {self._url} does not answer: {explain(error)}") from None
        if isinstance(reply, str):  # a traceback, whose last line names the cause
            self._disconnect()
            raise DataError(f"the policy's server failed: {reply.strip().rpartition(chr(10))[2]:.300}")
        try:
            return msgpack.unpackb(reply, object_hook=_unpack_array)["actions"]
        except (ValueError, TypeError, KeyError):
            raise DataError(f"the answer of {self._url} is not msgpack that holds actions") from None

    def _disconnect(self) -> None:
        self._connection = None
        self._open.close()

    def _connect(self) -> ClientConnection:
        # A server answers no ping while its model compiles, which can take a minute.
        self._connection = self._open.enter_context(
            connect(self._url, compression=None, max_size=None, ping_interval=None, proxy=None, open_timeout=_CONNECT_S)
        )
        self._connection.recv(_CONNECT_S)  # its metadata
        return self._connection

    def _request(self, row: Mapping[str, Any]) -> dict[str, Any]:
        request: dict[str, Any] = {"prompt": row["task"]}
        if not self._keys:
            return request | {key: value for key, value in row.items() if isinstance(value, np.ndarray)}
        for name, entry in self._keys.items():
            if (feature := entry.removesuffix(_CHANNELS_FIRST)) not in row:
                raise DataError(f"the key {name} names {feature!r}, which is no feature; {suggest(feature, row)}")
            *parents, leaf = name.split(".")
            inner = request
            for parent in parents:
                inner = inner.setdefault(parent, {})
            inner[leaf] = row[feature] if feature == entry else np.moveaxis(row[feature], -1, 0)
        return request


def _pack_array(array: Any) -> dict[bytes, Any]:
    return {b"__ndarray__": True, b"data": array.tobytes(), b"dtype": array.dtype.str, b"shape": array.shape}


def _unpack_array(entries: dict[Any, Any]) -> Any:
    if b"__ndarray__" not in entries:
        return entries
    return np.frombuffer(entries[b"data"], entries[b"dtype"]).reshape(entries[b"shape"])
