"""Findings about when messages came: gaps, short streams and pairing. `row_costs.py` weighs them."""

from collections.abc import Iterator

import numpy as np

from ...arrays import runs
from ...samples.stillness import Span
from ...timing.pairing import Pairing, pair
from ...timing.rhythm import missing_after, slower_rate
from ..episode import LoadedEpisode
from ..findings import Finding, Severity, covering
from ..series import Series

_DEAD_PERIODS, _SHORT_PERIODS = 5, 3  # a slow topic gets at least this many periods, whatever the threshold
_LEAP_NS = 3600e9  # no take has a longer pause


def _silence_severity(episode: LoadedEpisode, series: Series, silence_s: float) -> Severity:
    """A command may pause, and a frame on /tf may go out of sight. A sensor must go on."""
    may_pause = series.is_command or (series.columns and "jnt_pos" not in series.topic.arrays)
    is_dead = silence_s > max(episode.limits.dead_s, _DEAD_PERIODS * series.sure_period_ns / 1e9)
    return "error" if is_dead and not may_pause else "warning"


def check_gaps(episode: LoadedEpisode, series: Series) -> Iterator[Finding]:
    if series.on_change:
        return
    times_ns, brief, missing_in_trim = np.unique(series.times_ns), list[Span](), 0
    counts = missing_after(times_ns, series.period_ns)
    for index in np.flatnonzero(counts + 1 > max(episode.limits.gap_periods, 1)).tolist():
        (start_ns, end_ns), missing = times_ns[index : index + 2].tolist(), int(counts[index])
        span = episode.span(start_ns, end_ns)
        severity = _silence_severity(episode, series, episode.kept_s(span))
        detail = f"{series.prefix}{(end_ns - start_ns) / 1e6:.1f} ms without a message: about {missing} missing"
        if end_ns - start_ns > _LEAP_NS:
            severity = severity if episode.within_trim(times_ns[index : index + 2]).all() else "note"
            detail = (
                f"time leaps by {(end_ns - start_ns) / 3600e9:,.1f} hours, as when a clock is set; trim to either side"
            )
        yield Finding.during("gap", severity, series.name, span, detail)
        if severity == "warning" and episode.kept_s(span) > 0:
            brief.append(span)
            missing_in_trim += min(missing, round(episode.kept_s(span) * 1e9 / series.period_ns))
    if series.spec.is_image and len(brief) > 2:
        share = missing_in_trim / max(missing_in_trim + episode.within_trim(series.times_ns).sum(), 1)
        if share > episode.limits.missing_share:
            rate = None if series.hz else slower_rate(times_ns)
            hint = f", unless it sends {rate} a second: then give it `hz: {rate}` under topics in the robot file"
            detail = f"{share:.0%} of the frames are missing{hint if rate else ''}"
            yield Finding("gap", "warning" if rate else "error", series.name, covering(brief).start_s, detail)


def check_ends(episode: LoadedEpisode, series: Series) -> Iterator[Finding]:
    if series.on_change:
        return
    first_ns, last_ns = int(series.times_ns.min()), int(series.times_ns.max())
    late_ns = first_ns - max(min(int(other.times_ns.min()) for other in episode.steady), episode.timeline.origin_ns)
    early_ns = max(int(other.times_ns.max()) for other in episode.steady) - last_ns
    manifest, arrival_ns = episode.reader.manifest, series.topic.arrays["arrival_ns"]
    if series.spec.key and manifest.get("ended") in ("stopped", "signal", "time_limit"):  # all may have fallen silent
        pace = min(episode.timeline.pace, 1)  # a slow simulator leaves out little in a long wait
        late_ns = max(late_ns, round((int(arrival_ns[0]) - manifest.get("start_ns", 2**63)) * pace))
        early_ns = max(early_ns, round((manifest.get("end_ns", 0) - int(arrival_ns[-1])) * pace))
    for missing_ns, time_ns, span, words in (
        (late_ns, first_ns, episode.span(first_ns - late_ns, first_ns), "starts {:.2f} s late"),
        (early_ns, last_ns, episode.span(last_ns, last_ns + early_ns), "ends {:.2f} s early"),
    ):
        if missing_ns > max(episode.limits.short_s * 1e9, _SHORT_PERIODS * series.sure_period_ns):
            severity = _silence_severity(episode, series, episode.kept_s(span) if episode.trim else missing_ns / 1e9)
            detail = series.prefix + words.format(missing_ns / 1e9)
            yield Finding("short_stream", severity, series.name, episode.seconds(time_ns), detail, span)


def pairing_of(episode: LoadedEpisode, series: Series) -> Pairing | None:
    if episode.reference is None or series.on_change or series.is_command:
        return None
    return pair(episode.topics[episode.reference].times_ns, series.times_ns, episode.limits.tolerance_ms * 1e6)


def check_pairing(episode: LoadedEpisode, series: Series) -> Iterator[Finding]:
    """The two ends are `short_stream`'s concern."""
    if (pairing := pairing_of(episode, series)) is None or episode.reference is None:
        return
    reference, missed = episode.topics[episode.reference], pairing.reason == "too_far"
    beat_ns = series.period_ns / 2 + 3 * series.jitter_ns + 1e5
    faulty = missed & (np.abs(pairing.residual_ns) > beat_ns)
    samples = f"of {reference.name}'s samples"
    for first, last in runs(faulty):
        detail = f"{series.prefix}{last - first + 1} {samples} have none within {episode.limits.tolerance_ms:g} ms"
        yield Finding.during("unpaired", "warning", series.name, episode.span_of(reference, first, last), detail)
    if (natural := np.flatnonzero(missed & ~faulty)).size:
        detail = f"{series.prefix}{len(natural)} {samples} fall between its own, which need {beat_ns / 1e6:.0f} ms"
        yield Finding("unpaired", "note", series.name, episode.seconds(reference.times_ns[natural[0]]), detail)
