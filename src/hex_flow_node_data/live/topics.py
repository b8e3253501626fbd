"""A topic as viewers get it: a camera's pictures, or numbers."""

import time
from collections.abc import Callable, Iterable

import orjson

from ..messages.channels import ChannelEncoding
from ..messages.images.frames import Frame, as_png, from_pixels
from ..messages.images.preview import Previewer, shrunk
from ..messages.spec import Role, TopicSpec
from ..messages.stored import COMPRESSED_IMAGE, image_encoding, store_frame
from .poses import TRANSFORM, has_poses, poses_in
from .server import Server

_MAX_SIDE = 960  # no panel shows more, so larger pictures are scaled down

_POSE_INTERVAL_NS = 30_000_000  # a screen shows no more
_REPEAT_S = 1.0


class CameraOutlet:
    """Colour as JPEG. Depth as 16-bit PNG, which shows almost black, and in colour as `<name>_cmap`."""

    def __init__(self, server: Server, spec: TopicSpec) -> None:
        encoding = image_encoding(COMPRESSED_IMAGE)
        self._name = name = spec.name
        is_depth = spec.role is Role.DEPTH
        self._exact = server.outlet(name, encoding, newest_only=True) if is_depth else None
        self._picture = server.outlet(f"{name}_cmap" if is_depth else name, encoding, newest_only=True)
        self._preview = Previewer(_MAX_SIDE)

    @property
    def watched(self) -> bool:
        return self._picture.watched or bool(self._exact and self._exact.watched)

    def send(self, frame: Frame, time_ns: int) -> None:
        if self._picture.watched:
            _, data = store_frame(self._preview(frame), self._name)
            self._picture.send(data, time_ns)
        if self._exact and self._exact.watched:
            if max(frame.width, frame.height) > _MAX_SIDE:
                frame = from_pixels(frame.ts_ns, shrunk(frame, _MAX_SIDE))
            _, data = store_frame(as_png(frame), self._name)
            self._exact.send(data, time_ns)


class ValuesOutlet:
    """JSON. Its poses also go to `<name>_tf`, which a 3D panel draws as labelled axes."""

    def __init__(self, server: Server, spec: TopicSpec, encoding: ChannelEncoding) -> None:
        self.spec = spec  # may be replaced, as a ROS topic gains frames
        self._values = server.outlet(spec.name, encoding)
        is_drawn = has_poses(spec, encoding.schema)
        self._poses = server.outlet(f"{spec.name}_tf", TRANSFORM, newest_only=True) if is_drawn else None
        self._drawn_ns: dict[str, int] = {}  # by frame
        self._repeat_due_s = 0.0

    @property
    def watched(self) -> bool:
        return self._values.watched or bool(self._poses and self._poses.watched)

    def wants(self, time_ns: int) -> bool:
        """Whether a message of this time is worth encoding."""
        if self._values.watched:
            return True
        may_hold_any_frame = self.spec.ros.parent_frames is not None
        return self.watched and (may_hold_any_frame or all(self._is_due(name, time_ns) for name in self._drawn_ns))

    def send(self, data: bytes, time_ns: int) -> None:
        self._values.send(data, time_ns)
        self._draw(data, time_ns)

    def repeat_poses(self, standing: Callable[[], Iterable[bytes]], time_ns: int) -> None:
        """Now and then, those of messages that stand for ever, which a viewer forgets at a jump or never got."""
        if self._poses and self._poses.watched and time.monotonic() >= self._repeat_due_s:
            self._repeat_due_s = time.monotonic() + _REPEAT_S
            for data in standing():
                self._draw(data, time_ns)

    def _draw(self, data: bytes, time_ns: int) -> None:
        if not (self._poses and self._poses.watched):
            return
        for pose in poses_in(self.spec, orjson.loads(data)):
            if self._is_due(pose.child, time_ns):
                self._drawn_ns = self._drawn_ns | {pose.child: time_ns}  # a new dict, since another thread may walk it
                self._poses.send(orjson.dumps(pose.as_transform(time_ns)), time_ns, pose.child)

    def _is_due(self, frame: str, time_ns: int) -> bool:
        return abs(time_ns - self._drawn_ns.get(frame, -_POSE_INTERVAL_NS)) >= _POSE_INTERVAL_NS
