"""The router that the launcher embeds."""

import socket
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import zenoh

from ..errors import DataError
from .config import check_endpoints, client_configs, configured
from .tuning import ROUTING, Entries


@dataclass(frozen=True)
class Multicast:
    address: str | None = None  # None: Zenoh's own group
    interface: str | None = None


class Router:
    def __init__(self, listen: Sequence[str], multicast: Multicast | None) -> None:
        check_endpoints("--listen", listen)
        entries: Entries = {
            **ROUTING,
            "mode": "router",
            "listen/endpoints": list(listen),
            "scouting/multicast/enabled": multicast is not None,
        }
        if multicast and multicast.address:
            entries["scouting/multicast/address"] = multicast.address
        if multicast and multicast.interface:
            entries["scouting/multicast/interface"] = multicast.interface
        config = configured(entries)
        try:
            self._session = zenoh.open(config)
        except zenoh.ZError as error:
            cause = "the address is in use" if "in use" in str(error) else str(error).split(" at /")[0]
            raise DataError(f"cannot start a router on {', '.join(listen)}: {cause}") from None

    def close(self) -> None:
        with suppress(zenoh.ZError):
            self._session.close()  # type: ignore[no-untyped-call]


def router_answers(connect: Sequence[str] | None, config_file: Path | None = None) -> bool:
    """Whether a node with these settings would find a router."""
    for config in client_configs(connect, config_file):
        with suppress(zenoh.ZError), zenoh.open(config):
            return True
    return False


def free_endpoint() -> str:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return f"tcp/127.0.0.1:{probe.getsockname()[1]}"
