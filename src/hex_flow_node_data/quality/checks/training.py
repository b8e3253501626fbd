"""Findings about rows that are right, but that a trainer trips over."""

from collections.abc import Iterator

import numpy as np

from ...samples.recipe.definition import is_action
from ...samples.stillness import Span, moving_span
from ...samples.table import SampleTable
from ..episode import LoadedEpisode
from ..findings import Finding, some_of


def action_columns(table: SampleTable) -> dict[str, float | None]:
    """Each column of the action, with its value if that never changes."""
    return {
        name: None if np.ptp(column) else float(column[0])
        for key, feature in table.features.items()
        if is_action(key) and table.commands
        for name, column in zip(feature.names, feature.values.T, strict=True)
    }


def in_short(constant: list[str], columns: list[str]) -> str:
    """Names a field in place of its columns if all of them are meant."""
    varying = {name.rpartition(".")[0] for name in columns if name not in constant}
    names = (name if (field := name.rpartition(".")[0]) in varying else field for name in constant)
    return some_of(list(dict.fromkeys(names)))


def check_motion(episode: LoadedEpisode, table: SampleTable) -> Iterator[Finding]:
    columns = action_columns(table)
    constant = [name for name, value in columns.items() if value is not None]
    if constant and len(table) > 1:
        features = [feature for key, feature in table.features.items() if is_action(key)]
        origins = (
            origin for f in features for name, origin in zip(f.names, f.origins, strict=True) if name in constant
        )
        topic, *others = dict.fromkeys(origin[0] for origin in origins)
        if len(constant) == len(columns):
            detail = "the action never changes, so a policy can learn nothing from it"
            yield Finding("constant_action", "warning", topic, None, detail, None, tuple(others))
            return
        detail = f"{len(constant)} of {len(columns)} action columns never change: {in_short(constant, list(columns))}"
        yield Finding("constant_action", "note", topic, None, detail, None, tuple(others))
    if table.features:
        yield from _idle_ends(episode, Span(float(table.recording_s[0]), float(table.recording_s[-1])))


def _idle_ends(episode: LoadedEpisode, rows: Span) -> Iterator[Finding]:
    """`rows` is in seconds of recording, as the moving span is."""
    moving = moving_span(episode)
    advice = "hex-flow-data label `trim='auto'` cuts that"
    if moving is None or moving.start_s > rows.end_s or moving.end_s < rows.start_s:
        still = [(rows, "nothing moves in its {:.1f} s")]
    else:
        still = [
            (Span(rows.start_s, moving.start_s), f"nothing moves in the first {{:.1f}} s; {advice}"),
            (Span(moving.end_s, rows.end_s), f"nothing moves in the last {{:.1f}} s; {advice}"),
        ]
    for (start_s, end_s), words in still:
        if end_s - start_s > episode.limits.idle_s:
            span = Span(episode.recording_to_common_s(start_s), episode.recording_to_common_s(end_s))
            yield Finding.during("idle", "warning", None, span, words.format(end_s - start_s))
