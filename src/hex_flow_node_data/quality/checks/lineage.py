"""Findings about the observations that commands name."""

from collections.abc import Iterator

import numpy as np

from ...timing.pairing import pair
from ..episode import LoadedEpisode
from ..findings import Finding
from ..series import Series

_BEFORE_TAKE_NS = 5e9


def lags_ns(episode: LoadedEpisode, whole: Series) -> dict[int, int]:
    """Command → the time since the observation that it names, for those that name a recorded topic."""
    by_source: dict[str, list[tuple[int, int]]] = {}
    for index, link in enumerate(episode.reader.lineages(whole.name)):
        if link and link.source_ts_ns is not None and (source := episode.reader.topic_named(link.source)):
            by_source.setdefault(source, []).append((index, link.source_ts_ns))
    lags: dict[int, int] = {}
    for source, links in by_source.items():
        indexes, named_ns = np.array(links, np.int64).T
        observed = episode.topics[source]
        # The observation may be from before the take. Its nearest neighbour lends its clock conversion.
        near = pair(named_ns, observed.topic.arrays["ts_ns"], np.inf)
        seen_ns = observed.times_ns[near.index] - near.residual_ns
        real = np.abs(near.residual_ns) <= _BEFORE_TAKE_NS
        lags.update(zip(indexes[real].tolist(), (whole.times_ns[indexes] - seen_ns)[real].tolist(), strict=True))
    return lags


def check_lineage(episode: LoadedEpisode, whole: Series) -> Iterator[Finding]:
    seen: set[int | str] = set()
    for index, link in enumerate(episode.reader.lineages(whole.name)):
        if link and link.command_id is not None:
            if link.command_id in seen:
                detail = f"the command id {link.command_id!r} is used again"
                yield Finding.during("duplicate", "warning", whole.name, episode.span_of(whole, index), detail)
            seen.add(link.command_id)
    lags, links = lags_ns(episode, whole), episode.reader.lineages(whole.name)
    sources = {index: link.source for index, link in enumerate(links) if link and link.source}
    if stray := [index for index in sources if index not in lags]:
        detail = (
            f"{len(stray)} commands name an observation that is not in the episode, the first of {sources[stray[0]]}"
        )
        yield Finding.during("unpaired", "warning", whole.name, episode.span_of(whole, stray[0], stray[-1]), detail)
    for index, lag_ns in lags.items():
        if lag_ns < -episode.limits.tolerance_ms * 1e6:
            detail = f"a command is {-lag_ns / 1e6:.1f} ms older than the observation that it names"
            yield Finding.during("backwards", "warning", whole.name, episode.span_of(whole, index), detail)
