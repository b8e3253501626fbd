"""Makes an episode's training rows, and weighs each finding by what it does to them."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from ..episodes.selection import TopicChoice
from ..errors import DataError
from ..messages.spec import Role
from ..samples import commands
from ..samples.aligning import sample_table
from ..samples.choosing import in_force_within
from ..samples.faults import RowFault
from ..samples.on_change import PAUSE_NS
from ..samples.picking import Flags
from ..samples.recipe import STATE, Recipe
from ..samples.stillness import Span
from ..samples.table import SampleTable
from ..samples.vectors import Fields
from ..timing.rhythm import nominal_rate
from .findings import Finding, counted, length_s, overlap_s
from .loaded import LoadedEpisode

SILENCES = ("gap", "short_stream", "unpaired")
_ROUNDING_S = 1e-3  # times in findings are rounded


@dataclass(frozen=True)
class Rows:
    table: SampleTable | None
    refusal: str | None = None  # why an export would stop at this episode
    needs: str | None = None  # why an export needs an option, which the table was made with


def make_rows(episode: LoadedEpisode) -> Rows:
    def rows(recipe: Recipe, needs: str | None = None) -> Rows:
        table = sample_table(episode.reader, episode.reader.facts, recipe, None, episode.loaded, episode.timeline)
        return Rows(table, next((fault.detail for fault in table.faults if fault.stops_export), None), needs)

    try:
        return rows(episode.recipe)
    except DataError as error:
        first_refusal = str(error)
    try:
        fallback = _fallback(episode)
        return Rows(None, first_refusal) if fallback == episode.recipe else rows(fallback, first_refusal)
    except DataError as error:
        return Rows(None, str(error))


def _fallback(episode: LoadedEpisode) -> Recipe:
    """The recipe with the options that a healthy episode may need: it has no commands, no camera, or no joints."""
    recipe, specs = episode.recipe, episode.reader.specs
    numeric = {name: f for name, topic in episode.loaded.items() if any(f := Fields(topic, recipe.topic(name)))}
    listed: dict[str, list[str]] = {}
    if not any(specs[name].is_command for name in numeric):
        listed["actions"] = []
    if not any(spec.role is Role.COLOR for spec in specs.values()):
        listed["video"] = [name for name, spec in specs.items() if spec.is_image]
        sensors = [whole.name for whole in episode.observed if whole.name in numeric]
        if not listed["video"] and not any("jnt_pos" in numeric[name] for name in sensors):
            listed["sensors"] = sensors
    driven = [
        f"{name}={field}" for name, f in numeric.items() if specs[name].is_command for field in _driven(episode, f)
    ]
    choice = TopicChoice({**listed, **recipe.choice.listed})
    return replace(recipe, choice=choice, action_field=recipe.action_field or tuple(driven))


def _driven(episode: LoadedEpisode, command: Fields) -> list[str]:
    """The fields that a command drives by, if they are not those that the default takes."""
    reader = episode.reader
    start_s, end_s = reader.facts.get("trim") or (-np.inf, np.inf)
    used = in_force_within(command.topic, (reader.time_ns(start_s), reader.time_ns(end_s)))
    mode = commands.control_mode(command, used, reader.start_ns)
    with suppress(DataError):
        commands.refuse_if_ignored(command, commands.action_vectors(command, mode, []), mode)
        return []
    return list(commands.FIELDS_OF_MODE.get(mode or "", [name for name in command if name != "ctrl_mode"]))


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
    return _as_note(finding, "outside the trim") if episode.kept_s(finding.span) < 0 else None


def _by_cost(episode: LoadedEpisode, table: SampleTable | None, finding: Finding) -> Finding:
    name, span = finding.topic, finding.span
    if not (table and name and span and finding.kind in SILENCES and finding.severity == "warning"):
        return finding
    if name in table.commands:
        # A command holds while it is silent. If the joints go on moving, the table has a fault.
        is_harmless = finding.kind != "unpaired" and (STATE in table.features or length_s(span) <= PAUSE_NS / 1e9)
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
    """The fault takes the place of the silence that causes it, or else is a finding of its own."""
    span = Span(round(fault.start_s, 4), round(fault.end_s, 4))
    kind = "short_stream" if fault.kind == "missing_end" else "gap"
    own = Finding.during(kind, "warning" if fault.kind == "long_hold" else "error", fault.topic, span, fault.detail)
    overlaps = {
        finding: overlap_s(finding.span, span)
        for finding in findings
        if finding.topic == fault.topic and finding.kind in ("gap", "short_stream") and finding.span
    }
    cause = max(overlaps, key=overlaps.__getitem__, default=None)
    if cause is None or overlaps[cause] <= 0 or fault.kind == "slow_camera":
        yield from (*findings, own)
        return
    # A dead sensor is an error for its own reason, which no option settles.
    merged = cause if cause.severity == "error" else replace(cause, severity=own.severity, detail=fault.detail)
    yield from (merged if finding is cause else finding for finding in findings)
