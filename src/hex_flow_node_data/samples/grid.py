"""When an episode's rows are: the topic that they follow, and each row's time."""

from dataclasses import dataclass

import numpy as np

from ..arrays import Flags, Floats, Indexes, Times
from ..errors import DataError
from ..robot.description import STATE
from ..robot.episode import RobotEpisode
from ..robot.fields import sent_together
from ..timing.rhythm import nominal_rate, row_times, slower_rate, slowest
from .columns import Choice
from .recipe.definition import Recipe

# Rows are not made across a silence of this long and this many intervals, so their number follows the messages.
_BREAK_NS, _BREAK_INTERVALS = 60e9, 1000


@dataclass(frozen=True, eq=False)
class Grid:
    recipe: Recipe
    reference: str
    usable: Indexes  # the reference's messages that count
    rate_hz: float  # the reference's; 0: not known
    own: Indexes | None  # for each row, which of the usable ones it was made for, or -1; None if it is resampled
    fps: float
    rows_ns: Times
    next_ns: Times  # of the row after each
    recording_s: Floats  # of each row by arrival, as in labels
    within: Indexes  # the rows within the trim


def make_grid(episode: RobotEpisode, recipe: Recipe, choice: Choice, trim_s: tuple[float, float]) -> Grid:
    topic, reader = recipe.reference or _slowest_observation(episode, choice), episode.reader
    arrival_s = (episode.loaded[topic].arrays["arrival_ns"] - reader.start_ns) / 1e9
    usable = usable_frames(episode, topic) if reader.spec(topic).is_image else _fullest_series(episode, choice, topic)
    usable = _unbroken(episode, topic, usable, inside(arrival_s, *trim_s, reader.duration_s))
    reference_ns = episode.times_ns(topic)[usable]
    rate_hz = 1e9 / period if (period := episode.period_ns(topic, reference_ns)) else 0.0
    if not (recipe.fps or rate_hz):
        raise DataError("the frame rate cannot be known from so few frames; give `fps`")
    fps = recipe.fps or _default_fps(episode, recipe, choice, rate_hz)
    hz = episode.robot.topic(topic).hz or (fps if recipe.fps and slower_rate(reference_ns) == fps else None)
    set_fps = reader.spec(topic).set_fps or 0  # an imported set keeps its rows, though its rate is no whole number
    rows = row_times(reference_ns, set_fps if round(set_fps) == fps else fps, hz)
    recording_s = _when_arrived(rows.time_ns, rows.message, reference_ns, arrival_s[usable])
    if not len(within := np.flatnonzero(inside(recording_s, *trim_s, reader.duration_s))):
        raise DataError(f"its trim, {trim_s[0]:g} s to {trim_s[1]:g} s, holds no row")
    next_ns = np.append(rows.time_ns[1:], rows.time_ns[-1] + int(1e9 / fps))
    return Grid(recipe, topic, usable, rate_hz, rows.message, fps, rows.time_ns, next_ns, recording_s, within)


def _default_fps(episode: RobotEpisode, recipe: Recipe, choice: Choice, rate_hz: float) -> float:
    """Columns that are listed keep the state's rate, unless most rows would then repeat an action."""
    fps, by_commands = nominal_rate(rate_hz), not choice.cameras and command_rate(episode, choice)
    return by_commands if by_commands and by_commands * (2 if STATE in recipe.features else 1) < fps else fps


def command_rate(episode: RobotEpisode, choice: Choice) -> int | None:
    """That of the quickest steady command. With no camera, more rows than that would only repeat their actions."""
    steady = {c.topic for c in choice.columns(commanded=True) if not episode.is_on_change(c.topic, c)}
    return max((nominal_rate(1e9 / period) for name in steady if (period := episode.period_ns(name))), default=None)


def inside(recording_s: Floats, start_s: float, end_s: float, duration_s: float) -> Flags:
    """A span leaves its end out, unless that is the episode's end, at which the last frame may arrive."""
    return (recording_s >= start_s) & (recording_s < (end_s if end_s < duration_s else np.inf))


def usable_frames(episode: RobotEpisode, camera: str) -> Indexes:
    decodable = episode.reader.decodable(camera, episode.robot.topic(camera).hz)
    if decodable is not None and not decodable.any():
        raise DataError(f"{camera} has no keyframe, so none of its frames can be decoded")
    return np.arange(len(episode.loaded[camera])) if decodable is None else np.flatnonzero(decodable)


def _slowest_observation(episode: RobotEpisode, choice: Choice) -> str:
    sending = [column for column in choice.columns(commanded=False) if len(episode.times_ns(column.topic))]
    steady = [column for column in sending if not episode.is_on_change(column.topic, column)]
    topics = [camera.topic for camera in choice.cameras.values()] or [column.topic for column in steady or sending]
    if not topics:
        raise DataError("none of its observations has a message")
    return slowest({topic: episode.period_ns(topic) for topic in dict.fromkeys(topics)})


def _fullest_series(episode: RobotEpisode, choice: Choice, topic: str) -> Indexes:
    """If several publishers share the topic, the messages of the one that sends most."""
    columns = [c for columns in choice.features.values() for c in columns.values() if c.topic == topic]
    series = [sent for _, sent in sent_together(columns) if len(sent)]
    return max(series, key=len, default=np.arange(len(episode.times_ns(topic))))


def _unbroken(episode: RobotEpisode, topic: str, usable: Indexes, is_kept: Flags) -> Indexes:
    """The stretch that the trim keeps, if a leap in time breaks the episode."""
    usable_in_order = usable[np.argsort(episode.times_ns(topic)[usable], kind="stable")]
    intervals_ns = np.diff(times_ns := episode.times_ns(topic)[usable_in_order])
    if not len(intervals_ns):
        return usable
    breaks = np.flatnonzero(intervals_ns > max(_BREAK_NS, _BREAK_INTERVALS * np.quantile(intervals_ns, 0.25)))
    stretches = np.split(usable_in_order, breaks + 1)
    if len(kept := [number for number, stretch in enumerate(stretches) if is_kept[stretch].any()]) > 1:
        start_s, end_s = (episode.timeline.seconds(times_ns[breaks[kept[0]] + step]) for step in (0, 1))
        raise DataError(
            f"{topic} leaps from {start_s:.2f} s to {end_s:.2f} s, as when a computer's clock is set; "
            "trim the episode to either side"
        )
    return np.sort(stretches[kept[0] if kept else 0])


def _when_arrived(rows_ns: Times, own: Indexes | None, reference_ns: Times, arrival_s: Floats) -> Floats:
    """That of the row's own frame, and for a row without one, a time between its neighbours'."""
    order = np.argsort(reference_ns, kind="stable")
    between_s = np.interp(rows_ns - rows_ns[0], reference_ns[order] - rows_ns[0], arrival_s[order])
    return np.asarray(between_s if own is None else np.where(own >= 0, arrival_s[own], between_s))
