"""Findings about stamps: their order, and the clock that they are on."""

from collections.abc import Iterator

import numpy as np

from ...arrays import runs
from ..episode import LoadedEpisode
from ..findings import Finding, Severity, spread_ms
from ..series import Series


def check_order(episode: LoadedEpisode, series: Series) -> Iterator[Finding]:
    if episode.timeline.fits[series.name].clock == "none":
        return
    ts_ns, name = series.topic.arrays["ts_ns"], series.name
    advance = np.diff(ts_ns)
    for first, last in runs(advance == 0):
        detail = f"{series.prefix}{last - first + 2} messages have one stamp"
        yield Finding.during("duplicate", "warning", name, episode.span_of(series, first, last + 1), detail)
    wild = np.flatnonzero(np.isin(ts_ns, episode.loaded[name].arrays["ts_ns"][episode.timeline.wild[name]]))
    for index in wild.tolist():
        detail = f"the stamp {ts_ns[index]} is far from its neighbours, so it is placed by arrival"
        yield Finding.during("backwards", "warning", name, episode.span_of(series, index), detail)
    for index in np.setdiff1d(np.flatnonzero(advance < 0), np.r_[wild, wild - 1]).tolist():
        detail = f"{series.prefix}the stamp goes back by {-advance[index] / 1e6:.3f} ms"
        yield Finding.during("backwards", "warning", name, episode.span_of(series, index + 1), detail)


def breach_s(episode: LoadedEpisode, whole: Series) -> float | None:
    """When an offset that was right at the start would be wrong by more than the tolerance."""
    skew = episode.timeline.fits[whole.name].skew
    return round(episode.limits.tolerance_ms / 1e3 / abs(skew), 1) if skew else None


def delay_ms(episode: LoadedEpisode, whole: Series) -> dict[str, float] | None:
    return (
        None if episode.timeline.fits[whole.name].clock == "none" else spread_ms(episode.timeline.delays_ns(whole.name))
    )


def check_clock(episode: LoadedEpisode, whole: Series) -> Iterator[Finding]:
    """What has been corrected is a note. A lag that leaves the rows in doubt is among their faults."""
    timeline, name, tolerance_ms = episode.timeline, whole.name, episode.limits.tolerance_ms
    fit, is_told = timeline.fits[name], timeline.stamps[name].told
    if fit.clock == "none" and not (whole.on_change or is_told):
        severity: Severity = "warning" if whole.spec.stamped and whole.topic.arrays["ts_ns"].any() else "note"
        yield Finding("clock_offset", severity, name, 0.0, "degraded: no usable stamp, so it is placed by arrival")
    if fit.clock == "recorder" and not is_told and (delay := delay_ms(episode, whole)) and delay["min"] > tolerance_ms:
        is_late = delay["min"] > episode.limits.late_ms and name in timeline.in_doubt(
            {one.name for one in episode.steady}, 0
        )
        detail = f"arrives {delay['min']:.1f} ms after its stamp: latency, or a clock that is behind"
        yield Finding("clock_offset", "warning" if is_late else "note", name, 0.0, detail)
    if fit.pace:
        yield Finding("clock_drift", "note", name, 0.0, f"its clock {fit.speed()}, as a simulator's may")
    elif fit.clock == "other":
        yield Finding("clock_offset", "note", name, 0.0, f"on another clock: {fit.describe()}")
    if not fit.pace and (after_s := breach_s(episode, whole)) is not None:
        detail = (
            f"its clock {'loses' if fit.skew > 0 else 'gains'} {abs(fit.skew) * 6e4:.1f} ms a minute, which is "
            f"corrected: a fixed offset alone would breach the {tolerance_ms:g} ms tolerance after {after_s:g} s"
        )
        yield Finding("clock_drift", "note", name, 0.0, detail)
    for step in fit.steps:
        what = "was set back" if step.jump_ns < 0 else "was set forward"
        amount = (
            f"{abs(step.jump_ns) / 1e9:,.1f} s" if abs(step.jump_ns) >= 1e9 else f"{abs(step.jump_ns) / 1e6:.0f} ms"
        )
        yield Finding.during(
            "clock_step", "warning", name, episode.span_of(whole, step.index), f"its clock {what} by {amount}"
        )
