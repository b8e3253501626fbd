"""When the robot moves, told from its parts' states and commands. Cameras are not looked at."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..arrays import Floats
from ..robot.description import RADIAN_IN, Part
from ..robot.episode import RobotEpisode
from ..robot.fields import EARLIER, Column
from ..robot.limb import Limb

MARGIN_S = 0.5  # of stillness, that a trim keeps at each end

_LEAST_CHANGE_RAD = 0.003  # two counts of a 12-bit encoder
_SHARE_OF_RANGE = 0.01  # less than this of a value's travel is settling or drift
_NOISE_SIGMAS = 6  # noise passes this once in hundreds of millions of samples
_ENOUGH_HZ = 100  # a faster stream is thinned to about this, which saves time
_SPIKE_WINDOW = 5  # a median of this many removes a glitch of two samples
_NOISE_WINDOW = 16  # samples: so few that smooth movement is a parabola over them
_SMOOTH_FPS = 10  # in an imported set with fewer rows a second, it is not, and would be taken for noise


class Span(NamedTuple):
    """In seconds of recording from the episode's start."""

    start_s: float
    end_s: float


def moving_span(episode: RobotEpisode) -> Span | None:
    """From the first movement to the last, or None if nothing moves. If no part has a state, every topic counts."""
    limbs = episode.limbs
    if not any(limb.state for limb in limbs):
        columns = [column for fields in episode.fields.values() for name in fields for column in fields.columns(name)]
        limbs = [*limbs, *(Limb("", Part(unit="other"), {"": column}, {}) for column in columns)]
    spans = [span for limb in limbs for column in limb.tracks for span in _spans_of(episode, limb, column)]
    return Span(min(span.start_s for span in spans), max(span.end_s for span in spans)) if spans else None


def auto_trim(episode: RobotEpisode) -> list[float] | None:
    """The moving span with its margin, as a `trim` label; None if nothing moves."""
    if (span := moving_span(episode)) is None:
        return None
    return [
        max(round(span.start_s - MARGIN_S, 3), 0.0),
        min(round(span.end_s + MARGIN_S, 3), episode.reader.duration_s),
    ]


def _spans_of(episode: RobotEpisode, limb: Limb, column: Column) -> Iterator[Span]:
    known = np.isfinite(values := column.values[:EARLIER])
    times_s = (column.fields.topic.arrays["arrival_ns"][known] - episode.reader.start_ns) / 1e9
    # What is sent on change has no noise, and each of its messages counts.
    is_stream = len(times_s) >= _NOISE_WINDOW and not episode.is_on_change(column.topic, column)
    is_stream &= (column.fields.spec.set_fps or np.inf) >= _SMOOTH_FPS
    step = max(int(len(times_s) / max(episode.reader.duration_s, 1e-9) / _ENOUGH_HZ), 1) if is_stream else 1
    if not is_stream and column in limb.command.values() and len(times_s) and times_s[0] > MARGIN_S:
        yield Span(float(times_s[0]), float(times_s[0]))  # a command out of silence is itself a change
    least = _LEAST_CHANGE_RAD * (RADIAN_IN[limb.part.unit] or 0)
    least = max(least, limb.tick(column) if limb.name and is_stream and limb.part.unit == "other" else 0)
    if span := _span_of(times_s[::step], values[known][::step], least, is_stream):
        yield span


def _span_of(times_s: Floats, values: Floats, least: float, is_stream: bool) -> Span | None:
    """From when one value leaves where it began until it reaches where it ends."""
    if len(values) < 2 or np.ptp(values) <= least:
        return None
    noise = 0.0
    if is_stream and len(values) >= _NOISE_WINDOW:
        noise = _noise_of(values)
        padded = np.pad(values, _SPIKE_WINDOW // 2, mode="reflect")
        values = np.sort(sliding_window_view(padded, _SPIKE_WINDOW), axis=1)[:, _SPIKE_WINDOW // 2]
    band = max(least, _NOISE_SIGMAS * noise, _SHARE_OF_RANGE * np.ptp(values))
    left, not_arrived = (np.flatnonzero(np.abs(values - rest) > band) for rest in (values[0], values[-1]))
    if not (len(left) and len(not_arrived)):
        return None
    first_s, last_s = sorted((float(times_s[left[0]]), float(times_s[not_arrived[-1] + 1])))
    return Span(first_s, last_s)


def _noise_of(values: Floats) -> float:
    """The scatter about a parabola in the quieter stretches. Smooth movement adds little to that."""
    windows: Any = values[: len(values) // _NOISE_WINDOW * _NOISE_WINDOW].reshape(-1, _NOISE_WINDOW).T
    basis = np.vander(np.linspace(-1, 1, _NOISE_WINDOW), 3)
    scatter = (windows - basis @ (np.linalg.pinv(basis) @ windows)).std(axis=0, ddof=3)
    return float(np.quantile(scatter, 0.4))
