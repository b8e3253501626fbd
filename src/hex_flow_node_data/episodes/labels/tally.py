"""How attempts turned out, and how sure their success rate is."""

import json
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

_Z_95 = 1.959964  # 95% of a normal distribution lies within this many deviations


@dataclass(frozen=True)
class Tally:
    success: int = 0  # with no intervention
    assisted: int = 0  # a success in which a person took over
    failure: int = 0
    unlabelled: int = 0

    @property
    def attempts(self) -> int:
        """The episodes that have an outcome."""
        return self.success + self.assisted + self.failure

    @property
    def rate(self) -> float | None:
        """The share of attempts that succeeded without help."""
        return self.success / self.attempts if self.attempts else None

    @property
    def interval(self) -> tuple[float, float] | None:
        """Wilson's 95% interval of the rate, which also holds for few attempts and for a rate of 0 or 1."""
        if (rate := self.rate) is None:
            return None
        weight = _Z_95**2 / self.attempts
        centre = (rate + weight / 2) / (1 + weight)
        reach = math.sqrt(weight * rate * (1 - rate) + weight**2 / 4) / (1 + weight)
        return max(centre - reach, 0.0), min(centre + reach, 1.0)


def tally(episodes: Iterable[Mapping[str, Any]]) -> Tally:
    """Each episode is given by its labels, as in `Catalog.facts` or a row of `info --json`."""
    return Tally(**Counter(map(_result_of, episodes)))


def tally_by(episodes: Iterable[Mapping[str, Any]], key: str) -> dict[str | None, Tally]:
    """A tally for each value of a label or of an entry of the metadata. Episodes that lack it come last, under None."""
    groups: dict[str | None, list[Mapping[str, Any]]] = defaultdict(list)
    for labels in episodes:
        value = {**labels, **(labels.get("metadata") or {})}.get(key)
        groups[value if isinstance(value, str | None) else json.dumps(value)].append(labels)
    return {value: tally(groups[value]) for value in sorted(groups, key=lambda value: (value is None, value))}


def _result_of(labels: Mapping[str, Any]) -> str:
    outcome: str = labels.get("outcome") or "unlabelled"
    was_helped = any(segment["kind"] == "intervention" for segment in labels.get("segments") or ())
    return "assisted" if outcome == "success" and was_helped else outcome
