"""Chooses episodes by their labels, and keeps what their summaries say."""

import math
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

from msgspec import ValidationError, msgpack

from ...errors import DataError, MissingExtraError, suggest
from ...jobs.places import Place
from ...jobs.progress import with_progress_if_many
from ...messages.flatbuffers.reflection import parse_schema
from ...messages.spec import TopicSpec
from ...terminal import log
from ..labels.places import read_labels
from ..labels.values import merge_labels
from ..manifest import SOURCE_DIGEST
from ..read.access import GoneError, opened
from ..read.decoder import give_notices
from .cache import CacheEntry
from .filters import LabelFilter
from .locations import EpisodeFile
from .names import PARTIAL

_SHORTEST_CORRECTION_S = 0.25  # a shorter intervention is a key that bounced, or one stray command


@dataclass(frozen=True, eq=False)
class Outline:
    place: Place
    name: str  # among those that were found with it
    source: str  # where the user has it
    fingerprint: str
    labels: dict[str, Any]  # as `Catalog.facts`
    specs: dict[str, TopicSpec]
    silent: dict[str, TopicSpec]
    filled: list[str]  # the topics that have a message within the take
    unreadable: list[str]  # the topics of which every message was malformed
    is_cut: bool

    def warnings(self, used: Collection[str] = ()) -> list[str]:
        lost = [f"left out {name}, of which no message could be read" for name in self.unreadable if name not in used]
        return [*lost, "it is unfinished or damaged; taking what is whole"] if self.is_cut else lost

    @property
    def stem(self) -> str:
        return self.name.removesuffix(PARTIAL).removesuffix(".mcap")

    @property
    def task(self) -> str:
        return str(self.labels["task"] or "")


@dataclass(frozen=True)
class _Summary:
    """The part of an outline that the file alone decides, as the cache keeps it."""

    fingerprint: str
    recorded_labels: dict[str, Any]
    specs: bytes  # with the silent ones; see `_pack`
    filled: list[str]
    unreadable: list[str]
    is_cut: bool
    notices: list[str]


def outline_of(file: EpisodeFile, *, keep: bool = False) -> Outline:
    """From the cache if it is there. With `keep`, it is there afterwards."""
    entry = CacheEntry(file.place, "outline", _Summary)
    if (summary := entry.load()) and (kept := _unpack(summary.specs)) and file.place.local:
        give_notices(file.place.name, summary.notices)
        labels = merge_labels(summary.recorded_labels, read_labels(file.place.local))
        specs, silent = map(dict, kept)
    else:
        with opened(file.place, whole=False) as reader:
            labels, specs, silent, counts = reader.facts, reader.specs, reader.silent, reader.manifest.get("topics", {})
            summary = _Summary(
                fingerprint=str(reader.manifest.get(SOURCE_DIGEST) or reader.fingerprint()),
                recorded_labels=reader.recorded_labels,
                specs=_pack(specs, silent),
                filled=list(reader.filled),
                unreadable=[name for name in silent if counts[name].get("received")],
                is_cut=reader.ended == "cut",
                notices=reader.schema_notices,
            )
        if keep:
            entry.store(summary)
    return Outline(
        place=file.place,
        name=file.name,
        source=file.imported_from or file.place.url,
        fingerprint=summary.fingerprint,
        labels=labels,
        specs=specs,
        silent=silent,
        filled=summary.filled,
        unreadable=summary.unreadable,
        is_cut=summary.is_cut,
    )


def _pack(*groups: dict[str, TopicSpec]) -> bytes:
    """Most episodes of a folder have the same topics, which are then unpacked once."""
    return msgpack.encode([[(replace(s, table=None), s.table and s.table.bfbs) for s in g.values()] for g in groups])


@lru_cache
def _unpack(data: bytes) -> list[dict[str, TopicSpec]]:
    """Empty if a file's metadata has given a topic a value of the wrong type."""
    try:
        groups = msgpack.decode(data, type=list[list[tuple[TopicSpec, bytes | None]]])
    except ValidationError:
        return []
    return [{s.name: replace(s, table=parse_schema(bfbs) if bfbs else None) for s, bfbs in group} for group in groups]


def choose_episodes(files: Sequence[EpisodeFile], wanted: LabelFilter, *, lenient: bool = False) -> list[Outline]:
    """Those that the filter accepts. With `lenient`, an unreadable one is left out with a warning."""
    outlines = []
    for file in with_progress_if_many("reading", files):
        try:
            outlines.append(outline_of(file, keep=True))
        except DataError as error:
            if isinstance(error, MissingExtraError) or not (lenient or isinstance(error, GoneError)):
                raise
            log.warning("left out %s: %s", file.name, error)
    return [outline for outline in outlines if wanted.accepts(outline.labels)]


def without_copies(outlines: Sequence[Outline]) -> list[Outline]:
    """A take that lies in two folders must not count twice, nor be trained and validated on."""
    first: dict[str, Outline] = {}
    for outline in outlines:
        twin = first.setdefault(outline.fingerprint, outline)
        if twin.place.parent != outline.place.parent:
            log.warning("left out %s: it is a copy of %s", outline.name, twin.name)
    return [outline for outline in outlines if first[outline.fingerprint].place.parent == outline.place.parent]


def with_interventions(outlines: Sequence[Outline], which: str | None) -> list[Outline]:
    """If `which` is "only", each intervention within an episode's trim stands for an episode of its own."""
    if which not in (None, "only"):
        raise DataError(f"`interventions` {which!r} is not valid: expected only")
    if which is None:
        return list(outlines)
    pieces = []
    for outline in outlines:
        first_s, last_s = outline.labels.get("trim") or (0, math.inf)
        for number, span in enumerate(_intervention_spans(outline.labels), 1):
            start_s, end_s = max(span[0], first_s), min(span[1], last_s)
            name, labels = f"{outline.stem}_intervention_{number}.mcap", outline.labels | {"trim": [start_s, end_s]}
            if end_s - start_s >= _SHORTEST_CORRECTION_S:
                fingerprint = f"{start_s:.6f}-{end_s:.6f} of {outline.fingerprint}"
                pieces.append(replace(outline, name=name, fingerprint=fingerprint, labels=labels))
            elif end_s > start_s:
                log.warning("left out %s: it lasts under %g s", name, _SHORTEST_CORRECTION_S)
    if outlines and not pieces:
        raise DataError(
            "no episode has an intervention; I marks one during a take, and label --intervention afterwards"
        )
    return pieces


def _intervention_spans(labels: Mapping[str, Any]) -> list[list[float]]:
    """Those that overlap are one."""
    spans: list[list[float]] = []
    own = (segment for segment in labels.get("segments") or () if segment["kind"] == "intervention")
    for start_s, end_s in sorted((segment["start_s"], segment["end_s"]) for segment in own):
        if spans and start_s < spans[-1][1]:
            spans[-1][1] = max(spans[-1][1], end_s)
        else:
            spans.append([start_s, end_s])
    return spans


def not_among(outlines: Sequence[Outline], fingerprints: Iterable[str]) -> list[Outline]:
    """Those of which a set with these fingerprints has nothing. An intervention may have been edited since."""
    known: dict[str, list[tuple[float, float]]] = {}
    for take, start_s, end_s in map(_take_and_span, fingerprints):
        known.setdefault(take, []).append((start_s, end_s))

    def is_known(take: str, start_s: float, end_s: float) -> bool:
        return any(
            start_s < known_end_s and known_start_s < end_s for known_start_s, known_end_s in known.get(take, ())
        )

    return [outline for outline in outlines if not is_known(*_take_and_span(outline.fingerprint))]


def _take_and_span(fingerprint: str) -> tuple[str, float, float]:
    """That of an intervention begins with its start and its end. A whole episode is apart from its interventions."""
    span = re.fullmatch(r"(\d+\.\d+)-(\d+\.\d+)( of .*)", fingerprint)
    return (span[3], float(span[1]), float(span[2])) if span else (fingerprint, 0.0, math.inf)


def refuse_unknown_topics(title: str, names: Iterable[str], known: Iterable[str]) -> None:
    topics = dict.fromkeys(known)
    if unknown := [name for name in names if name not in topics and f"/{name}" not in topics]:
        raise DataError(f"{title} names {unknown[0]!r}, which no episode has; {suggest(unknown[0], topics)}")
