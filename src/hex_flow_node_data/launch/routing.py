"""Decides which router a launch uses."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from ..bus.config import DEFAULT_ENDPOINT
from ..bus.router import Router, router_answers
from ..bus.router_process import RouterProcess
from ..errors import DataError
from ..settings.declare import load
from ..settings.nodes import NodeSettings
from .files import LaunchFile


@dataclass(frozen=True)
class Routing:
    description: str
    environment: dict[str, str]  # for the nodes


_RUNNING = Routing("using the Zenoh router that is already running", {})


@contextmanager
def provide_router(
    plan: LaunchFile, listen: Sequence[str], *, multicast: bool, apart: bool = False
) -> Iterator[Routing]:
    """With `apart`, a router that has to be started gets a process of its own."""
    settings = load(NodeSettings)
    told = settings.zenoh_connect
    if may_share := not listen:
        scout = multicast and not plan.local_only
        tried = told or (None if scout or settings.zenoh_config else [DEFAULT_ENDPOINT])
        if router_answers(tried, settings.zenoh_config):
            yield _RUNNING
            return
        listen = [endpoint for endpoint in told or () if re.match(r"tcp/(127\.|localhost:)", endpoint)]
        if not listen and (told or settings.zenoh_config):
            yield Routing("the router of ZENOH_CONNECT or ZENOH_CONFIG does not answer yet; nodes wait for it", {})
            return
    listen = listen or [DEFAULT_ENDPOINT]
    try:
        router = (RouterProcess if apart else Router)(listen, plan.multicast if multicast else None)
    except DataError:
        if not (may_share and router_answers(listen)):  # another command may have started one this very moment
            raise
        yield _RUNNING
        return
    try:
        reachable = listen[0].replace("/0.0.0.0:", "/127.0.0.1:").replace("/[::]:", "/[::1]:")
        yield Routing(f"started a Zenoh router on {', '.join(listen)}", {"ZENOH_CONNECT": reachable})
    finally:
        router.close()
