"""The sample tables of many episodes, made to fit each other: one rate, one order of columns, one sign."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from statistics import median_low
from typing import NamedTuple

from ..contract.definition import Contract
from ..episodes.folder.cache import CacheEntry
from ..episodes.folder.outline import Outline, refuse_unknown_topics
from ..episodes.read.access import GoneError, opened
from ..episodes.read.images import FrameAddresses
from ..errors import DataError, MalformedError, MissingExtraError, explain
from ..jobs.runner import Runner
from ..robot.description import TopicFacts
from ..robot.episode import RobotEpisode
from ..robot.fields import stem_of
from ..terminal import log
from ..timing.clocks import Events
from .alignment import sample_table
from .contracts import contract_of, joint_contract
from .recipe.definition import Recipe, Settled
from .recipe.settler import Settler
from .table import SampleTable


@dataclass(frozen=True)
class Shape:
    """What all episodes of a set share."""

    cameras: dict[str, list[int]]  # key → height, width, channels
    dimensions: dict[str, list[str]]  # key → the names of its columns
    modes: dict[str, str]  # of the commands
    sides: dict[str, list[float]] = field(default_factory=dict)  # of the quaternions, by their keys
    units: dict[str, str] = field(default_factory=dict)  # of the robot's parts

    @classmethod
    def of(cls, table: SampleTable) -> "Shape":
        return cls(
            {key: [*camera.size[::-1], 1 if camera.is_depth else 3] for key, camera in table.cameras.items()},
            {key: feature.names for key, feature in table.features.items()},
            table.modes,
            {q.key: list(q.near or q.first.round(3).tolist()) for q in table.quaternions},
            table.units,
        )

    def traits(self, modes: Mapping[str, str]) -> frozenset[str]:
        """`modes` stand in for commands that never spoke."""
        return frozenset(
            {f"{key} at {width}×{height}" for key, (height, width, _) in self.cameras.items()}
            | {f"{name} in {key}" for key, names in self.dimensions.items() for name in names}
            | {f"{topic} in the mode {mode}" for topic, mode in {**modes, **self.modes}.items()}
            | {f"{part} in the unit {unit}" for part, unit in self.units.items()}
        )


class _Rows(NamedTuple):
    """What is read from one episode, and what the cache keeps of it."""

    table: SampleTable
    addresses: dict[str, FrameAddresses]
    contract: Contract | None


@dataclass(frozen=True, eq=False)
class AlignedEpisode:
    outline: Outline
    settled: Settled
    table: SampleTable
    addresses: dict[str, FrameAddresses]  # of each camera's frames, if they were asked for
    contract: Contract | None = None  # None without an action


@dataclass(frozen=True, eq=False)
class AlignedSet:
    recipe: Recipe  # with nothing left to a default, so that it gives further episodes the same rows
    shape: Shape
    episodes: list[AlignedEpisode]


@contextmanager
def naming(outline: Outline) -> Iterator[None]:
    """Puts the episode's name before an error."""
    try:
        yield
    except (MalformedError, MissingExtraError, GoneError):
        raise  # it names the file, or has nothing to do with it
    except DataError as error:
        raise DataError(f"{outline.name}: {error}") from None


class _Alignment(NamedTuple):
    """What aligning one episode is asked."""

    outline: Outline
    settled: Settled
    events: Mapping[str, Events]
    with_addresses: bool
    lenient: bool

    @property
    def entry(self) -> CacheEntry[_Rows]:
        """One that is resampled has been aligned at its own rate before, and keeps both."""
        purpose = "samples" if self.with_addresses else "rows"
        return CacheEntry(self.outline.place, f"{purpose}-{self.settled.recipe.fps or 0:g}", _Rows)

    @property
    def inputs(self) -> tuple[object, ...]:
        return self.outline.labels, self.settled, self.events


def _kept(asked: _Alignment) -> _Rows | str | None:
    rows = asked.entry.load(*asked.inputs)
    if rows and (reason := rows.table.needs or rows.table.refusal):
        return f"{asked.outline.name}: {reason}" if asked.lenient else None
    return rows


def _align(asked: _Alignment) -> _Rows | str:
    """With `lenient`, an episode that gives no right rows is answered by the reason."""
    (outline, settled, events, with_addresses, lenient), entry = asked, asked.entry
    try:
        with opened(outline.place, whole=False) as reader, naming(outline):
            if settled.obstacle:
                raise DataError(settled.obstacle)
            episode = RobotEpisode(reader, settled.recipe.whole_robot, events)
            table = sample_table(episode, outline.labels, settled.recipe)
            addresses = {c.topic: reader.images(c.topic).addresses for c in table.cameras.values() if with_addresses}
            rows = _Rows(table, addresses, None if table.needs or table.refusal else contract_of(episode, table))
            entry.store(rows, *asked.inputs)
            table.refuse_if_wrong()
            return rows
    except Exception as error:  # whatever one episode does, a lenient export goes on with the others
        if not lenient or isinstance(error, MissingExtraError | GoneError):
            raise
        return str(error) if isinstance(error, DataError) else f"{outline.name}: {explain(error)}"


def align_episodes(
    outlines: Sequence[Outline],
    settle: Settler,
    runner: Runner,
    *,
    with_addresses: bool = False,
    lenient: bool = False,
    is_stored: bool = False,
) -> list[AlignedEpisode]:
    """All at one rate. With `lenient`, an episode that gives no right rows is left out with a warning.

    A recipe that `is_stored` with a set may describe topics that only its earlier episodes had.
    """
    refuse_unknown_topics("`events`", settle.events, (name for o in outlines for name in (*o.specs, *o.silent)))
    if not is_stored:
        settle.asked.refuse_misspelt_topics(outlines)

    def align(some: Sequence[Outline], fps: float | None = None) -> list[AlignedEpisode]:
        settled = [replace(s, recipe=replace(s.recipe, fps=fps or s.recipe.fps)) for s in map(settle, some)]
        jobs = [
            (_Alignment(*pair, settle.events, with_addresses, lenient),) for pair in zip(some, settled, strict=True)
        ]
        results = runner.map_missing("aligning", _align, jobs, _kept)
        reasons = [result for result in results if isinstance(result, str)]
        if reasons and len(reasons) == len(outlines) and not is_stored:
            raise DataError(reasons[0])  # more likely the fault of the recipe than of every episode
        for reason in reasons:
            log.warning("left out %s", reason)
        answered = zip(some, settled, results, strict=True)
        return [AlignedEpisode(outline, own, *rows) for outline, own, rows in answered if not isinstance(rows, str)]

    # Each is first aligned at its own rate, so that only one with an unusual rate has to be read again.
    episodes = align(outlines)
    fps = usual_fps(episodes)
    unusual = [episode.outline for episode in episodes if episode.table.fps != fps]
    if unusual:
        rates = " and ".join(f"{rate:g}" for rate in sorted({episode.table.fps for episode in episodes}))
        resampled = _first_and_more([outline.name for outline in unusual])
        log.warning("the episodes have %s fps; resampled %s to %g, which `fps` changes", rates, resampled, fps)
    by_name = {episode.outline.name: episode for episode in episodes if episode.table.fps == fps}
    by_name |= {episode.outline.name: episode for episode in align(unusual, float(fps))}
    return [by_name[outline.name] for outline in outlines if outline.name in by_name]


def usual_fps(episodes: Sequence[AlignedEpisode]) -> float:
    """That of the median episode; 0 if there is none."""
    return median_low([episode.table.fps for episode in episodes] or [0])


def make_set(episodes: Sequence[AlignedEpisode], shape: Shape | None = None, *, lenient: bool = False) -> AlignedSet:
    """All must have `shape`, or else the one that most have. With `lenient`, the others are left out with a warning."""
    is_appended = shape is not None
    shapes = [Shape.of(episode.table) for episode in episodes]
    modes = shape.modes if shape else {topic: mode for own in reversed(shapes) for topic, mode in own.modes.items()}
    traits = [own.traits(modes) for own in shapes]
    usual = shape.traits(modes) if shape else Counter(traits).most_common(1)[0][0]
    model = "the set" if shape else episodes[traits.index(usual)].outline.name
    fitting = []
    for episode, own in zip(episodes, traits, strict=True):
        if own == usual:
            fitting.append(episode)
            continue
        parts = [f"{verb} {min(odd)}" for verb, odd in (("has", own - usual), ("lacks", usual - own)) if odd]
        difference = f"{episode.outline.name} {' and '.join(parts)}, unlike {model}"
        if not lenient:
            anew = "export the set anew, with a recipe that fits all its episodes"
            remedy = anew if is_appended else "choose what all have, with `video`, `sensors` and `actions`"
            raise DataError(f"{difference}; discard it, or {remedy}")
        log.warning("left out %s", difference)
    if not fitting:
        raise DataError("no episode fits the set")
    shape = shape or replace(shapes[traits.index(usual)], modes={**modes, **shapes[traits.index(usual)].modes})
    recipe = _stored_recipe(fitting[0])
    if is_appended or not fitting[0].settled.recipe.robot_type:  # else the user has just said what it is
        _warn_of_other_robots(fitting, recipe.robot_type)
    conformed = [replace(e, table=e.table.conformed(shape.dimensions, shape.sides)) for e in fitting]
    measured = [(e.contract, e.table) for e in conformed if e.contract]
    return AlignedSet(replace(recipe, contract=joint_contract(measured, shape.sides)), shape, conformed)


def _warn_of_other_robots(episodes: Sequence[AlignedEpisode], robot_type: str | None) -> None:
    own = {e.outline.name: e.outline.labels["metadata"].get("robot_type") for e in episodes}
    others = {name: other for name, other in own.items() if other and robot_type and str(other) != robot_type}
    warn_once({name: [f"its robot_type is {other}, but the set's is {robot_type}"] for name, other in others.items()})


def _stored_recipe(first: AlignedEpisode) -> Recipe:
    table, recipe, topics = first.table, first.settled.recipe, dict(first.settled.recipe.topics)
    for quaternion in table.quaternions:
        name = quaternion.topic if quaternion.topic in topics else stem_of(quaternion.topic)
        near = {quaternion.field: quaternion.near or tuple(quaternion.first.round(3).tolist())}
        topics[name] = topics.get(name, TopicFacts()).overruled_by(TopicFacts(near=near))
    robot_type = recipe.robot_type or first.outline.labels["metadata"].get("robot_type")
    return replace(
        recipe,
        fps=int(table.fps) if table.fps == int(table.fps) else table.fps,
        robot_type=robot_type and str(robot_type),
        features=table.entries,
        topics=topics,
        depth=False,
    )


def warn_once(notices: Mapping[str, Sequence[str]]) -> None:
    """`notices` are by episode. Each is logged once, however many episodes share it."""
    sources: dict[str, list[str]] = {}
    for name, texts in notices.items():
        for text in texts:
            sources.setdefault(text, []).append(name)
    for text, names in sources.items():
        log.warning("%s: %s", _first_and_more(names), text)


def _first_and_more(names: Sequence[str]) -> str:
    first, *others = names
    return f"{first} and {len(others)} more" if others else first
