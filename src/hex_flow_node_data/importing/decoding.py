"""Serialized ROS 2 messages as objects, by the bag's own definitions or else the standard ones."""

import re
from functools import cache
from typing import Any

import zstandard

from ..errors import MalformedError
from .bag import full_type
from .storage import ZSTD_MAGIC, BagTopic

_IDL_PART = re.compile(r"^={80}\r?\nIDL: .*\n", re.MULTILINE)


@cache
def _standard_store(name: str) -> Any:
    from rosbags.typesys import Stores, get_typestore

    return get_typestore(Stores[name])


@cache
def _embedded_store(kind: str, definition: str) -> Any:
    """None if the definition cannot be used. Each type gets a store of its own, so that one cannot spoil another."""
    from rosbags.typesys import Stores, TypesysError, get_types_from_idl, get_types_from_msg, get_typestore

    try:
        types: dict[str, Any] = {}
        for part in _IDL_PART.split(definition)[1:]:
            types |= get_types_from_idl(re.sub(r"(?m)^\s*#include.*$", "", part))
        types = types or get_types_from_msg(definition, kind)
        store = get_typestore(Stores.EMPTY)
        store.register(types)
        store.get_msgdef(kind)
    except (TypesysError, KeyError, SyntaxError, RecursionError):
        return None
    return store


class Decoder:
    def __init__(self, topic: BagTopic) -> None:
        self.type = full_type(topic.type)
        embedded = _embedded_store(self.type, topic.definition) if topic.definition.strip() else None
        # A few standard types have changed, and bags without definitions are from Humble or before.
        standard = map(_standard_store, ("ROS2_HUMBLE", "LATEST", "ROS2_FOXY"))
        self._stores = [*filter(None, [embedded]), *(store for store in standard if self.type in store.types)]

    @property
    def is_known(self) -> bool:
        return bool(self._stores)

    def __call__(self, data: bytes) -> Any:
        for store in self._stores:
            try:
                packed = data.startswith(ZSTD_MAGIC)  # CDR starts with a zero
                return store.deserialize_cdr(
                    zstandard.ZstdDecompressor().decompressobj().decompress(data) if packed else data, self.type
                )
            except Exception:  # generated code, which fails in many ways on wrong bytes
                continue
        raise MalformedError(f"its bytes are not a {self.type}")


def stamp_ns(message: Any) -> int | None:
    stamp = getattr(getattr(message, "header", None), "stamp", None)
    return stamp.sec * 1_000_000_000 + stamp.nanosec if stamp is not None and hasattr(stamp, "nanosec") else None
