"""Which web pages may open the live view. A browser lets any page reach a local port, but names it in `Origin`."""

import ipaddress
from collections.abc import Iterable
from urllib.parse import urlsplit

_VIEWER_SITES = (
    "https://app.foxglove.dev",
    "https://embed.foxglove.dev",
    "https://studio.foxglove.dev",
    "https://lichtblick-suite.github.io",
)
_PRIVATE_DOMAINS = (".localhost", ".local", ".lan", ".internal", ".home.arpa")  # none of them can be registered
_DEFAULT_PORTS = {"http": 80, "https": 443}


def is_admitted(origin: str | None, allowed: Iterable[str] = ()) -> bool:
    """`allowed` holds more origins, host names, or "*" for every page."""
    if origin is None:  # a program
        return True
    if any(_matches(origin, entry.strip()) for entry in (*_VIEWER_SITES, *allowed)):
        return True
    try:
        parts = urlsplit(origin)
    except ValueError:
        return False
    if parts.scheme in _DEFAULT_PORTS:
        return _is_private(parts.hostname or "")
    # A desktop viewer has a scheme such as file://. "null" has none, and any site can send it from a frame.
    return bool(parts.scheme) and not parts.scheme.endswith("extension")


def _is_private(host: str) -> bool:
    try:
        return not ipaddress.ip_address(host).is_global
    except ValueError:
        return bool(host) and ("." not in host or host.endswith(_PRIVATE_DOMAINS))


def _matches(origin: str, entry: str) -> bool:
    """An entry may be copied from the address bar, path and all. Without a scheme it stands for any."""
    if entry in ("*", origin):
        return True
    try:
        page, wanted = urlsplit(origin), urlsplit(entry if "://" in entry else f"//{entry}")
        default_port = _DEFAULT_PORTS.get(page.scheme)
        same_port = (page.port or default_port) == (wanted.port or default_port) or not (wanted.scheme or wanted.port)
    except ValueError:
        return False
    return bool(page.hostname) and page.hostname == wanted.hostname and wanted.scheme in ("", page.scheme) and same_port
