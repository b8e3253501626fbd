"""One camera topic as viewers get it."""

from ..messages.images.frames import Frame, as_png, from_pixels
from ..messages.images.preview import Previewer, shrunk
from ..messages.spec import Role, TopicSpec
from ..messages.stored import COMPRESSED_IMAGE, image_encoding, store_frame
from .server import Server

_MAX_SIDE = 960  # no panel shows more, so larger pictures are scaled down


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
