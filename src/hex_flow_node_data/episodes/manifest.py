"""The manifest: the MCAP metadata record `episode`, of which the last one wins."""

import json
import socket
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cache
from typing import Any

from mcap.records import Metadata

from .safe_values import load_json, safe_text, safe_value

FORMAT_VERSION = 1
RECORD_NAME = "episode"
SOURCE_DIGEST = "source_digest"  # the entry that tells an episode of a set, wherever and whenever that was imported
OUTCOMES = ("success", "failure")

# Entries that are not text, with their types. MCAP stores them as JSON.
_TYPED = {
    "format_version": int,
    "start_ns": int,
    "end_ns": int,
    "clock_offset_ns": int,
    "metadata": dict,
    "topics": dict,
}

Manifest = dict[str, Any]  # open: users get it as a dict, and another writer's entries are kept. See docs/format.md.


@cache
def package_version() -> str:
    from importlib.metadata import version

    return version("hex_flow_node_data")


def new_manifest(**entries: Any) -> Manifest:
    return {
        "format_version": FORMAT_VERSION,
        "package_version": package_version(),
        "host": socket.gethostname(),
        "task": None,
        "metadata": {},
        "outcome": None,
        "ended": None,
        **entries,
    }


def topic_counts(written: int, dropped: int = 0, malformed: int = 0) -> dict[str, int]:
    return {"received": written + dropped + malformed, "written": written, "dropped": dropped, "malformed": malformed}


def to_record(manifest: Mapping[str, Any]) -> dict[str, str]:
    texts = {
        name: json.dumps(value, ensure_ascii=False, default=str) if name in _TYPED else str(value)
        for name, value in manifest.items()
        if value is not None
    }
    # An environment variable may hold bytes that are not UTF-8.
    return {name: safe_text(text) for name, text in texts.items()}


def find_manifest(records: Iterable[Metadata]) -> Manifest:
    """Empty for a file that has none."""
    entries = next((r.metadata for r in reversed(list(records)) if r.name == RECORD_NAME), None)
    if entries is None:
        return {}
    manifest: Manifest = {"task": None, "metadata": {}, "outcome": None, "ended": None}
    for name, text in entries.items():
        if name not in _TYPED:
            manifest[name] = text or None
            continue
        with suppress(ValueError, RecursionError):  # metadata has no checksum; keep the entries that parse
            if isinstance(value := safe_value(load_json(text)), _TYPED[name]):
                manifest[name] = value
    manifest["topics"] = {
        name: counts
        for name, counts in manifest.get("topics", {}).items()
        if isinstance(counts, dict) and all(isinstance(count, int) for count in counts.values())
    }
    return manifest
