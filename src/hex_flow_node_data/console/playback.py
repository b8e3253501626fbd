"""All that the player needs of one episode, and its pictures."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np

from ..episodes.reader import Reader
from ..errors import DataError
from ..messages.preview import Previewer
from ..messages.spec import Role
from ..robot.description import Robot
from ..robot.episode import RobotEpisode
from ..settings.thresholds import Thresholds
from ..timing.clocks import Events
from ..timing.rhythm import slowest
from ..timing.timeline import Stamps
from .clock import Clock, Seconds, clock_of
from .plots import Plot, plots_of, residual_plot
from .streams import Indexes, Stream, stream_of

_THUMBNAIL_SIDE = 160
_STEP_S = 1 / 30  # of an arrow key, in an episode without a camera
_MOST_STEPS = 200_000  # if a computer's clock was set during a take, that may seem to last for weeks


@dataclass(frozen=True, eq=False)
class Camera:
    name: str
    count: int  # of its frames, of which a report keeps only some
    t: Seconds
    numbers: Indexes  # of each frame, as in `Episode.images`
    gaps: list[list[float]]
    pictures: list[str] = field(default_factory=list)  # in a report: each frame as a JPEG in base64


@dataclass(frozen=True, eq=False)
class Playback:
    duration_s: float
    clock: Clock
    clock_note: str | None
    steps: Seconds  # where the cursor stops: the first camera's frames
    step_s: float  # the usual time between two
    cameras: list[Camera]
    plots: list[Plot]


def camera_names(reader: Reader) -> list[str]:
    """Colour before depth."""
    specs = [topic.spec for topic in reader.filled.values()]
    return [spec.name for role in (Role.COLOR, Role.DEPTH) for spec in specs if spec.role is role]


def _reference_first(episode: RobotEpisode) -> list[str]:
    """The cameras. The first is the one that exported rows follow by default: the slowest in colour."""
    names = camera_names(episode.reader)
    candidates = [name for name in names if episode.loaded[name].spec.role is Role.COLOR] or names
    reference = slowest({name: episode.period_ns(name) for name in candidates}) if names else None
    return sorted(names, key=lambda name: name != reference)


def _every_frame(stream: Stream) -> Indexes:
    return np.arange(len(stream.order))


def playback_of(
    reader: Reader,
    limits: Thresholds,
    events: Mapping[str, Events],
    robot: Robot,
    choose_frames: Callable[[Stream], Indexes] = _every_frame,
) -> Playback:
    if not reader.filled:
        raise DataError(f"{reader.path.name} holds no message")
    episode = RobotEpisode(reader, robot, events, limits)
    loaded, timeline = {name: episode.loaded[name] for name in reader.filled}, episode.timeline
    names = _reference_first(episode)
    frames = Stamps(timeline.times_ns[names[0]], loaded[names[0]].stamps.arrival_ns) if names else None
    clock = clock_of(timeline, reader.start_ns, frames)
    streams = {name: stream_of(episode, name, clock) for name in loaded}
    cameras, residuals = [], []
    for stream in (streams[name] for name in names):
        positions, seconds = stream.select(choose_frames(stream))
        gaps = stream.gaps(seconds, positions)
        cameras.append(Camera(stream.name, len(stream.topic), seconds, stream.order[positions], gaps))
        others = [other for other in streams.values() if other is not stream and not other.on_change]
        if len(cameras) == 1 and others:
            residuals.append(residual_plot(stream, others, positions, seconds))
    # Another camera's last frame may be placed a little after the last arrival.
    duration_s = max(reader.duration_s, _STEP_S, *(camera.t[-1] for camera in cameras))
    steps = cameras[0].t if cameras else np.arange(0, duration_s, max(_STEP_S, duration_s / _MOST_STEPS)).round(4)
    step_s = float(np.median(np.diff(steps))) if len(steps) > 1 else duration_s
    plots = plots_of([stream for stream in streams.values() if not stream.topic.spec.is_image], episode.limbs, steps)
    return Playback(float(duration_s), clock, clock.note(), steps, step_s, cameras, plots + residuals)


def picture(reader: Reader, camera: str, number: int, preview: Previewer) -> bytes:
    """A JPEG. One that was stored as such, and is not too large, is passed on as it is."""
    if camera not in camera_names(reader) or not 0 <= number < reader.topic(camera).count:
        raise DataError(f"{reader.path.name} has no frame {number} of {camera!r}")
    return bytes(preview(reader.images(camera).frame(number)).data)


def thumbnail(reader: Reader) -> bytes:
    """The middle frame of the first camera."""
    if not (names := camera_names(reader)):
        raise DataError(f"{reader.path.name} has no camera")
    return picture(reader, names[0], reader.topic(names[0]).count // 2, Previewer(_THUMBNAIL_SIDE))
