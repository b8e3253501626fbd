"""What, about this process and its router, makes it likely that frames are lost in transport."""

import json
from contextlib import suppress

import zenoh

from .tuning import TUNED_MARK, may_lock_memory

_ANSWER_S = 0.5  # a router that keeps its metadata to itself ends the query at once; this is for a busy one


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
