"""Pairs each reference time with one sample of another stream."""

from dataclasses import dataclass
from numbers import Real

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..arrays import Flags, Times
from ..errors import DataError
from ..settings.thresholds import Thresholds

RULES = ("nearest", "previous")
DEFAULT_TOLERANCE_MS = Thresholds.tolerance_ms
NO_RESIDUAL = np.iinfo(np.int64).min
_REASONS = np.array(["", "too_far", "before_first", "after_last", "no_samples"], object)


@dataclass(frozen=True, eq=False)
class Pairing:
    """One entry for each reference time."""

    index: NDArray[np.int64]  # into the other stream; -1: unmatched
    residual_ns: Times  # other minus reference; if unmatched, of the best sample, or NO_RESIDUAL
    candidates: NDArray[np.int64]  # samples that the rule and the tolerance allowed
    reason: NDArray[np.object_]  # "" if matched, else too_far, before_first, after_last or no_samples

    @property
    def matched(self) -> Flags:
        return self.index >= 0


def _times(name: str, values: ArrayLike) -> Times:
    array = np.asarray(values)
    if array.ndim != 1 or (array.size and (array.dtype.kind not in "iuf" or not np.isfinite(array).all())):
        raise DataError(f"{name} must be a flat sequence of nanoseconds")
    return (np.rint(array) if array.dtype.kind == "f" else array).astype(np.int64)


def pair(
    reference_ns: ArrayLike,
    other_ns: ArrayLike,
    tolerance_ns: float = DEFAULT_TOLERANCE_MS * 1e6,
    rule: str = "nearest",
) -> Pairing:
    """Neither stream need be sorted. The tolerance is inclusive.

    `nearest` takes the closest sample, and the earlier of two that tie. `previous` takes the latest
    sample that is not after the reference.
    """
    if rule not in RULES:
        raise DataError(f"the rule {rule!r} is not valid: expected {' or '.join(RULES)}")
    if not (isinstance(tolerance_ns, Real | float) and tolerance_ns >= 0):
        raise DataError(f"the tolerance must be 0 or more, not {tolerance_ns}")
    reference, other = _times("reference_ns", reference_ns), _times("other_ns", other_ns)
    if not other.size:
        full = np.ones(reference.size, np.int64)
        return Pairing(-full, full * NO_RESIDUAL, 0 * full, _REASONS[4 * full])
    tolerance = round(min(tolerance_ns, 2**61))
    order = np.argsort(other, kind="stable")
    other = other[order]
    # Searching in sorted order is many times faster for a shuffled reference.
    visit = np.argsort(reference, kind="stable")
    back = np.empty_like(visit)
    back[visit] = np.arange(visit.size)
    reference = reference[visit]

    after = np.searchsorted(other, reference, "right")
    best, end = np.maximum(after - 1, 0), after
    if rule == "nearest":
        later = np.minimum(after, other.size - 1)
        best = np.where(np.abs(other[later] - reference) < np.abs(other[best] - reference), later, best)
        best = np.searchsorted(other, other[best], "left")  # the first of equal stamps
        end = np.searchsorted(other, reference + tolerance, "right")
    candidates = end - np.searchsorted(other, reference - tolerance, "left")
    residual = other[best] - reference
    if rule == "previous":
        residual[after == 0] = NO_RESIDUAL
    reason = np.select([candidates > 0, after == 0, reference > other[-1]], [0, 2, 3], 1)
    return Pairing(
        np.where(candidates > 0, order[best], -1)[back], residual[back], candidates[back], _REASONS[reason[back]]
    )
