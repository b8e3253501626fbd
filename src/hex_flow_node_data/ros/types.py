"""Serialized ROS 2 messages as objects, by their own definitions or else the standard ones."""

import re
from collections.abc import Iterator
from functools import cache
from typing import Any

from ..errors import MalformedError

JOINT_STATE = "sensor_msgs/msg/JointState"
TRAJECTORY = "trajectory_msgs/msg/JointTrajectory"
JOINT_JOG = "control_msgs/msg/JointJog"
TRANSFORMS = "tf2_msgs/msg/TFMessage"
IMAGE_TYPES = (
    *(f"sensor_msgs/msg/{name}" for name in ("Image", "CompressedImage")),
    *(f"foxglove_msgs/msg/{name}" for name in ("RawImage", "CompressedImage", "CompressedVideo")),
    "ffmpeg_image_transport_msgs/msg/FFMPEGPacket",
)

_IDL_PART = re.compile(r"^={80}\r?\nIDL: .*\n", re.MULTILINE)


@cache
def standard_store(name: str) -> Any:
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


def full_type(name: str) -> str:
    """Early bags, and the fields of a definition, leave out the `msg`."""
    return name.replace("/", "/msg/") if name.count("/") == 1 else name


class CdrDecoder:
    """Turns the CDR bytes of one type into objects."""

    def __init__(self, type_name: str, definition: str = "") -> None:
        """`definition` is in .msg or IDL form, with the types that it uses."""
        self.type = full_type(type_name)
        self.definition = definition
        embedded = _embedded_store(self.type, definition) if definition.strip() else None
        self._own_stores = [embedded] if embedded else []

    def _stores(self) -> Iterator[Any]:
        yield from self._own_stores
        # A few standard types have changed, and bags without definitions are from Humble or before.
        standard = map(standard_store, ("ROS2_HUMBLE", "LATEST", "ROS2_FOXY"))
        yield from (store for store in standard if self.type in store.types)

    @property
    def is_known(self) -> bool:
        return any(self._stores())

    def sequences(self, type_name: str) -> dict[str, str]:
        """The fields of this type, or of one inside it, whose length varies; each with the type of its items."""
        from rosbags.interfaces import Nodetype

        store = next(self._stores(), None)
        _, fields = store.fielddefs.get(type_name, ((), ())) if store else ((), ())
        items = {name: detail[0] for name, (node, detail) in fields if node == Nodetype.SEQUENCE}
        return {name: item[0] if node == Nodetype.BASE else item for name, (node, item) in items.items()}

    def __call__(self, data: bytes) -> Any:
        for store in self._stores():
            try:
                return store.deserialize_cdr(data, self.type)
            except Exception:  # generated code, which fails in many ways on wrong bytes
                continue
        raise MalformedError(f"its bytes are not a {self.type}")


def nanoseconds(time: Any) -> int:
    """Of a Time or a Duration."""
    return int(time.sec * 1_000_000_000 + time.nanosec)


def stamp_ns(message: Any) -> int | None:
    stamp = getattr(getattr(message, "header", None), "stamp", None)
    return nanoseconds(stamp) if hasattr(stamp, "nanosec") else None
