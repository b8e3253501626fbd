"""The sample of a folder that a draft comes from, and how its signals follow each other."""

import re
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import islice
from typing import NamedTuple

import numpy as np

from ...arrays import Floats, Times
from ...episodes.folder.locations import EpisodeFile
from ...episodes.folder.names import is_episode_name, natural_order
from ...episodes.folder.outline import Outline, outline_of
from ...episodes.read.access import opened
from ...errors import DataError
from ...jobs.places import Place
from ...jobs.progress import with_progress_if_many
from ...timing.clocks import Events
from ..description import Robot
from ..episode import RobotEpisode
from ..fields import Column, Fields, Track, split_entry
from ..limb import PAUSE_NS, RESPONSE_NS

# The first takes stay the same while a folder grows, so its draft does too.
MOST_TAKES, _ENOUGH_S = 5, 120
_PROBES = 600  # moments at which signals are compared
_LAGS_NS = np.arange(0, 500_000_001, 10_000_000)
_SAME_MISS = 0.35  # of a signal's own spread: one that is this near to it is the same quantity
_RELATED = 0.9  # a correlation
# Less is a sag or a wobble. Encoders have about 4,000 counts a turn.
_MOVED = {"rad": 0.05, "deg": 3, "m": 0.01, "other": 30}
GRIPPER = re.compile(r"grip|finger|jaw|knuckle|claw|drive_joint|hand(_joint)?$|hand_controller", re.IGNORECASE)


def topics_key(outline: Outline) -> Hashable:
    """Equal for episodes that one draft fits."""
    topics = {(n, s.role, s.joint_names, s.is_command or n in outline.filled) for n, s in outline.specs.items()}
    return outline.place.parent, frozenset(topics), frozenset(outline.silent)


def neighbours(outline: Outline, read: Callable[[EpisodeFile], Outline] = outline_of) -> Iterator[Outline]:
    """The readable episodes of its folder, in their order."""
    with suppress(DataError, OSError):
        for name in sorted(filter(is_episode_name, outline.place.parent.listing().files), key=natural_order):
            with suppress(DataError, OSError):
                yield read(EpisodeFile(outline.place.parent / name, name))


def sample_for(outline: Outline, read: Callable[[EpisodeFile], Outline] = outline_of) -> list[Place]:
    alike = (other.place for other in neighbours(outline, read) if topics_key(other) == topics_key(outline))
    return list(islice(alike, MOST_TAKES)) or [outline.place]


def takes_that_use(robot: Robot, parts: Iterable[str], takes: Sequence[Place]) -> list[Place]:
    """For each of these parts, the first take in which it moves."""
    unseen, found = set(parts), list[Place]()
    for place in with_progress_if_many("looking for motion", takes) if unseen else ():
        with suppress(DataError), opened(place, whole=False) as reader:
            if used := unseen & {limb.name for limb in RobotEpisode(reader, robot).limbs if limb.is_used}:
                unseen, found = unseen - used, [*found, place]
        if not unseen:
            break
    return found


class Survey:
    def __init__(self, sample: list[Place], robot: Robot, events: Mapping[str, Events]) -> None:
        """`robot` has what is known of the topics. Raises the last episode's error if none can be read."""
        self.robot, self.takes = robot, list[RobotEpisode]()
        for place in sample:
            if sum(take.reader.duration_s for take in self.takes) < _ENOUGH_S:
                try:
                    with opened(place, whole=False) as reader:
                        self.takes.append(RobotEpisode(reader, robot, events))
                except DataError:
                    if place == sample[-1] and not self.takes:
                        raise
        self.specs = {name: topic.spec for name, topic in sorted(self.takes[0].loaded.items())}
        self.fields: dict[str, Fields] = {  # each from the take that has most of it
            name: max((take.fields[name] for take in self.takes), key=lambda f: (any(f), len(f.topic)))
            for name in self.takes[0].fields
        }

    def split(self, entry: str) -> tuple[Fields, str]:
        fields, text = self.takes[0].split(entry)
        return self.fields[fields.name], text

    def topics_in(self, entries: Iterable[str]) -> set[str]:
        return {found[0] for entry in entries if (found := split_entry(entry, self.specs))}

    @cached_property
    def probes_ns(self) -> list[Times]:
        """For each take, spread as its messages are."""
        probes = []
        for take in self.takes:
            times_ns = np.sort(np.concatenate([np.empty(0, np.int64), *take.timeline.times_ns.values()]))
            probes.append(times_ns[:: len(times_ns) * len(self.takes) // _PROBES + 1])
        return probes

    def signals(self, topic: str, texts: list[str]) -> list["Signal"]:
        """`texts` are what follows the topic in entries."""
        columns = [column for text in texts for column in self.fields[topic].named(text)]
        source = tuple(f"{topic.strip('/')}.{text}" for text in texts)
        return [Signal(self, column, source, place, len(columns)) for place, column in enumerate(columns)]


class Fit(NamedTuple):
    lag_ns: int
    distance: float | None  # the root mean square; None for signals that are only proportional
    correlation: float


class Signal:
    """One column in all takes of the sample."""

    def __init__(self, survey: Survey, column: Column, source: tuple[str, ...], place: int, width: int) -> None:
        self.survey, self.column, self.topic, self.joint = survey, column, column.topic, column.joint
        self.source, self.place, self.width = source, place, width  # the entries that it is one of so many columns of
        self.side = next(iter(re.findall("left|right", f"{self.topic} {self.joint}".lower())), None)
        self.is_gripper = bool(GRIPPER.search(self.joint or "") or (width <= 3 and GRIPPER.search(self.topic)))

    @cached_property
    def tracks(self) -> list[Track]:
        own, none = self.column, Track(np.empty(0, np.int64), np.empty(0))
        takes = (take.fields[self.topic] for take in self.survey.takes)
        shape = own.fields.shapes[own.field]
        return [own._replace(fields=f).track if f.shapes.get(own.field) == shape else none for f in takes]

    @cached_property
    def highest(self) -> float:
        return max(float(np.abs(track.values).max(initial=0)) for track in self.tracks)

    @cached_property
    def moves(self) -> bool:
        travel = max(np.ptp(track.values) if len(track.values) else 0 for track in self.tracks)
        return bool(travel > _MOVED[unit_of([self])])

    @cached_property
    def samples(self) -> Floats:
        """(lags, probes). A value stands for a second after its message, and is NaN before the first."""
        parts = []
        for (times_ns, values), probes_ns in zip(self.tracks, self.survey.probes_ns, strict=True):
            at_ns = probes_ns + _LAGS_NS[:, None]
            last = np.searchsorted(times_ns, at_ns, "right") - 1
            flows = np.append(np.diff(times_ns) <= PAUSE_NS, [False, False])[last]
            is_fresh = at_ns - np.append(times_ns, 0)[last] <= RESPONSE_NS
            held = np.where(is_fresh, np.append(values, np.nan)[last], np.nan)
            parts.append(np.where(flows, Track(times_ns, values).at(at_ns), held))
        return np.hstack(parts)

    def distances(self, follower: "Signal") -> Floats:
        """For each lag, how far the other is from this one."""
        leading, following = self._beside(follower)
        return np.sqrt(((following - leading) ** 2).mean(axis=1)) if len(leading) else np.full(len(_LAGS_NS), np.inf)

    def fit(self, follower: "Signal") -> Fit | None:
        """How the other follows this one; None if it does not. Stillness is no evidence."""
        if not (self.moves and follower.moves):
            return None
        leading, following = self._beside(follower)
        if len(leading) < 10 or not (np.ptp(leading) and np.ptp(following, axis=1).all()):
            return None
        centred = following - following.mean(axis=1, keepdims=True)
        related = np.abs(centred @ (leading - leading.mean())) / (len(leading) * leading.std() * centred.std(axis=1))
        if (distances := self.distances(follower)).min() < _SAME_MISS * leading.std():
            return Fit(int(_LAGS_NS[distances.argmin()]), float(distances.min()), float(related.max()))
        lag_ns = int(_LAGS_NS[related.round(6).argmax()])
        return Fit(lag_ns, None, float(related.max())) if related.max() > _RELATED else None

    def _beside(self, follower: "Signal") -> tuple[Floats, Floats]:
        known = np.isfinite(self.samples[0]) & np.isfinite(follower.samples).all(axis=0)
        return self.samples[0, known], follower.samples[:, known]


def unit_of(signals: list[Signal]) -> str:
    """No arm turns far beyond a full circle, and no finger opens beyond 15 cm."""
    highest = max((signal.highest for signal in signals), default=0.0)
    if all(signal.is_gripper for signal in signals) and 0 < highest <= 0.15:
        return "m"
    return "rad" if highest <= 7 else "deg" if highest <= 400 else "other"
