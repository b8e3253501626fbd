"""From observation to command, and from command to response."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..timing.causality import step_responses_ns, tracking_lag_ns
from ..timing.pairing import pair
from .findings import Finding, spread_ms
from .survey import Survey, Track

_BEFORE_TAKE_NS = 5e9


def lags_ns(survey: Survey, track: Track) -> dict[int, int]:
    """Command → the time since the observation that it names, for those that name a recorded topic."""
    by_source: dict[str, list[tuple[int, int]]] = {}
    for index, link in enumerate(survey.reader.lineages(track.name)):
        if link and link.source_ts_ns is not None and (source := survey.reader.topic_named(link.source)):
            by_source.setdefault(source, []).append((index, link.source_ts_ns))
    lags: dict[int, int] = {}
    for source, links in by_source.items():
        indexes, named_ns = np.array(links, np.int64).T
        observed = survey.tracks[source]
        # The observation may be from before the take. Its nearest neighbour lends its clock conversion.
        near = pair(named_ns, observed.arrays["ts_ns"], np.inf)
        seen_ns = observed.times_ns[near.index] - near.residual_ns
        real = np.abs(near.residual_ns) <= _BEFORE_TAKE_NS
        lags.update(zip(indexes[real].tolist(), (track.times_ns[indexes] - seen_ns)[real].tolist(), strict=True))
    return lags


def check_lineage(survey: Survey, track: Track) -> Iterator[Finding]:
    seen: set[int | str] = set()
    for index, link in enumerate(survey.reader.lineages(track.name)):
        if link and link.command_id is not None:
            if link.command_id in seen:
                detail = f"the command id {link.command_id!r} is used again"
                yield Finding("duplicate", "warning", track.name, survey.at(track, index), detail)
            seen.add(link.command_id)
    lags, links = lags_ns(survey, track), survey.reader.lineages(track.name)
    if stray := [
        (index, link.source) for index, link in enumerate(links) if link and link.source and index not in lags
    ]:
        detail = f"{len(stray)} commands name an observation that is not in the episode, the first of {stray[0][1]}"
        yield Finding("unpaired", "warning", track.name, survey.at(track, stray[0][0]), detail)
    for index, lag_ns in lags.items():
        if lag_ns < -survey.limits.tolerance_ms * 1e6:
            detail = f"a command is {-lag_ns / 1e6:.1f} ms older than the observation that it names"
            yield Finding("backwards", "warning", track.name, survey.at(track, index), detail)


def measure(survey: Survey, track: Track) -> dict[str, Any]:
    lags = lags_ns(survey, track)
    if track.info.kind != "actions" and not lags:
        return {}
    sources = Counter(link.source for link in survey.reader.lineages(track.name) if link and link.source)
    result: dict[str, Any] = {
        "lineage": "unknown" if not lags else "linked" if len(lags) == track.info.count else "partial",
        "linked": len(lags),
        "sources": dict(sources),
        "lag_ms": spread_ms(list(lags.values())),
        "response_in": None,
        "response_ms": None,
        "response_method": None,
    }
    state = survey.state_of(track)
    if state is None or (targets := track.joints) is None or (positions := state.joints) is None:
        return result
    sent, measured = np.argsort(track.times_ns, kind="stable"), np.argsort(state.times_ns, kind="stable")
    streams = (track.times_ns[sent], targets[sent], state.times_ns[measured], positions[measured])
    method, responses = "onset", step_responses_ns(*streams)
    flowing = (np.diff(streams[1], axis=0) != 0).any(axis=1).sum() > max(len(sent) / 5, 20)
    if (flowing or not responses) and (lag_ns := tracking_lag_ns(*streams)) is not None:
        method, responses = "tracking", [lag_ns]
    return result | {
        "response_in": state.name,
        "response_ms": spread_ms(responses),
        "response_method": method if responses else None,
    }
