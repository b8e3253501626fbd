"""Which episodes are for training, and which for validation."""

import hashlib
import json
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real

from ..episodes.outline import Outline
from ..episodes.safe_values import safe_text
from ..errors import DataError
from .plan import SPLITS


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

    def assign(self, outlines: Sequence[Outline], earlier: Mapping[str, list[str]]) -> dict[str, list[str]]:
        """Identity → group and split, for these episodes and the `earlier` ones, which keep theirs.

        Whole groups go to `val`, in an order that depends on their names alone, until it is nearest to the fraction.
        """
        groups = {o.identity: self._group_of(o) for o in outlines if o.identity not in earlier}
        known = {entry[0]: entry[1] for entry in earlier.values()} if self.val_by else {}
        sizes = Counter(group for group in groups.values() if group not in known)
        if self.val_fraction and not earlier and len(sizes) < 2:
            raise DataError(
                f"`val_fraction` needs two or more {f'values of {self.val_by}' if self.val_by else 'episodes'}"
            )
        wanted = self.val_fraction * (len(earlier) + len(groups))
        count = sum(split == "val" for _, split in earlier.values()) + sum(
            known.get(g) == "val" for g in groups.values()
        )
        order = sorted(sizes, key=lambda name: hashlib.sha256(name.encode(errors="replace")).digest())
        held: set[str] = set()
        for group in order:
            if (earlier or len(held) < len(order) - 1) and count + sizes[group] / 2 <= wanted:
                held.add(group)
                count += sizes[group]
        if self.val_fraction and not count and not earlier:
            held = {min(order, key=sizes.__getitem__)}
        new = {key: [group, known.get(group, "val" if group in held else "train")] for key, group in groups.items()}
        return {**earlier, **new}

    def _group_of(self, outline: Outline) -> str:
        if self.val_by is None:
            return safe_text(outline.stem)
        if (value := {**outline.labels, **outline.labels["metadata"]}.get(self.val_by)) is None:
            raise DataError(f"{outline.name} has no {self.val_by!r} to split by; add it with hex-flow-data label")
        return value if isinstance(value, str) else json.dumps(value, sort_keys=True)
