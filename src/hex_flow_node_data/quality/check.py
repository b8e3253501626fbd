"""Checks one episode, and episodes against each other."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import asdict
from typing import Any

import numpy as np

from ..episodes.reader import Reader
from ..errors import DataError, MissingExtraError, explain
from ..settings.thresholds import Thresholds
from ..timing.clocks import Events
from . import causality_checks, content_checks, timing_checks
from .findings import Finding, the_worst
from .survey import Survey, Track

Verdict = dict[str, Any]  # one episode of `check --json`

_TOPIC_CHECKS = (
    timing_checks.check_gaps,
    timing_checks.check_ends,
    timing_checks.check_order,
    timing_checks.check_clock,
    timing_checks.check_pairing,
    content_checks.check_pictures,
    content_checks.check_values,
    content_checks.check_joints,
    causality_checks.check_lineage,
)


def _verdict(path: str, findings: list[Finding], topics: dict[str, Any], reference: str | None = None) -> Verdict:
    listed = sorted(the_worst(findings), key=lambda finding: finding.at_s or 0)
    ok = all(finding.severity != "error" for finding in listed)
    return {"path": path, "ok": ok, "findings": [asdict(f) for f in listed], "reference": reference, "topics": topics}


def unreadable(path: str, error: Exception) -> Verdict:
    if isinstance(error, MissingExtraError):
        raise error
    return _verdict(path, [Finding("malformed", "error", None, None, explain(error))], {})


def judge(survey: Survey, path: str) -> Verdict:
    findings = [*survey.findings, *content_checks.check_file(survey)]
    topics = {}
    for name, track in survey.tracks.items():
        findings += [finding for check in _TOPIC_CHECKS for finding in check(survey, track)]
        topics[name] = timing_checks.measure(survey, track) | causality_checks.measure(survey, track) | _shape(track)
    return _verdict(path, findings, topics, survey.reference)


def check_episode(reader: Reader, path: str, limits: Thresholds, events: Mapping[str, Events]) -> Verdict:
    try:
        return judge(Survey(reader, limits, events), path)
    except DataError as error:
        return unreadable(path, error)


def _shape(track: Track) -> dict[str, Any]:
    if track.info.kind == "video":
        return {"resolution": f"{track.arrays['width'][0]}×{track.arrays['height'][0]}"}
    return {} if track.joints is None else {"joints": track.joints.shape[1]}


def compare(verdicts: list[Verdict], limits: Thresholds) -> None:
    """Adds an `inconsistent` finding wherever an episode differs from most; on a tie the earlier ones stand."""
    readable = [verdict for verdict in verdicts if verdict["topics"]]
    for name in dict.fromkeys(name for verdict in readable for name in verdict["topics"]):
        for verdict, finding in _differences(name, readable, limits):
            verdict["findings"].append(asdict(finding))
            verdict["ok"] &= finding.severity != "error"


def _differences(name: str, verdicts: list[Verdict], limits: Thresholds) -> Iterator[tuple[Verdict, Finding]]:
    having = [verdict for verdict in verdicts if name in verdict["topics"]]
    steady = [verdict for verdict in having if not verdict["topics"][name]["event_like"]]
    usual = Counter(name in verdict["topics"] for verdict in verdicts).most_common(1)[0][0]
    for verdict in verdicts:
        if (name in verdict["topics"]) != usual:
            dead = any((f["topic"], f["detail"]) == (name, content_checks.NOTHING_ARRIVED) for f in verdict["findings"])
            detail = (
                f"{'missing here' if usual else 'recorded here'}; {len(having)} of {len(verdicts)} episodes have it"
            )
            yield (
                verdict,
                Finding("inconsistent", "note" if not steady else "error" if dead else "warning", name, None, detail),
            )
    for key, title in (("joints", "joint count"), ("resolution", "resolution")):
        values = [(verdict, verdict["topics"][name][key]) for verdict in having if key in verdict["topics"][name]]
        for common, _ in Counter(value for _, value in values).most_common(1):
            for verdict, value in values:
                if value != common:
                    yield (
                        verdict,
                        Finding(
                            "inconsistent", "error", name, None, f"the {title} is {value}; in others it is {common}"
                        ),
                    )
    rates = [(verdict, hz) for verdict in steady if (hz := verdict["topics"][name]["hz"])]
    typical = float(np.quantile([hz for _, hz in rates] or [0], 0.5, method="higher"))
    for verdict, hz in rates:
        if abs(hz - typical) > limits.rate_share * typical:
            yield (
                verdict,
                Finding(
                    "inconsistent", "warning", name, None, f"the rate is {hz:.1f} Hz; in others it is {typical:.1f} Hz"
                ),
            )
