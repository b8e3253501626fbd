"""One camera topic as viewers get it."""

from ..messages.frames import Frame, as_png, from_pixels
from ..messages.preview import Previewer, shrunk
from ..messages.stored import COMPRESSED_IMAGE, image_form, store_frame
from .server import Server

# Larger pictures are scaled down, which also bounds what a stalled viewer's queue can hold.
_MAX_SIDE = 960


class CameraOutlet:
    """Colour as JPEG. Depth as 16-bit PNG, which shows almost black, and in colour as `<name>_cmap`."""

    def __init__(self, server: Server, name: str, *, depth: bool) -> None:
        form = image_form(COMPRESSED_IMAGE)
        self._name = name
        self._exact = server.outlet(name, form) if depth else None
        self._picture = server.outlet(f"{name}_cmap" if depth else name, form)
        self._preview = Previewer(_MAX_SIDE)

    @property
    def watched(self) -> bool:
        return self._picture.watched or bool(self._exact and self._exact.watched)

    def send(self, frame: Frame, time_ns: int) -> None:
        if self._picture.watched:
            self._picture.send(store_frame(self._preview(frame), self._name)[1], time_ns)
        if self._exact and self._exact.watched:
            if max(frame.width, frame.height) > _MAX_SIDE:
                frame = from_pixels(frame.ts_ns, shrunk(frame, _MAX_SIDE))
            self._exact.send(store_frame(as_png(frame), self._name)[1], time_ns)
