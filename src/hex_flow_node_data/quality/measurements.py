"""What `check` measures of each topic."""

from collections import Counter
from typing import TypedDict

import numpy as np

from ..robot.limb import Limb
from ..timing.causality import step_responses_ns, tracking_lag_ns
from ..timing.rhythm import period_ns
from .checks.clocks import breach_s, delay_ms
from .checks.lineage import lags_ns
from .checks.timing import pairing_of
from .episode import LoadedEpisode
from .findings import spread_ms
from .series import Series

Spread = dict[str, float] | None  # min, median, p95 and max


class _OfSomeTopics(TypedDict, total=False):
    resolution: str
    joints: int
    lineage: str  # of a command: linked, partial or unknown
    linked: int  # how many name an observation…
    sources: dict[str, int]  # …and how many each topic
    lag_ms: Spread  # from that observation
    response_in: str | None  # the state that answers it…
    response_ms: Spread  # …and how soon
    response_method: str | None  # onset or tracking


class Measurements(_OfSomeTopics):
    """One topic of `check --json`. Its rhythm is that of acquisition."""

    type: str
    count: int
    hz: float | None
    event_like: bool  # it is sent on change
    jitter_ms: float | None
    delay_ms: Spread  # from acquisition to arrival
    clock: str  # recorder, other or none
    conversion: str  # what was done about that, in words
    offset_ms: float | None  # of another clock
    drift_ms_per_min: float | None
    fixed_offset_breach_s: float | None  # when the offset alone would breach the tolerance
    paired: int | None  # with the episode's reference
    unmatched: int | None
    residual_ms: Spread


def measure(episode: LoadedEpisode, whole: Series) -> Measurements:
    """The rhythm of a shared topic is that of its busiest publisher."""
    fit, pairing = episode.timeline.fits[whole.name], pairing_of(episode, whole)
    busiest = max(episode.publishers[whole.name], key=len)
    period = busiest.period_ns
    if not fit.pace and any(other.pace for other in episode.timeline.fits.values()):  # it keeps real time
        period = period_ns(busiest.topic.arrays["arrival_ns"])
    result = Measurements(
        type=episode.reader.topic(whole.name).type,
        count=len(whole),
        hz=round(1e9 / period, 3) if period else None,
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
    if (lags := lags_ns(episode, whole)) or whole.is_command:
        links = episode.reader.lineages(whole.name)
        result["lineage"] = "unknown" if not lags else "linked" if len(lags) == len(whole) else "partial"
        result["linked"] = len(lags)
        result["sources"] = dict(Counter(link.source for link in links if link and link.source))
        result["lag_ms"] = spread_ms(list(lags.values()))
        limbs = (limb for limb in episode.limbs if limb.part.kind == "position")
        limb = next((one for one in limbs if any(c.topic == whole.name for c in one.target_of.values())), None)
        method, responses_ns = _responses_ns(limb) if limb else (None, [])
        result["response_in"] = next(iter(limb.target_of)).topic if limb else None
        result["response_ms"] = spread_ms(responses_ns)
        result["response_method"] = method if responses_ns else None
    if (fields := episode.fields.get(whole.name)) and "jnt_pos" in fields:
        result["joints"] = fields.width("jnt_pos")
    return result


def _responses_ns(limb: Limb) -> tuple[str, list[int]]:
    """The method, and how soon the joints answer: after each step, or, if the target flows, on the whole."""
    sent, measured = ([limb.tracks[column] for column in side] for side in (limb.target_of.values(), limb.target_of))
    targets, positions = (np.stack([track.at(side[0].times_ns) for track in side], 1) for side in (sent, measured))
    streams = (sent[0].times_ns, targets, measured[0].times_ns, positions)
    onsets_ns = step_responses_ns(*streams)
    flows = (np.diff(targets, axis=0) != 0).any(axis=1).sum() > max(len(targets) / 5, 20)
    if (flows or not onsets_ns) and len(positions) and (lag_ns := tracking_lag_ns(*streams)) is not None:
        return "tracking", [lag_ns]
    return "onset", onsets_ns
