"""Findings about when messages came: gaps, order, clocks and pairing."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ..timing.pairing import Pairing, pair
from .findings import Finding, runs, spread_ms
from .survey import Survey, Track

# An offset above this is plainly another clock, which nobody would take for the recorder's.
_PLAINLY_OTHER_NS = 1e9


def _jitter_ns(track: Track) -> float:
    """The standard deviation of the intervals, as it would be without their outliers."""
    beats = np.diff(np.unique(track.times_ns)).astype(float) / (track.period_ns or 1)
    return 1.48 * track.period_ns * float(np.median(np.abs(beats - np.rint(beats).clip(1)))) if len(beats) else 0.0


def _sure_period_ns(track: Track) -> float:
    """A camera that gave two frames a minute apart has died, and has no period of a minute."""
    return track.period_ns if track.info.count >= 5 else 0.0


def _is_dead(survey: Survey, track: Track, silence_ns: float) -> bool:
    return track.info.kind != "actions" and silence_ns > max(survey.limits.dead_s * 1e9, 5 * _sure_period_ns(track))


def gaps(survey: Survey, track: Track) -> list[tuple[int, int]]:
    """The times of the samples before and after each gap."""
    times, period = np.unique(track.times_ns), track.period_ns
    if track.event_like or len(times) < 3:
        return []
    least = max((survey.limits.gap_periods - 1) * period, min(4 * _jitter_ns(track), 0.75 * period))
    lag = (times - times[0]) - period * np.arange(len(times))
    # A sample that is only late or early is made up for by its neighbours.
    return [
        (int(times[index]), int(times[index + 1]))
        for index in np.flatnonzero(np.diff(lag) > least).tolist()
        if lag[index + 1 : index + 4].min() - lag[max(index - 1, 0) : index + 1].max() > least / 2
    ]


def check_gaps(survey: Survey, track: Track) -> Iterator[Finding]:
    slack_ns = 3 * _jitter_ns(track) + 0.05 * track.period_ns
    found = gaps(survey, track)
    missing = sum(max(round((end_ns - start_ns) / track.period_ns) - 1, 1) for start_ns, end_ns in found)
    lengths_ns = [end_ns - start_ns for start_ns, end_ns in found if not _is_dead(survey, track, end_ns - start_ns)]
    share = missing / (missing + track.info.count)
    if track.info.kind == "video" and len(lengths_ns) > 2 and share > survey.limits.missing_share:
        yield Finding("gap", "error", track.name, survey.seconds(found[0][0]), f"{share:.0%} of the frames are missing")
    for start_ns, end_ns in found:
        length_ns = end_ns - start_ns
        periods = round(length_ns / track.period_ns)
        # A short pause off the topic's beat is its publisher being scheduled late, and spoils no pairing.
        hiccup = abs(length_ns - periods * track.period_ns) > slack_ns and length_ns <= 2e6 * survey.limits.tolerance_ms
        severity = (
            "error"
            if _is_dead(survey, track, length_ns)
            else "note"
            if hiccup and track.info.kind != "video"
            else "warning"
        )
        detail = f"{length_ns / 1e6:.1f} ms without a message: about {max(periods - 1, 1)} missing"
        yield Finding("gap", severity, track.name, survey.seconds(start_ns), detail)


def check_ends(survey: Survey, track: Track) -> Iterator[Finding]:
    if track.event_like:
        return
    first_ns, last_ns = int(track.times_ns.min()), int(track.times_ns.max())
    late_ns = first_ns - max(min(int(other.times_ns.min()) for other in survey.steady), survey.timeline.origin_ns)
    early_ns = max(int(other.times_ns.max()) for other in survey.steady) - last_ns
    manifest = survey.reader.manifest
    if track.info.key and manifest.get("ended") in ("stopped", "signal", "time_limit"):  # all may have fallen silent
        late_ns = max(late_ns, int(track.arrays["arrival_ns"][0]) - manifest.get("start_ns", 2**63))
        early_ns = max(early_ns, manifest.get("end_ns", 0) - int(track.arrays["arrival_ns"][-1]))
    for missing_ns, time_ns, words in (
        (late_ns, first_ns, "starts {:.2f} s late"),
        (early_ns, last_ns, "ends {:.2f} s early"),
    ):
        if missing_ns > max(survey.limits.short_s * 1e9, 3 * _sure_period_ns(track)):
            severity = "error" if _is_dead(survey, track, missing_ns) else "warning"
            yield Finding("short_stream", severity, track.name, survey.seconds(time_ns), words.format(missing_ns / 1e9))


def check_order(survey: Survey, track: Track) -> Iterator[Finding]:
    if survey.timeline.fits[track.name].clock == "none":
        return
    advance = np.diff(track.arrays["ts_ns"])
    for first, last in runs(advance == 0):
        yield Finding(
            "duplicate", "warning", track.name, survey.at(track, first), f"{last - first + 2} messages have one stamp"
        )
    wild = survey.timeline.wild[track.name]
    for index in wild.tolist():
        detail = f"the stamp {track.arrays['ts_ns'][index]} is far from its neighbours, so it is placed by arrival"
        yield Finding("backwards", "warning", track.name, survey.at(track, index), detail)
    for index in np.setdiff1d(np.flatnonzero(advance < 0), np.r_[wild, wild - 1]).tolist():
        detail = f"the stamp goes back by {-advance[index] / 1e6:.3f} ms"
        yield Finding("backwards", "warning", track.name, survey.at(track, index + 1), detail)


def _breach_s(survey: Survey, track: Track) -> float | None:
    """When an offset that was right at the start would be wrong by more than the tolerance."""
    skew = survey.timeline.fits[track.name].skew
    return round(survey.limits.tolerance_ms / 1e3 / abs(skew), 1) if skew else None


def _delay_ms(survey: Survey, track: Track) -> dict[str, float] | None:
    fit, arrival_ns = survey.timeline.fits[track.name], track.arrays["arrival_ns"]
    return None if fit.clock == "none" else spread_ms(arrival_ns - fit.convert(track.arrays["ts_ns"], arrival_ns))


def check_clock(survey: Survey, track: Track) -> Iterator[Finding]:
    fit, name, tolerance_ms = survey.timeline.fits[track.name], track.name, survey.limits.tolerance_ms
    alone = survey.timeline.shared  # then no conversion is made, and none can be wrong
    if fit.clock == "none" and not track.event_like:
        severity = "note" if track.info.arrival_only else "warning"
        yield Finding("clock_offset", severity, name, 0.0, "degraded: no usable stamp, so it is placed by arrival")
    if fit.clock == "recorder" and (delay := _delay_ms(survey, track)) and delay["min"] > tolerance_ms:
        detail = f"arrives {delay['min']:.1f} ms after its stamp: latency, or an offset that only --events can show"
        yield Finding("clock_offset", "warning" if delay["min"] > survey.limits.late_ms else "note", name, 0.0, detail)
    if fit.clock == "other":
        misleading = tolerance_ms * 1e6 < abs(fit.offset_ns) < _PLAINLY_OTHER_NS and not alone
        yield Finding(
            "clock_offset", "warning" if misleading else "note", name, 0.0, f"on another clock: {fit.describe()}"
        )
    if (breach_s := _breach_s(survey, track)) is not None:
        within = breach_s < np.ptp(track.times_ns) / 1e9
        detail = (
            f"drifts {fit.skew * 6e4:+.3f} ms a minute: a fixed offset alone would breach the {tolerance_ms:g} ms "
            f"tolerance after {breach_s:g} s{'' if within else ', which is past the end of this episode'}"
        )
        yield Finding(
            "clock_drift", "warning" if within and not alone else "note", name, breach_s if within else 0.0, detail
        )
    for step in fit.steps:
        what = (
            "pauses, which moves it" if step.paused else "was reset" if step.jump_ns < -_PLAINLY_OTHER_NS else "steps"
        )
        yield Finding(
            "clock_step",
            "warning",
            name,
            survey.at(track, step.index),
            f"its clock {what} by {step.jump_ns / 1e6:+.1f} ms",
        )


def pairing_of(survey: Survey, track: Track) -> Pairing | None:
    if survey.reference is None or track not in survey.observed:
        return None
    return pair(survey.tracks[survey.reference].times_ns, track.times_ns, survey.limits.tolerance_ms * 1e6)


def check_pairing(survey: Survey, track: Track) -> Iterator[Finding]:
    """The two ends are `short_stream`'s concern."""
    if (pairing := pairing_of(survey, track)) is None or survey.reference is None:
        return
    reference, missed = survey.tracks[survey.reference], pairing.reason == "too_far"
    beat_ns = track.period_ns / 2 + 3 * _jitter_ns(track) + 1e5
    faulty = missed & (np.abs(pairing.residual_ns) > beat_ns)
    for first, last in runs(faulty):
        detail = f"{last - first + 1} of {reference.name}'s samples have none within {survey.limits.tolerance_ms:g} ms"
        yield Finding("unpaired", "warning", track.name, survey.at(reference, first), detail)
    if (natural := np.flatnonzero(missed & ~faulty)).size:
        detail = f"{len(natural)} of {reference.name}'s samples fall between its own, which need {beat_ns / 1e6:.0f} ms"
        yield Finding("unpaired", "note", track.name, survey.at(reference, int(natural[0])), detail)


def measure(survey: Survey, track: Track) -> dict[str, Any]:
    fit, pairing = survey.timeline.fits[track.name], pairing_of(survey, track)
    return {
        "type": track.info.type,
        "count": track.info.count,
        "hz": round(1e9 / track.period_ns, 3) if track.period_ns else None,
        "event_like": track.event_like,
        "jitter_ms": None if track.event_like else round(_jitter_ns(track) / 1e6, 3),
        "delay_ms": _delay_ms(survey, track),
        "clock": fit.clock,
        "conversion": survey.timeline.conversions[track.name],
        "offset_ms": fit.offset_ns / 1e6 if fit.clock == "other" else None,
        "drift_ms_per_min": round(fit.skew * 6e4, 4) if fit.clock == "other" else None,
        "fixed_offset_breach_s": _breach_s(survey, track),
        "paired": int(pairing.matched.sum()) if pairing else None,
        "unmatched": int((~pairing.matched).sum()) if pairing else None,
        "residual_ms": spread_ms(np.abs(pairing.residual_ns[pairing.matched])) if pairing else None,
    }
