"""Which episodes are for training, and which for validation."""

import hashlib
import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real

from ..episodes.folder.outline import Outline
from ..episodes.safe_values import safe_text
from ..errors import DataError

SPLITS = ("train", "val")


@dataclass(frozen=True)
class Assignment:
    """An episode's side. A set of one part keeps those of the other part too, so that they never join it."""

    fingerprint: str
    group: str  # episodes of one group stay together
    split: str


@dataclass(frozen=True)
class Splitting:
    val_fraction: float = 0.0
    val_by: str | None = None
    split: str | None = None  # the one part to write

    def __post_init__(self) -> None:
        if not (isinstance(self.val_fraction, Real | float) and 0 <= self.val_fraction < 1):
            raise DataError(f"`val_fraction` must be a number, 0 or more and below 1, not {self.val_fraction!r}")
        if self.split not in (None, *SPLITS):
            raise DataError(f"`split` {self.split!r} is not valid: expected {' or '.join(SPLITS)}")
        if not self.val_fraction and (self.val_by or self.split == "val"):
            raise DataError(f"{'`val_by`' if self.val_by else '`split` val'} needs `val_fraction`")

    def assign(self, outlines: Sequence[Outline], earlier: Sequence[Assignment]) -> list[Assignment]:
        """One for each of these episodes, which join the `earlier` ones."""
        groups = [self._group_of(outline) for outline in outlines]
        splits = {episode.group: episode.split for episode in earlier if self.val_by}
        if earlier and self.split:
            # The other part is another set, which may be appended to on other days. So each decides for itself.
            lots = {g: _lot(g if self.val_by else o.fingerprint) for o, g in zip(outlines, groups, strict=True)}
            held_out = [group for group, lot in lots.items() if lot < self.val_fraction and group not in splits]
        else:
            held_out = self._fill_the_fraction(groups, splits, earlier)
        splits |= dict.fromkeys(held_out, "val")
        return [
            Assignment(outline.fingerprint, group, splits.get(group, "train"))
            for outline, group in zip(outlines, groups, strict=True)
        ]

    def _fill_the_fraction(self, groups: list[str], splits: dict[str, str], earlier: Sequence[Assignment]) -> list[str]:
        """New groups go to `val`, in an order that their names alone decide, until it is nearest to the fraction."""
        sizes = Counter(group for group in groups if group not in splits)
        if self.val_fraction and not earlier and len(sizes) < 2:
            what = f"values of {self.val_by}" if self.val_by else "episodes"
            raise DataError(f"`val_fraction` needs two or more {what}")
        wanted = self.val_fraction * (len(earlier) + len(groups))
        count = [*(episode.split for episode in earlier), *map(splits.get, groups)].count("val")
        order = sorted(sizes, key=_lot)
        held_out: list[str] = []
        for group in order:
            leaves_training = earlier or len(held_out) < len(order) - 1
            if leaves_training and count + sizes[group] / 2 <= wanted:
                held_out.append(group)
                count += sizes[group]
        if self.val_fraction and not count and not earlier:
            return [min(order, key=sizes.__getitem__)]
        return held_out

    def _group_of(self, outline: Outline) -> str:
        if self.val_by is None:
            return safe_text(outline.stem)
        if (value := {**outline.labels, **outline.labels["metadata"]}.get(self.val_by)) is None:
            raise DataError(f"{outline.name} has no {self.val_by!r} to split by; add it with hex-flow-data label")
        return value if isinstance(value, str) else json.dumps(value, sort_keys=True)


def _lot(name: str) -> float:
    """From 0 to 1, evenly, and the same on any machine."""
    return int.from_bytes(hashlib.sha256(name.encode(errors="replace")).digest(), "big") / 2**256
