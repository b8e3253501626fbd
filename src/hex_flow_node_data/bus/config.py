"""Zenoh's keys, endpoints and configuration, checked before anything connects."""

import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import zenoh

from ..errors import DataError
from . import tuning

DEFAULT_ENDPOINT = "tcp/127.0.0.1:7447"

_SCOUTING_MS = 1000  # short, since the default endpoint is tried again only afterwards
_ENDPOINT = re.compile(
    r"(tcp|udp|tls|quic|ws)/[^/?#\s]+:(?P<port>\d{1,5})([?#].*)?|(unixsock-stream|unixpipe|serial|vsock)/.+"
)


def _cause(error: Exception) -> str:
    """Zenoh's message without the places in its own source."""
    return " ".join(re.sub(r" at \S+\.rs:\d+\.?", "", str(error)).split())[:200]


def check_key(key: str, *, wildcards: bool = True) -> None:
    try:
        zenoh.KeyExpr(key)
    except (zenoh.ZError, UnicodeError):
        raise DataError(
            f"{key!r} is not a valid Zenoh key: no part may be empty (as with a leading, trailing or double "
            "slash) or hold #, ? or $"
        ) from None
    if "*" in key and not wildcards:
        raise DataError(f"{key!r} is published to, so it cannot hold a wildcard")


def is_endpoint(text: str) -> bool:
    return bool((match := _ENDPOINT.fullmatch(text)) and int(match["port"] or 0) < 2**16)


def check_endpoints(title: str, endpoints: Sequence[str]) -> None:
    for endpoint in endpoints:
        if not is_endpoint(endpoint):
            raise DataError(f"{title}={endpoint!r} is not valid: expected an endpoint such as {DEFAULT_ENDPOINT}")


def configured(entries: tuning.Entries, base: zenoh.Config | None = None) -> zenoh.Config:
    """`entries` on top of a user's configuration, or else of our settings for any session."""
    config = base or zenoh.Config()
    if base is None:
        entries = tuning.shared_memory() | tuning.SENDING | tuning.BATCH_POOL | tuning.receiving() | entries
    for key, value in entries.items():
        try:
            config.insert_json5(key, json.dumps(value))
        except zenoh.ZError as error:
            raise DataError(f"Zenoh does not take {value!r} for {key}: {_cause(error)}") from None
    return config


def client_configs(connect: Sequence[str] | None, file: Path | None) -> list[zenoh.Config]:
    """The ways to reach a router, in the order to try them."""
    check_endpoints("ZENOH_CONNECT", connect or ())
    if file:
        try:
            config = zenoh.Config.from_file(file)
        except zenoh.ZError as error:
            raise DataError(f"ZENOH_CONFIG={file} is not a readable Zenoh configuration: {_cause(error)}") from None
        entries: tuning.Entries = {"connect/endpoints": connect} if connect else {}
        if json.loads(config.get_json("mode")) is None:
            entries["mode"] = "client"
        return [configured(entries, config)]
    direct = configured(
        {"mode": "client", "connect/endpoints": connect or [DEFAULT_ENDPOINT], "scouting/multicast/enabled": False}
    )
    return [direct] if connect else [direct, configured({"mode": "client", "scouting/timeout": _SCOUTING_MS})]


def is_client(config: zenoh.Config) -> bool:
    return bool(json.loads(config.get_json("mode")) == "client")


def allows_second_link(config: zenoh.Config) -> bool:
    """A user's file may give an id or ports to listen on, which two sessions cannot share."""
    return is_client(config) and json.loads(config.get_json("id")) is None


def check_remap(remap: Mapping[str, str]) -> None:
    for topic, key in remap.items():
        try:
            check_key(key)
        except DataError as error:
            raise DataError(f"the key of the topic {topic!r}: {error}") from None
