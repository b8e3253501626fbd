"""Makes an episode's training rows, and weighs each finding by what it does to them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from ..arrays import Flags
from ..errors import DataError
from ..robot.description import STATE
from ..robot.episode import MismatchError
from ..robot.limb import PAUSE_NS
from ..samples.alignment import sample_table
from ..samples.faults import RowFault
from ..samples.stillness import Span
from ..samples.table import SampleTable
from ..timing.rhythm import nominal_rate
from .episode import LoadedEpisode
from .findings import Finding, Severity, counted, length_s, overlap_s

SILENCES = ("gap", "short_stream", "unpaired")
_ROUNDING_S = 1e-3  # times in findings are rounded
_FINDING_OF_FAULT: dict[str, tuple[str, Severity]] = {
    "long_hold": ("gap", "warning"),
    "lost_command": ("gap", "error"),
    "slow_camera": ("gap", "error"),
    "missing_end": ("short_stream", "error"),
    "missing_most": ("short_stream", "error"),
    "stray_value": ("jump", "error"),
    "frozen_state": ("frozen", "warning"),
    "no_command": ("no_rows", "warning"),
    "unsure_clock": ("clock_offset", "warning"),
}


@dataclass(frozen=True)
class Rows:
    table: SampleTable | None
    refusal: str | None = None  # why an export would stop at this episode
    needs: str | None = None  # why an export needs an option, which the table was made with
    is_mismatch: bool = False  # the refusal is that the robot names what the episode lacks


def make_rows(episode: LoadedEpisode, needs: str | None) -> Rows:
    try:
        table = sample_table(episode, episode.reader.facts, episode.recipe)
    except DataError as error:
        return Rows(None, needs or str(error), is_mismatch=isinstance(error, MismatchError))
    return Rows(table, table.refusal, needs or table.needs)


def held_for_loss(episode: LoadedEpisode, table: SampleTable, topic: str) -> Flags:
    """The rows that hold a topic because a message is missing, and not because it is slower than the rows."""
    pick = table.observed[topic].pick
    period_ns = max((part.period_ns for part in episode.publishers.get(topic, ()) if not part.on_change), default=0)
    is_slower = topic != table.reference and period_ns > 0 and nominal_rate(1e9 / period_ns) < table.fps
    return pick.held & (np.abs(pick.residual_ns) > period_ns) if is_slower else pick.held


def weigh(episode: LoadedEpisode, rows: Rows, findings: list[Finding]) -> list[Finding]:
    """What costs no row becomes a note, and what spoils rows says so."""
    findings = [_outside_trim(episode, finding) or _by_cost(episode, rows.table, finding) for finding in findings]
    if rows.table:
        for fault in rows.table.faults:
            findings = list(_with_fault(findings, fault))
    if rows.table is None and rows.refusal and all(finding.severity != "error" for finding in findings):
        findings.append(Finding("no_rows", "warning", None, None, f"it cannot be exported: {rows.refusal}"))
    return findings


def _as_note(finding: Finding, why: str) -> Finding:
    return replace(finding, severity="note", detail=f"{finding.detail}; {why}")


def _outside_trim(episode: LoadedEpisode, finding: Finding) -> Finding | None:
    if not (finding.span and episode.trim):
        return None
    # These begin at the last sound message, which a trim may keep.
    only_touches = finding.kind in ("frozen", "gap") and finding.span.start_s >= episode.trim.end_s
    return _as_note(finding, "outside the trim") if episode.kept_s(finding.span) < 0 or only_touches else None


def _by_cost(episode: LoadedEpisode, table: SampleTable | None, finding: Finding) -> Finding:
    name, span = finding.topic, finding.span
    if table and finding.kind == "gap" and not span and name in table.observed:  # many of its frames are missing
        is_harmless = held_for_loss(episode, table, name).mean() <= episode.limits.held_share
        return _as_note(finding, f"rows at {table.fps:g} fps do not need them") if is_harmless else finding
    if not (table and name and span and finding.kind in SILENCES and finding.severity == "warning"):
        return finding
    if name in table.commands:
        # A command holds while it is silent. If the joints go on moving, the table has a fault.
        is_harmless = finding.kind != "unpaired" and (STATE in table.features or length_s(span) <= PAUSE_NS / 1e9)
        before_rows = Span(span.start_s, min(span.end_s, episode.seconds(table.time_ns[0])))
        if is_harmless and episode.kept_s(before_rows) > PAUSE_NS / 1e9:
            return _as_note(finding, "rows begin only then")
    elif name in table.observed and finding.kind != "short_stream":
        start_ns, end_ns = (episode.timeline.origin_ns + round(seconds * 1e9) for seconds in span)
        margin_ns = round(_ROUNDING_S * 1e9)
        first, end = np.searchsorted(table.time_ns, (start_ns - margin_ns, end_ns + margin_ns))
        if (held := int(held_for_loss(episode, table, name)[first:end].sum())) and finding.kind == "gap":
            return replace(finding, detail=f"{finding.detail}; held in {counted(held, 'row')}")
        is_harmless = not held
    else:
        is_harmless = episode.kept_s(span) <= PAUSE_NS / 1e9
    return _as_note(finding, "it costs no row") if is_harmless else finding


def _with_fault(findings: list[Finding], fault: RowFault) -> Iterator[Finding]:
    """The fault takes the place of the finding that shows its cause, or else is a finding of its own."""
    span = Span(round(fault.start_s, 4), round(fault.end_s, 4))
    own = Finding.during(*_FINDING_OF_FAULT[fault.kind], fault.topic, span, fault.detail)
    causes = ("gap", "short_stream") if own.kind in SILENCES else ("frozen",) if own.kind == "frozen" else ()
    overlaps = {
        finding: overlap_s(finding.span, span)
        for finding in findings
        if finding.topic == fault.topic and finding.kind in causes and finding.span
    }
    cause = max(overlaps, key=overlaps.__getitem__, default=None)
    if cause is None or overlaps[cause] <= 0 or fault.kind == "slow_camera":
        yield from (*findings, own)
        return
    # A dead sensor is an error for its own reason, which no option settles.
    merged = cause if cause.severity == "error" else replace(cause, severity=own.severity, detail=fault.detail)
    yield from (merged if finding is cause else finding for finding in findings)
