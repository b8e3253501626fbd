"""Our router as a process of its own, and the limits of an ordinary user."""

import os
import sys

from hex_flow_node_data.bus.tuning import may_lock_memory

OUR_ROUTER = """
import sys, time
from hex_flow_node_data.bus.router import Multicast, Router
router = Router([sys.argv[1]], Multicast(interface=sys.argv[2]) if sys.argv[2:] else None)
print("routing", flush=True)
time.sleep(3600)
"""


def as_ordinary_user():
    """What to put before a command, so that it cannot lock memory and its frames travel by TCP."""
    without_right = ("setpriv", "--bounding-set=-ipc_lock", "--inh-caps=-ipc_lock") if os.geteuid() == 0 else ()
    return (*without_right, "prlimit", f"--memlock={8 * 2**20}") if may_lock_memory() else ()


def start_our_router(desk):
    desk.router = desk.run(*as_ordinary_user(), sys.executable, "-c", OUR_ROUTER, desk.endpoint)
    desk.router.expect("routing")
    desk.connect()
