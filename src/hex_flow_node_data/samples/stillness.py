"""When the robot moves, told from its states and commands. Cameras are not looked at."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from ..episodes.columns import Arrays, ShapeChangedError
from ..episodes.loading import LoadedTopic
from ..episodes.reader import Reader
from ..messages.spec import Role, TopicSpec
from .on_change import is_on_change
from .quaternions import continuous_signs

MARGIN_S = 0.5  # of stillness, that a trim keeps at each end

_POSITIONS = ("jnt_pos", "pose_pos", "pose_quat")
_LEAST_POSITION_CHANGE = 0.003  # in radians or metres: two counts of a 12-bit encoder
_SHARE_OF_RANGE = 0.01  # less than this of a value's travel is settling or drift
_NOISE_SIGMAS = 6  # noise passes this once in hundreds of millions of samples
_ENOUGH_HZ = 100  # a faster stream is thinned to about this, which saves time
_SPIKE_WINDOW = 5  # a median of this many removes a glitch of two samples
_NOISE_WINDOW = 16  # samples: so few that smooth movement is a parabola over them

Floats = NDArray[np.float64]


class Span(NamedTuple):
    """In seconds of recording from the episode's start."""

    start_s: float
    end_s: float


def moving_span(reader: Reader, arrays_of: Callable[[str], Arrays] | None = None) -> Span | None:
    """From the first movement to the last, or None if nothing moves. `arrays_of` saves reading a topic again."""
    spans: list[Span] = []
    for spec in _robot_topics(reader):
        with suppress(ShapeChangedError):
            spans += _spans_of(reader, spec, (arrays_of or reader.arrays)(spec.name))
    return Span(min(span.start_s for span in spans), max(span.end_s for span in spans)) if spans else None


def auto_trim(reader: Reader) -> list[float] | None:
    """The moving span with its margin, as a `trim` label; None if nothing moves."""
    if (span := moving_span(reader)) is None:
        return None
    return [max(round(span.start_s - MARGIN_S, 3), 0.0), min(round(span.end_s + MARGIN_S, 3), reader.duration_s)]


def _robot_topics(reader: Reader) -> list[TopicSpec]:
    """States and commands. A script's topics may have any name, so without a state every other topic counts."""
    specs = [topic.spec for topic in reader.filled.values() if not topic.opaque and not topic.spec.is_image]
    if any(spec.role is Role.STATE for spec in specs):
        return [spec for spec in specs if spec.role is not Role.OTHER]
    return specs


def _spans_of(reader: Reader, spec: TopicSpec, arrays: Arrays) -> Iterator[Span]:
    times_s = (arrays["arrival_ns"] - reader.start_ns) / 1e9
    hz = len(times_s) / max(reader.duration_s, 1e-9)
    # What is sent on change has no noise, and each of its messages counts.
    on_change = is_on_change(LoadedTopic(spec, arrays), arrays["arrival_ns"], reader.start_ns)
    is_stream = len(times_s) >= _NOISE_WINDOW and not on_change
    step = max(int(hz / _ENOUGH_HZ), 1) if is_stream else 1
    fields = [name for name in _POSITIONS if name in arrays] or spec.default_fields or arrays.keys()
    if not is_stream and spec.is_command and times_s[0] > MARGIN_S:  # a command out of silence is itself a change
        yield Span(float(times_s[0]), float(times_s[0]))
    for name in fields:
        if name in ("ts_ns", "arrival_ns") or name not in arrays or arrays[name].dtype.kind not in "biuf":
            continue
        values = arrays[name][::step].reshape(len(times_s[::step]), -1).astype(float)
        known = np.isfinite(values)
        if name in spec.quaternions and values.shape[1] == 4:
            whole = known.all(axis=1)
            values[whole] *= continuous_signs(values[whole])[:, None]
        least = _LEAST_POSITION_CHANGE if name in _POSITIONS else 0.0
        for column, rows in zip(values.T, known.T, strict=True):
            if span := _span_of(times_s[::step][rows], column[rows], least, is_stream):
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
