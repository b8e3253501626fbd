"""A policy server as openpi describes its own. It shares no code with our client.

python -m tests.support.openpi PORT FILE.py:NAME serves that policy, on an observation with the features' own names.
"""

import contextlib
import runpy
import sys
import threading
import traceback

import msgpack
import numpy as np
from websockets.sync.server import serve


def _decoded(value):
    if isinstance(value, dict) and value.get(b"__ndarray__"):
        return np.ndarray(value[b"shape"], np.dtype(value[b"dtype"]), value[b"data"])
    return {key: _decoded(item) for key, item in value.items()} if isinstance(value, dict) else value


def _encoded(array):
    return {b"__ndarray__": True, b"data": array.tobytes(), b"dtype": array.dtype.str, b"shape": list(array.shape)}


@contextlib.contextmanager
def serving(infer, port=0):
    """Gives its URL."""

    def talk(connection):
        connection.send(msgpack.packb({"model": "test"}))
        for request in connection:
            try:
                actions = np.asarray(infer(_decoded(msgpack.unpackb(request))), np.float32)
            except Exception:
                return connection.send(traceback.format_exc())
            connection.send(msgpack.packb({"actions": _encoded(actions), "server_timing": {"infer_ms": 1.0}}))

    with serve(talk, "127.0.0.1", port, compression=None, max_size=None) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"ws://127.0.0.1:{server.socket.getsockname()[1]}"


if __name__ == "__main__":
    file, _, name = sys.argv[2].rpartition(":")
    with serving(runpy.run_path(file)[name], int(sys.argv[1])):
        print("serving", flush=True)
        threading.Event().wait()
