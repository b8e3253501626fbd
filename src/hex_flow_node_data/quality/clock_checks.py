"""Findings about stamps: their order, and the clock that they are on."""

from collections.abc import Iterator

import numpy as np

from .findings import Finding, Severity, runs, spread_ms
from .loaded import LoadedEpisode
from .series import Series

# An offset above this is plainly another clock, which nobody would take for the recorder's.
_PLAINLY_OTHER_NS = 1e9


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
    fit, arrays = episode.timeline.fits[whole.name], whole.topic.arrays
    arrival_ns = arrays["arrival_ns"]
    return None if fit.clock == "none" else spread_ms(arrival_ns - fit.convert(arrays["ts_ns"], arrival_ns))


def check_clock(episode: LoadedEpisode, whole: Series) -> Iterator[Finding]:
    fit, name, tolerance_ms = episode.timeline.fits[whole.name], whole.name, episode.limits.tolerance_ms
    is_converted = not episode.timeline.shared  # where no conversion is made, none can be wrong
    severity: Severity
    if fit.clock == "none" and not whole.on_change:
        severity = "warning" if whole.spec.stamped else "note"
        yield Finding("clock_offset", severity, name, 0.0, "degraded: no usable stamp, so it is placed by arrival")
    if fit.clock == "recorder" and (delay := delay_ms(episode, whole)) and delay["min"] > tolerance_ms:
        detail = f"arrives {delay['min']:.1f} ms after its stamp: latency, or an offset that only `events` can show"
        yield Finding("clock_offset", "warning" if delay["min"] > episode.limits.late_ms else "note", name, 0.0, detail)
    if fit.clock == "other":
        severity = "warning" if tolerance_ms * 1e6 < abs(fit.offset_ns) < _PLAINLY_OTHER_NS and is_converted else "note"
        yield Finding("clock_offset", severity, name, 0.0, f"on another clock: {fit.describe()}")
    if (after_s := breach_s(episode, whole)) is not None:
        within = after_s < np.ptp(whole.times_ns) / 1e9
        detail = (
            f"drifts {fit.skew * 6e4:+.3f} ms a minute: a fixed offset alone would breach the {tolerance_ms:g} ms "
            f"tolerance after {after_s:g} s{'' if within else ', which is past the end of this episode'}"
        )
        severity = "warning" if within and is_converted else "note"
        yield Finding("clock_drift", severity, name, after_s if within else 0.0, detail)
    for step in fit.steps:
        was_reset = step.jump_ns < -_PLAINLY_OTHER_NS
        what = "pauses, which moves it" if step.paused else "was reset" if was_reset else "steps"
        detail = f"its clock {what} by {step.jump_ns / 1e6:+.1f} ms"
        yield Finding.during("clock_step", "warning", name, episode.span_of(whole, step.index), detail)
