"""What a check can find."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Literal, TypedDict

import numpy as np
from numpy.typing import NDArray

from ..samples.stillness import Span
from ..terminal import with_flags

Severity = Literal["note", "warning", "error"]
SEVERITIES: tuple[Severity, ...] = ("note", "warning", "error")
_LISTED = 10  # of one kind and topic; more would tell nothing new


class FindingJson(TypedDict):
    """A finding or an incident of `check --json`."""

    kind: str
    severity: Severity
    topic: str | None  # the first of `topics`
    at_s: float | None  # from the episode's start
    detail: str
    end_s: float | None  # None if no trim could cut it out
    topics: list[str]


@dataclass(frozen=True)
class Finding:
    kind: str
    severity: Severity
    topic: str | None
    at_s: float | None  # on the common clock, from the start of the episode
    detail: str
    span: Span | None = None  # the time that it spoils; None: the whole episode, however that is trimmed
    other_topics: tuple[str, ...] = ()

    @classmethod
    def during(cls, kind: str, severity: Severity, topic: str | None, span: Span, detail: str) -> "Finding":
        return cls(kind, severity, topic, span.start_s, detail, span)

    @property
    def rank(self) -> int:
        return SEVERITIES.index(self.severity)

    @property
    def topics(self) -> list[str]:
        return [self.topic, *self.other_topics] if self.topic else []

    def to_json(self) -> FindingJson:
        return FindingJson(
            kind=self.kind,
            severity=self.severity,
            topic=self.topic,
            at_s=self.at_s,
            detail=with_flags(self.detail),
            end_s=self.span.end_s if self.span else None,
            topics=self.topics,
        )


def overlap_s(a: Span, b: Span) -> float:
    """Negative if they lie apart."""
    return min(a.end_s, b.end_s) - max(a.start_s, b.start_s)


def length_s(span: Span | None) -> float:
    return span.end_s - span.start_s if span else 0.0


def covering(spans: Iterable[Span]) -> Span:
    starts, ends = zip(*spans, strict=True)
    return Span(min(starts), max(ends))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def some_of(names: list[str], shown: int = 3) -> str:
    rest = len(names) - shown
    return ", ".join(names) if rest <= 1 else f"{', '.join(names[:shown])} and {rest} more"


def the_worst(findings: Iterable[Finding]) -> list[Finding]:
    """The ten gravest of each kind and topic, in the order of time. After them, one finding stands for each rest."""
    groups: dict[tuple[str, str | None], list[Finding]] = {}
    for finding in sorted(findings, key=lambda finding: (-finding.rank, -length_s(finding.span))):
        groups.setdefault((finding.kind, finding.topic), []).append(finding)
    listed = sorted((finding for group in groups.values() for finding in group[:_LISTED]), key=lambda f: f.at_s or 0)
    rests = [group[_LISTED:] for group in groups.values()]
    return listed + [replace(rest[0], detail=f"and {len(rest)} more like it") for rest in rests if rest]


def spread_ms(values_ns: NDArray[np.int64] | list[int]) -> dict[str, float] | None:
    if not len(values_ns):
        return None
    quantiles = np.quantile(np.asarray(values_ns) / 1e6, (0, 0.5, 0.95, 1))
    return {
        name: round(float(value), 3) for name, value in zip(("min", "median", "p95", "max"), quantiles, strict=True)
    }
