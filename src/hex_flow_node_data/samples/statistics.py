"""Statistics of numbers and of pictures, by which a trainer normalises."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..arrays import Floats, Pixels

Stats = dict[str, NDArray[Any]]  # min, max, mean, std, count, and where they are known the quantiles
Histograms = NDArray[np.int64]  # a row a channel

QUANTILES = {"q01": 0.01, "q10": 0.1, "q50": 0.5, "q90": 0.9, "q99": 0.99}
SAMPLED_FRAMES, SAMPLED_SIDE = 40, 120  # of an episode's pictures: half a million values for each channel
_GROUPS = 1000  # that `Totals` keeps of a column's values


@dataclass(frozen=True, eq=False)
class Moments:
    """Of each column's finite values. Those of episodes merge, so that a set need not be in memory at once."""

    count: Floats
    mean: Floats
    squares: Floats  # the sum of squared distances from the mean
    low: Floats
    high: Floats

    @classmethod
    def of(cls, values: NDArray[Any]) -> "Moments":
        numbers = values.astype(float).reshape(len(values), -1)
        if np.isfinite(numbers).all():  # masked arrays are ten times as slow
            count = np.full(numbers.shape[1], float(len(numbers)))
            return cls(count, numbers.mean(0), numbers.var(0) * count, numbers.min(0), numbers.max(0))
        finite = np.ma.masked_invalid(numbers)
        count = finite.count(axis=0)
        parts = (finite.mean(axis=0), finite.var(axis=0) * count, finite.min(axis=0), finite.max(axis=0))
        return cls(count.astype(float), *(part.filled(0) for part in parts))

    @classmethod
    def merged(cls, parts: Iterable[list[list[float]]]) -> "Moments":
        """From the `to_lists` of each."""
        count, mean, squares, low, high = np.array(list(parts), float).transpose(1, 0, 2)
        with np.errstate(invalid="ignore"):
            overall = (count * mean).sum(0) / count.sum(0)
        return cls(
            count.sum(0),
            overall,
            (squares + count * (mean - overall) ** 2).sum(0),
            np.where(count, low, np.inf).min(0),
            np.where(count, high, -np.inf).max(0),
        )

    def to_lists(self) -> list[list[float]]:
        return [part.tolist() for part in (self.count, self.mean, self.squares, self.low, self.high)]

    def stats(self) -> Stats:
        with np.errstate(invalid="ignore"):
            std = np.sqrt(self.squares / self.count)
        return {"min": self.low, "max": self.high, "mean": self.mean, "std": std, "count": self.count.astype(int)}


def row_stats(values: NDArray[Any]) -> Stats:
    """In LeRobot's form, with one count for all columns."""
    quantiles = np.quantile(values.astype(float).reshape(len(values), -1), list(QUANTILES.values()), axis=0)
    return (
        Moments.of(values).stats() | dict(zip(QUANTILES, quantiles, strict=True)) | {"count": np.array([len(values)])}
    )


@dataclass(frozen=True, eq=False)
class Totals:
    """What `row_stats` says of a feature, in a form of fixed size that takes further rows.

    Each column's sorted values are kept as groups of neighbours. So quantiles are exact until the rows outnumber
    the groups, and from then on within a group or two of their rank.
    """

    moments: Moments
    groups: list[tuple[Floats, Floats]]  # of each column: the means in rising order, and how many rows each is of

    @classmethod
    def of(cls, values: NDArray[Any]) -> "Totals":
        columns = values.reshape(len(values), -1).T
        return cls(Moments.of(values), [_grouped(np.sort(column), np.ones(len(column))) for column in columns])

    def joined(self, other: "Totals") -> "Totals":
        groups = []
        for ours, theirs in zip(self.groups, other.groups, strict=True):
            means, sizes = np.concatenate([ours, theirs], axis=1)
            order = np.argsort(means)
            groups.append(_grouped(means[order], sizes[order]))
        return Totals(Moments.merged([self.moments.to_lists(), other.moments.to_lists()]), groups)

    def stats(self) -> Stats:
        rows = round(self.groups[0][1].sum())
        ranks = np.array(list(QUANTILES.values())) * (rows - 1)
        quantiles = np.array([np.interp(ranks, _middle_ranks(sizes), means) for means, sizes in self.groups]).T
        return self.moments.stats() | dict(zip(QUANTILES, quantiles, strict=True)) | {"count": np.array([rows])}

    def to_json(self) -> dict[str, Any]:
        """The values of rows have 32 bits, which take half the digits."""
        groups = [(means.astype(np.float32), sizes.astype(int)) for means, sizes in self.groups]
        return {"moments": self.moments.to_lists(), "groups": groups}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Totals":
        groups = [(np.array(means, np.float32).astype(float), np.array(n, float)) for means, n in stored["groups"]]
        return cls(Moments(*np.array(stored["moments"], float)), groups)


def _middle_ranks(sizes: Floats) -> Floats:
    return np.asarray(np.cumsum(sizes) - (sizes + 1) / 2)


def _grouped(means: Floats, sizes: Floats) -> tuple[Floats, Floats]:
    """Joins neighbours, and never parts them, so that many small appends do not blur the values."""
    if len(means) <= _GROUPS:
        return means.astype(float), sizes
    _, starts = np.unique((_middle_ranks(sizes) * _GROUPS / sizes.sum()).astype(int), return_index=True)
    joined = np.add.reduceat(sizes, starts)
    return np.add.reduceat(means * sizes, starts) / joined, joined


def sampled_rows(length: int, most: int = SAMPLED_FRAMES) -> range:
    return range(0, length, -(-length // most))


def count_pixels(histograms: Histograms, pixels: Pixels) -> None:
    """Adds a sample of a picture's values."""
    step = max(max(pixels.shape) // SAMPLED_SIDE, 1)
    for histogram, values in zip(histograms, pixels[::step, ::step].reshape(-1, len(histograms)).T, strict=True):
        histogram += np.bincount(values, minlength=len(histogram))


def picture_stats(histograms: Histograms, highest: float, rows: int) -> Stats:
    """Shaped (channels, 1, 1), on a scale whose last level is `highest`."""
    levels = np.linspace(0, highest, histograms.shape[1])
    shares = histograms / histograms.sum(1, keepdims=True)
    mean = shares @ levels
    stats = {
        "min": levels[(histograms > 0).argmax(1)],
        "max": levels[::-1][(histograms[:, ::-1] > 0).argmax(1)],
        "mean": mean,
        "std": np.sqrt((shares * (levels - mean[:, None]) ** 2).sum(1)),
        **{name: levels[(shares.cumsum(1) >= share).argmax(1)] for name, share in QUANTILES.items()},
    }
    return {name: values.reshape(-1, 1, 1) for name, values in stats.items()} | {"count": np.array([rows])}
