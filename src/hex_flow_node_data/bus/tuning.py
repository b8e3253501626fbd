"""The Zenoh settings that keep a desk of cameras from losing messages, and a stalled subscriber from harming others."""

import ctypes
import json
import mmap
import os
import socket
from contextlib import suppress
from functools import cache
from typing import Any

import zenoh

Entries = dict[str, Any]  # a path in Zenoh's configuration → its value

LARGE_BYTES = 4096  # above any state or command, and below any picture
TUNED_MARK = "hex_flow_data_tuned"  # in a router's metadata, so that nodes can tell

_POOLS_BYTES = 256 * 2**20  # the shared memory of sixteen publishers
_MLOCK_ONFAULT = 1
_SOCKET_BYTES = 4 * 2**20  # one frame of three cameras, with depth
_PRIORITIES = (
    "control",
    "real_time",
    "interactive_high",
    "interactive_low",
    "data_high",
    "data",
    "data_low",
    "background",
)

# Zenoh queues two batches of 64 kB for a link, and drops after 1 ms; one raw frame is fifteen batches.
# 16 is the most that it allows. A wait of 50 ms would let a stalled subscriber delay commands by 250 ms.
SENDING: Entries = {
    "transport/link/tx/queue/size": dict.fromkeys(_PRIORITIES, 16),
    "transport/link/tx/queue/congestion_control/drop/wait_before_drop": 10_000,  # µs
}

# A frame's batches are kept for reuse, so that none is allocated and zeroed anew.
BATCH_POOL: Entries = {"transport/link/rx/buffer_size": 2**20}

# A router that waits for one subscriber serves nobody else meanwhile, so it must not wait on behalf of a camera.
# Small messages keep their BLOCK. So do large ones that are sent as `express`, which is how replay asks for it.
_NEVER_WAIT_FOR_PICTURES = {
    "messages": ["put"],
    "flows": ["egress"],
    "payload_size": f"{LARGE_BYTES}..",
    "qos": {"congestion_control": "block", "express": False},
    "overwrite": {"congestion_control": "drop"},
}

ROUTING: Entries = {
    **SENDING,
    "qos/network": [_NEVER_WAIT_FOR_PICTURES],
    "metadata": {TUNED_MARK: True},
    "adminspace": {"enabled": True, "permissions": {"read": True, "write": False}},  # serves the metadata
}


_ANSWER_S = 0.5  # a router that keeps its metadata to itself ends the query at once; this is for a busy one


def receiving() -> Entries:
    """Room for what arrives while this process is busy."""
    # Asking for a size turns the kernel's own sizing off, so a smaller grant would be worse than not asking.
    with socket.socket() as probe:
        try:
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, _SOCKET_BYTES)
        except OSError:
            return {}
        granted = probe.getsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF) >= _SOCKET_BYTES
    return {"transport/link/tcp/so_rcvbuf": _SOCKET_BYTES} if granted else {}


def receive_on_the_polling_threads() -> None:
    """By default one of Zenoh's threads polls the sockets and wakes another to read, a fifth of the cost of receiving.

    This holds for the whole process and its children, and only before its first session.
    """
    os.environ.setdefault("ZENOH_RUNTIME", "(app: (worker_threads: 2), rx: (handover: app))")  # one for each link


@cache  # once Zenoh has locked its share, the probe would no longer fit
def may_lock_memory() -> bool:
    """Whether this process may map its publishers' shared memory, which Zenoh locks."""
    lock = getattr(ctypes.CDLL(None), "mlock2", None)
    with mmap.mmap(-1, _POOLS_BYTES) as probe:
        start = ctypes.c_void_p(ctypes.addressof(ctypes.c_char.from_buffer(probe)))
        return lock is not None and lock(start, ctypes.c_size_t(_POOLS_BYTES), _MLOCK_ONFAULT) == 0


def shared_memory() -> Entries:
    """Zenoh passes large messages in shared memory, and silently drops those that it cannot map.

    So we take them that way only if this process may lock that much memory, and never send them so:
    a buffer expires if its sender exits or its receiver is slow.
    """
    return {"transport/shared_memory": {"enabled": may_lock_memory(), "transport_optimization": {"enabled": False}}}


def loss_risks(session: zenoh.Session) -> list[str]:
    """Empty where frames can travel in shared memory, which no queue limits."""
    if may_lock_memory():
        return []
    risks = ["frames may be lost in transport: `ulimit -l` is below the 262144 that shared memory needs"]
    if not router_is_tuned(session):
        risks.append("the router's queues are small (hex-flow-data launch and example/zenoh_router.json5 raise them)")
    return risks


def router_is_tuned(session: zenoh.Session) -> bool:
    """Whether the router is ours, or runs with the configuration that we ship."""
    with suppress(zenoh.ZError, ValueError, KeyError, TypeError):
        for router_id in session.info.routers_zid():
            for reply in session.get(f"@/{router_id}/router", timeout=_ANSWER_S):
                if reply.ok is not None:
                    return bool(json.loads(reply.ok.payload.to_bytes())["metadata"][TUNED_MARK])
    return False
