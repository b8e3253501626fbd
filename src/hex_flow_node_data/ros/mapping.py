"""The one mapping from a ROS 2 topic to a topic of an episode, for bags and live topics alike."""

import math
import threading
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import orjson

from ..errors import DataError
from ..messages.channels import OPAQUE, ChannelEncoding
from ..messages.flatbuffers.codec import Values
from ..messages.flatbuffers.reflection import Table
from ..messages.images.frames import Frame
from ..messages.json.documents import fill_absent, has_infinity, to_json
from ..messages.json.schema import inferred_schema
from ..messages.ros_details import RosDetails
from ..messages.spec import Decoding, Origin, Role, TopicSpec, quaternions_in
from ..messages.stored import json_encoding, reshaped_name, table_encoding
from .images import FrameMaker
from .roles import can_latch, classify, is_context, is_static
from .types import JOINT_JOG, JOINT_STATE, TRAJECTORY, TRANSFORMS, CdrDecoder, stamp_ns
from .values import PLAIN_FIELDS, Flattener

# Servoing streams single points that are due within a frame or so. Each is a target, and not a path.
TARGET_DUE_S = 0.04
_REPLAYABLE_DUE_S = 0.1  # the replay node, too, takes commands below 10 Hz for jumps
_POSITION_MODE = 2  # of both HexArmCtrlMode and HexGripCtrlMode


class Mapped(NamedTuple):
    encoding: ChannelEncoding
    data: bytes
    ts_ns: int | None
    is_whole: bool  # whether `data` and the spec hold all that the message did


class TopicMapping:
    """`spec` is replaced whenever a message shows something new. Any thread may call."""

    def __init__(self, topic: str, decoder: CdrDecoder, *, kind: str | None = None, latched: bool = False) -> None:
        self.topic = topic
        self.decoder = decoder
        self.flatten = Flattener(decoder)
        self._frames = FrameMaker()
        self._lock = threading.Lock()
        self._encoding = OPAQUE
        self._example: Values = {}  # has each field that any message had
        self._described: tuple[int, ...] | None = None
        self._has_jogged = False
        # Controllers offer their steady streams as transient local too. The rhythm of those types will tell.
        stands = is_static(topic) or (latched and can_latch(decoder.type) and decoder.type not in PLAIN_FIELDS)
        ros = RosDetails(topic, decoder.type, is_context(topic, decoder.type))
        self.spec = TopicSpec(topic, Role.OTHER, Decoding.JSON, origin=Origin.ROS2, on_change=stands or None, ros=ros)
        self._take_kind(kind or classify(topic, decoder.type).kind)

    def _take_kind(self, kind: str) -> None:
        spec = replace(self.spec, ros=replace(self.spec.ros, kind=kind))
        if kind == "video":  # the writer tells colour from depth by the frames
            self.spec = replace(spec, role=Role.COLOR, decoding=Decoding.IMAGE)
        elif kind == "actions":
            self.spec = replace(spec, role=Role.COMMAND)
        else:
            self.spec = replace(spec, role=Role.STATE if self.decoder.type.endswith("State") else Role.OTHER)

    @property
    def is_keyed(self) -> bool:
        """Whether a later message may bring a joint or a frame that the first did not have."""
        return self.flatten.name_list is not None or self.decoder.type == TRANSFORMS

    def keep_definition(self) -> None:
        """For a live topic, of which there is no bag to go back to. One that cannot be decoded stays as bytes."""
        self.spec = replace(self.spec, ros=replace(self.spec.ros, definition=self.decoder.definition))
        if not self.decoder.is_known:
            self.spec = replace(self.spec, decoding=Decoding.BYTES, stamped=False)

    def rename(self, name: str, table: Table, kind: str) -> None:
        """Makes it a hex-flow topic, before any message is mapped."""
        self.spec = replace(self.spec, name=name, table=table, decoding=Decoding.TABLE)
        self._take_kind(kind)

    def frame(self, payload: bytes) -> tuple[Frame, str]:
        """The image and its frame_id. Raises MalformedError."""
        message = self.decoder(payload)
        return self._frames(message), getattr(message, "header", message).frame_id

    def values(self, payload: bytes, arrival_ns: int | None = None) -> Mapped:
        """`arrival_ns` stands in for a missing stamp. Raises MalformedError."""
        message = self.decoder(payload)
        with self._lock:
            values = self.flatten(message)
            self._learn(message, values)
            encoding, spec = self._encoding, self.spec
        if (ts_ns := self._stamp_ns(message)) is None:
            ts_ns = arrival_ns
        if spec.table:
            self._fit_table(spec.table, message, values)
        if ts_ns is not None:
            values["ts_ns"] = ts_ns
        data = to_json(dict(values))
        if has_infinity(values, data):
            data = to_json(_with_infinity(values))
        is_whole = (
            self.decoder.type == JOINT_STATE
            and not self.flatten.left_out
            and message.header.frame_id == spec.ros.frame_id
        )
        return Mapped(encoding, data, ts_ns, is_whole)

    def order_joints(self, joints: Sequence[str]) -> None:
        """Sets the columns, before any message is stored."""
        with self._lock:
            self.flatten.columns = {joint: place for place, joint in enumerate(joints)}
            self.spec = replace(self.spec, joint_names=tuple(joints))

    def _stamp_ns(self, message: Any) -> int | None:
        ts_ns = stamp_ns(message)
        return (ts_ns or None) if self.decoder.type == TRAJECTORY else ts_ns  # there, 0 means now

    def _learn(self, message: Any, values: Values) -> None:
        if self._described is None:
            self._learn_from_first(message, values)
        if self.decoder.type == JOINT_JOG:
            used = [name for name in ("displacements", "velocities") if any(values[name])]
            if new := tuple(name for name in used if name not in self.spec.default_fields):
                known = self.spec.default_fields if self._has_jogged else ()
                self.spec = replace(self.spec, default_fields=tuple(sorted(known + new)))
            self._has_jogged = self._has_jogged or bool(used)
        if not values.keys() <= self._example.keys():
            self._example = self._example | values
        state = (len(self._example), len(self.flatten.columns), len(self.flatten.joint_fields))
        if state != self._described:
            self._described = state
            self._describe()

    def _learn_from_first(self, message: Any, values: Values) -> None:
        spec = replace(self.spec, stamped=self._stamp_ns(message) is not None)
        ros = spec.ros
        if stamp_ns(message) is not None:
            ros = replace(ros, frame_id=getattr(message.header, "frame_id", ""))
        if self.decoder.type == TRAJECTORY and not spec.table:
            ros = replace(ros, is_trajectory=True)
            is_path = values["time_from_start"] > TARGET_DUE_S  # whose stamp says when to start, not when it was made
            spec = replace(spec, stamped=not is_path, on_change=is_path or spec.on_change)
        if self.decoder.type == JOINT_JOG:
            ros = replace(ros, joint_fill=self.flatten.fill)
            spec = replace(spec, default_fields=("velocities",))
        self.spec = replace(spec, ros=ros)

    def _describe(self) -> None:
        parents = dict(self.flatten.frames) if self.decoder.type == TRANSFORMS else None
        ros = replace(self.spec.ros, joint_fields=tuple(self.flatten.joint_fields), parent_frames=parents)
        spec = replace(self.spec, joint_names=tuple(self.flatten.columns), ros=ros)
        if spec.table:
            self._encoding = table_encoding(spec.table, "json")
        else:
            self._encoding = json_encoding(reshaped_name(spec.name), inferred_schema(self._example))
            spec = replace(spec, quaternions=quaternions_in(orjson.loads(self._encoding.schema)))
        self.spec = spec

    def _fit_table(self, table: Table, message: Any, values: Values) -> None:
        values.pop("path", None)
        due_s = values.pop("time_from_start", 0.0)
        refusal = f"`rename`: {self.topic} cannot become {self.spec.name}"
        if table.is_state:
            fill_absent(table, values)
        elif "jnt_pos" not in values or len(getattr(message, "points", ())) > 1:
            raise DataError(f"{refusal}: it does not send one position a message")
        elif due_s > _REPLAYABLE_DUE_S:
            raise DataError(f"{refusal}: it sends a move that takes {due_s:g} s, which would replay as one step")
        else:
            values["ctrl_mode"] = _POSITION_MODE


def _with_infinity(value: Any) -> Any:
    """JSON has no word for infinity, which a laser scan is full of, but a number this large reads as it."""
    if isinstance(value, dict):
        return {name: _with_infinity(item) for name, item in value.items()}
    if isinstance(value, list):
        return [_with_infinity(item) for item in value]
    if isinstance(value, float) and math.isinf(value):
        return orjson.Fragment(b"1e999" if value > 0 else b"-1e999")
    return value
