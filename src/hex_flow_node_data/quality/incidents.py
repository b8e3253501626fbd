"""Joins findings that have one cause, so that a stall is one line however many topics it touches."""

from collections.abc import Iterator
from dataclasses import replace

from ..robot.limb import PAUSE_NS
from .findings import Finding, Severity, covering, length_s, overlap_s

_SAME_TIME_S = PAUSE_NS / 1e9  # topics of different rates show one stall as silences that differ by up to this
_STALLS_LISTED = 3
_OF_ONE_CAUSE = ("gap", "short_stream", "clock_step")


def incidents_of(findings: list[Finding]) -> list[Finding]:
    incidents = [_joined(group) for group in _groups(_without_echoes(findings))]
    incidents = _folded(incidents, "note", 1, "hiccups cost no row")
    return _folded(incidents, "warning", _STALLS_LISTED, "short stalls")


def _folded(incidents: list[Finding], severity: Severity, listed: int, words: str) -> list[Finding]:
    """If there are more short silences of this severity than are `listed`, the longest stands for all."""
    short = [
        incident
        for incident in incidents
        if incident.severity == severity and incident.kind in ("gap", "unpaired") and incident.span
        if length_s(incident.span) <= _SAME_TIME_S
    ]
    if len(short) <= listed:
        return incidents
    longest, folded = max(short, key=lambda incident: length_s(incident.span)), set(short)
    detail = f"{len(short):,} {words}; this is the longest, {length_s(longest.span) * 1e3:.0f} ms"
    return [
        *(other for other in incidents if other not in folded),
        replace(_with_topics(longest, short), detail=detail),
    ]


def _without_echoes(findings: list[Finding]) -> Iterator[Finding]:
    """Samples that are unpaired because of a gap tell nothing more than the gap."""
    gaps: dict[str | None, list[Finding]] = {}
    for finding in findings:
        if finding.kind == "gap":
            gaps.setdefault(finding.topic, []).append(finding)
    for finding in findings:
        span = finding.span if finding.kind == "unpaired" else None
        causes = gaps.get(finding.topic, []) if span else []
        if not any(span and gap.span and gap.rank >= finding.rank and overlap_s(gap.span, span) >= 0 for gap in causes):
            yield finding


def _groups(findings: Iterator[Finding]) -> list[list[Finding]]:
    """Those of one kind at one time, and those that say the same of several topics."""
    timed: list[list[Finding]] = []
    alike: dict[tuple[object, ...], list[Finding]] = {}
    recent: list[list[Finding]] = []
    for finding in sorted(findings, key=lambda finding: finding.span.start_s if finding.span else 0):
        if not (span := finding.span) or finding.kind not in _OF_ONE_CAUSE:
            alike.setdefault((finding.kind, finding.severity, finding.detail, span), []).append(finding)
            continue
        recent = [
            group for group in recent if (first := group[0].span) and span.start_s - first.start_s <= _SAME_TIME_S
        ]
        if group := next((group for group in recent if _coincides(finding, group)), None):
            group.append(finding)
        else:
            timed.append([finding])
            recent.append(timed[-1])
    return [*timed, *alike.values()]


def _coincides(finding: Finding, group: list[Finding]) -> bool:
    if finding.kind != group[0].kind or not (span := finding.span):
        return False
    together = covering(member.span for member in group if member.span)
    touches = finding.kind == "clock_step" or overlap_s(span, together) >= 0
    return touches and abs(span.end_s - together.end_s) <= _SAME_TIME_S


def _joined(group: list[Finding]) -> Finding:
    """The gravest speaks for all."""
    gravest = max(group, key=lambda finding: (finding.rank, length_s(finding.span)))
    return _with_topics(gravest, group)


def _with_topics(finding: Finding, group: list[Finding]) -> Finding:
    others = dict.fromkeys(topic for member in group for topic in member.topics if topic != finding.topic)
    return replace(finding, other_topics=tuple(others))
