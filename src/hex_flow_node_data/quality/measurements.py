"""What `check` measures of each topic."""

from collections import Counter
from typing import TypedDict

import numpy as np

from ..timing.causality import step_responses_ns, tracking_lag_ns
from .causality_checks import lags_ns
from .clock_checks import breach_s, delay_ms
from .findings import spread_ms
from .loaded import LoadedEpisode
from .series import Series
from .timing_checks import pairing_of

Spread = dict[str, float] | None  # min, median, p95 and max


class _OfSomeTopics(TypedDict, total=False):
    resolution: str
    joints: int
    lineage: str
    linked: int
    sources: dict[str, int]
    lag_ms: Spread
    response_in: str | None
    response_ms: Spread
    response_method: str | None


class Measurements(_OfSomeTopics):
    """docs/checking.md explains each entry."""

    type: str
    count: int
    hz: float | None
    event_like: bool
    jitter_ms: float | None
    delay_ms: Spread
    clock: str
    conversion: str
    offset_ms: float | None
    drift_ms_per_min: float | None
    fixed_offset_breach_s: float | None
    paired: int | None
    unmatched: int | None
    residual_ms: Spread


def measure(episode: LoadedEpisode, whole: Series) -> Measurements:
    """The rhythm of a shared topic is that of its busiest publisher."""
    fit, pairing = episode.timeline.fits[whole.name], pairing_of(episode, whole)
    busiest = max(episode.publishers[whole.name], key=len)
    result = Measurements(
        type=episode.reader.topic(whole.name).type,
        count=len(whole),
        hz=round(1e9 / busiest.period_ns, 3) if busiest.period_ns else None,
        event_like=busiest.on_change,
        jitter_ms=None if busiest.on_change else round(busiest.jitter_ns / 1e6, 3),
        delay_ms=delay_ms(episode, whole),
        clock=fit.clock,
        conversion=episode.timeline.conversions[whole.name],
        offset_ms=fit.offset_ns / 1e6 if fit.clock == "other" else None,
        drift_ms_per_min=round(fit.skew * 6e4, 4) if fit.clock == "other" else None,
        fixed_offset_breach_s=breach_s(episode, whole),
        paired=int(pairing.matched.sum()) if pairing else None,
        unmatched=int((~pairing.matched).sum()) if pairing else None,
        residual_ms=spread_ms(np.abs(pairing.residual_ns[pairing.matched])) if pairing else None,
    )
    if (lags := lags_ns(episode, whole)) or whole.spec.is_command:
        links = episode.reader.lineages(whole.name)
        result["lineage"] = "unknown" if not lags else "linked" if len(lags) == len(whole) else "partial"
        result["linked"] = len(lags)
        result["sources"] = dict(Counter(link.source for link in links if link and link.source))
        result["lag_ms"] = spread_ms(list(lags.values()))
        state = episode.responses.get(whole.name)
        method, responses_ns = _responses_ns(whole, state) if state else (None, [])
        result["response_in"] = state.name if state else None
        result["response_ms"] = spread_ms(responses_ns)
        result["response_method"] = method if responses_ns else None
    if whole.joints is not None:
        result["joints"] = whole.joints.shape[1]
    return result


def _responses_ns(command: Series, state: Series) -> tuple[str, list[int]]:
    """The method, and how soon the joints answer: after each step, or, if the target flows, on the whole."""
    sent, measured = np.argsort(command.times_ns, kind="stable"), np.argsort(state.times_ns, kind="stable")
    targets = command.topic.arrays["jnt_pos"][sent].astype(float)
    streams = (command.times_ns[sent], targets, state.times_ns[measured], state.topic.arrays["jnt_pos"][measured])
    onsets_ns = step_responses_ns(*streams)
    flows = (np.diff(targets, axis=0) != 0).any(axis=1).sum() > max(len(sent) / 5, 20)
    if (flows or not onsets_ns) and (lag_ns := tracking_lag_ns(*streams)) is not None:
        return "tracking", [lag_ns]
    return "onset", onsets_ns
