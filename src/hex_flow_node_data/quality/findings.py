"""What a check can find."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

SEVERITIES = ("note", "warning", "error")
_LISTED = 10


@dataclass(frozen=True)
class Finding:
    kind: str
    severity: str
    topic: str | None
    at_s: float | None  # from the start of the episode
    detail: str


def runs(mask: NDArray[np.bool_]) -> list[tuple[int, int]]:
    """The first and last index of each run of True."""
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False))
    return list(zip(edges[::2].tolist(), (edges[1::2] - 1).tolist(), strict=True))


def the_worst(findings: list[Finding]) -> Iterator[Finding]:
    """Ten of each kind and topic at most, the gravest first; one more finding stands for the rest."""
    groups: dict[tuple[str, str | None], list[Finding]] = {}
    for finding in findings:
        groups.setdefault((finding.kind, finding.topic), []).append(finding)
    for group in groups.values():
        group.sort(key=lambda finding: -SEVERITIES.index(finding.severity))
        yield from group[:_LISTED]
        if rest := group[_LISTED:]:
            yield Finding(rest[0].kind, rest[0].severity, rest[0].topic, rest[0].at_s, f"and {len(rest)} more like it")


def spread_ms(values_ns: NDArray[np.int64] | list[int]) -> dict[str, float] | None:
    if not len(values_ns):
        return None
    quantiles = np.quantile(np.asarray(values_ns) / 1e6, (0, 0.5, 0.95, 1))
    return {
        name: round(float(value), 3) for name, value in zip(("min", "median", "p95", "max"), quantiles, strict=True)
    }
