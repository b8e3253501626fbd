"""An episode's frames as JPEGs: for the player, the list and the overview."""

from collections.abc import Sequence

import numpy as np

from ...episodes.read.reader import Reader
from ...errors import DataError
from ...messages.images.preview import Previewer
from ...messages.spec import Role
from ...recording.pipeline.intake import SILENT_NS

_THUMBNAIL_SIDE = 160
_END_SIDE = 240


def camera_names(reader: Reader) -> list[str]:
    """Colour before depth."""
    specs = [topic.spec for topic in reader.filled.values()]
    return [spec.name for role in (Role.COLOR, Role.DEPTH) for spec in specs if spec.role is role]


def picture(reader: Reader, camera: str, number: int, preview: Previewer) -> bytes:
    """One that was stored as a JPEG, and is not too large, is passed on as it is."""
    if camera not in camera_names(reader) or not 0 <= number < reader.topic(camera).count:
        raise DataError(f"{reader.path.name} has no frame {number} of {camera!r}")
    return bytes(preview(reader.images(camera).frame(number)).data)


def thumbnail(reader: Reader) -> bytes:
    """The middle frame of the first camera."""
    if not (names := camera_names(reader)):
        raise DataError(f"{reader.path.name} has no camera")
    return picture(reader, names[0], reader.topic(names[0]).count // 2, Previewer(_THUMBNAIL_SIDE))


def end_pictures(reader: Reader, camera: str, trim: Sequence[float] | None) -> dict[str, bytes]:
    """The `first` and the `last` frame that the trim keeps. An end at which the camera was silent has none."""
    if camera not in camera_names(reader):
        raise DataError(f"{reader.path.name} has no camera {camera!r}")
    arrival_s = (reader.images(camera).arrival_ns - reader.start_ns) / 1e9
    start_s, end_s = trim or (0, np.inf)
    kept = np.flatnonzero((arrival_s >= start_s) & ((arrival_s < end_s) | (end_s >= reader.duration_s))).tolist()
    if not kept:
        return {}
    period_s = np.median(np.diff(arrival_s)) if len(arrival_s) > 1 else 0
    ends = {"first": (kept[0], start_s), "last": (kept[-1], min(end_s, reader.duration_s))}
    preview = Previewer(_END_SIDE)
    return {
        end: picture(reader, camera, number, preview)
        for end, (number, seconds) in ends.items()
        if abs(arrival_s[number] - seconds) <= period_s + SILENT_NS / 1e9
    }
