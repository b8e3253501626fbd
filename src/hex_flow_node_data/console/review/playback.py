"""All that the player needs of one episode."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np

from ...arrays import Floats, Indexes
from ...episodes.read.reader import Reader
from ...errors import DataError
from ...messages.spec import Role
from ...robot.description import Robot
from ...robot.episode import RobotEpisode
from ...settings.thresholds import Thresholds
from ...timing.clocks import Events
from ...timing.rhythm import slowest
from ...timing.timeline import Stamps
from .pictures import camera_names
from .plots import Plot, plots_of, residual_plot
from .time_axis import PlacedTopic, TimeAxis, clock_of, stream_of

_STEP_S = 1 / 30  # of an arrow key, in an episode without a camera
_MOST_STEPS = 200_000  # if a computer's clock was set during a take, that may seem to last for weeks


@dataclass(frozen=True, eq=False)
class CameraFrames:
    name: str
    count: int  # of its frames, of which a report keeps only some
    t: Floats
    numbers: Indexes  # of each frame, as in `Episode.images`
    gaps: list[list[float]]
    reach_s: float  # how long before its first frame and after its last one of them still counts as current
    pictures: list[str] = field(default_factory=list)  # in a report: each frame as a JPEG in base64


@dataclass(frozen=True, eq=False)
class Playback:
    duration_s: float
    clock: TimeAxis
    clock_note: str | None
    steps: Floats  # where the cursor stops: the first camera's frames, and as often where it has none
    step_s: float  # the usual time between two
    cameras: list[CameraFrames]
    plots: list[Plot]


def _reference_first(episode: RobotEpisode) -> list[str]:
    """The cameras. The first is the one that exported rows follow by default: the slowest in colour."""
    names = camera_names(episode.reader)
    candidates = [name for name in names if episode.loaded[name].spec.role is Role.COLOR] or names
    reference = slowest({name: episode.period_ns(name) for name in candidates}) if names else None
    return sorted(names, key=lambda name: name != reference)


def _every_frame(stream: PlacedTopic) -> Indexes:
    return np.arange(len(stream.order))


def _steps(camera: CameraFrames, step_s: float, duration_s: float) -> Floats:
    """Its frames, and steps through each stretch that has none."""
    stretches = [(start_s + step_s, end_s - step_s / 2) for start_s, end_s in camera.gaps]
    if camera.t[0] > camera.reach_s:
        stretches.append((0, camera.t[0] - step_s / 2))
    if duration_s - camera.t[-1] > camera.reach_s:
        stretches.append((camera.t[-1] + step_s, duration_s))
    between = [np.arange(start_s, end_s, step_s).round(4) for start_s, end_s in stretches]
    return np.unique(np.concatenate([camera.t, *between]))


def playback_of(
    reader: Reader,
    limits: Thresholds,
    events: Mapping[str, Events],
    robot: Robot,
    choose_frames: Callable[[PlacedTopic], Indexes] = _every_frame,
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
        cameras.append(
            CameraFrames(stream.name, len(stream.topic), seconds, stream.order[positions], gaps, stream.reach_s)
        )
        others = [other for other in streams.values() if other is not stream and not other.on_change]
        if len(cameras) == 1 and others:
            residuals.append(residual_plot(stream, others, positions, seconds))
    # Another camera's last frame may be placed a little after the last arrival.
    duration_s = max(reader.duration_s, _STEP_S, *(camera.t[-1] for camera in cameras))
    step_s = float(np.median(np.diff(cameras[0].t))) if cameras and len(cameras[0].t) > 1 else _STEP_S
    filling_s = max(step_s, _STEP_S, duration_s / _MOST_STEPS)
    steps = _steps(cameras[0], filling_s, duration_s) if cameras else np.arange(0, duration_s, filling_s).round(4)
    plots = plots_of(episode, clock, steps)
    return Playback(float(duration_s), clock, clock.note(), steps, step_s, cameras, plots + residuals)
