"""Guesses about single topics: how they are sent, which numbers are quaternions, their clocks, and the cameras."""

import re
from collections.abc import Collection, Iterator

import numpy as np

from ...arrays import Floats, Times
from ...messages.spec import Role
from ...timing.rhythm import slower_rate
from ...timing.timeline import lag_question
from ..description import TopicFacts
from ..episode import RobotEpisode
from ..fields import EARLIER, Column, Fields, gather, key_of, sent_together, stem_of
from ..limb import PAUSE_NS
from .questions import Question
from .survey import Survey

_FEW = 10  # fewer messages show no rhythm, unless they tick like a sensor that has died
_SENSOR_TYPE = re.compile(r"/(Wrench(Stamped)?|Imu|Odometry)$")
_TRANSPORT = re.compile(r"(/image(_raw|_rect|_color|_rect_color)?)?(/(compressed|theora|ffmpeg|zstd|h264))?$")
_UNIT_SLACK = 2e-3  # what is left of a unit length in numbers that are rounded to three places
_SMOOTH = 0.9  # the product of two readings in a row, which then lie within 50° of each other
_NEEDED = 4  # without a column that belongs, the length is this many times further off


def looks_on_change(times_ns: Times, start_ns: int | None = None, targets: Floats | None = None) -> bool:
    """By its rhythm. A command also gives the episode's start, and its values."""
    intervals = np.diff(np.sort(times_ns)).astype(float)
    if len(times_ns) < _FEW:
        return not (len(intervals) > 1 and np.ptp(intervals) < np.median(intervals) <= PAUSE_NS and start_ns is None)
    quick, usual, slow = np.quantile(intervals, (0.2, 0.5, 0.8))
    silences = intervals if start_ns is None else np.append(intervals, times_ns.min() - start_ns)
    if slow - quick > usual and silences.max() > PAUSE_NS:
        return True
    # A gripper that follows a trigger sends in bursts, and never the same value twice.
    in_bursts = silences[silences > max(5 * usual, PAUSE_NS)].sum() > silences.sum() / 3
    return bool(targets is not None and in_bursts and np.mean(np.diff(targets) != 0) >= 0.5)


def topic_facts(survey: Survey, in_parts: Collection[str]) -> dict[str, TopicFacts]:
    """Only what a topic's type does not say already."""
    facts = {}
    for name, spec in survey.specs.items():
        found = (
            quaternion for take in survey.takes if name in take.fields for quaternion in _quaternions(take.fields[name])
        )
        is_known = name in in_parts or spec.is_image or spec.role is Role.STATE or survey.takes[0].is_on_change(name)
        on_change = None if is_known else _is_on_change(survey, name)
        facts[stem_of(name)] = TopicFacts(on_change=on_change, quaternions=tuple(dict.fromkeys(found)) or None)
    return {name: own for name, own in facts.items() if own != TopicFacts()}


def _is_on_change(survey: Survey, name: str) -> bool | None:
    """None for a topic whose silences tell nothing: one that describes the set-up, or that several nodes share."""
    spec, fields = survey.specs[name], survey.fields.get(name)
    if _SENSOR_TYPE.search(spec.ros.type):
        return False
    if spec.is_command:
        return None
    if all(looks_on_change(take.times_ns(name)) for take in survey.takes):
        return True
    is_shared = fields and len(sent_together(Column(fields, field, 0) for field in fields)) > 1
    return None if is_shared or spec.ros.is_context else False


def _quaternions(fields: Fields) -> Iterator[str]:
    """Those that nobody has declared. Of runs of four columns that overlap, the one that fits best."""
    taken = {column for columns in fields.quaternions.values() for column in columns}
    runs = [(name, columns, gather(columns)[:EARLIER]) for name, columns in fields.runs_of_four()]
    runs = [run for run in runs if fields.facts.quaternions is None and _is_rotation(run[2])]
    for name, columns, _ in sorted(runs, key=lambda run: _length_error(run[2])):
        if taken.isdisjoint(columns):
            taken.update(columns)
            yield name


def _length_error(rows: Floats) -> float:
    return float(np.nanmean(np.abs(np.linalg.norm(rows, axis=1) - 1)))


def _is_rotation(rows: Floats) -> bool:
    """A unit length alone is not enough: a gripper's ±1 beside small steps has one, and so have a D-pad's axes."""
    rows = rows[np.isfinite(rows).all(axis=1)]
    rows = rows[np.cumsum(rows.any(axis=1)) > 0]  # zeros before the first reading
    if len(rows) < 2 or np.abs(np.linalg.norm(rows, axis=1) - 1).max() > _UNIT_SLACK:
        return False
    products = (rows[1:] * rows[:-1]).sum(axis=1)
    if np.abs(products).min() < _SMOOTH:
        return False
    error = max(_length_error(rows), float(np.finfo(np.float32).eps))
    needed = sum(_length_error(np.delete(rows, column, axis=1)) > _NEEDED * error for column in range(4))
    # Two or three such columns may be a direction. Only a quaternion jumps to its negative.
    return needed == 4 or (needed >= 2 and bool(products.min() < 0))


def find_cameras(survey: Survey) -> tuple[dict[str, str], list[Question]]:
    """ROS offers one camera on several topics, which differ only in their last words."""
    cameras, questions = dict[str, str](), []
    topics = [name for name, spec in survey.specs.items() if spec.role is Role.COLOR]
    for topic in sorted(topics, key=lambda name: (_TRANSPORT.sub("", name), not name.endswith("compressed"))):
        if (first := cameras.setdefault(key_of(_TRANSPORT.sub("", topic)) or "camera", topic)) != topic:
            text = f"Are {first} and {topic} one camera? The draft takes {first} alone; else list both under cameras"
            questions.append(Question(text, ("cameras",), topic, "cameras"))
    return {name: stem_of(topic) for name, topic in cameras.items()}, questions


def timing_questions(survey: Survey, cameras: list[str], others: list[str]) -> Iterator[Question]:
    """Those that most takes of the sample raise. `others` are the topics of the parts."""
    lags = [take.timeline.in_doubt([*cameras, *others], _row_ns(take, cameras or others)) for take in survey.takes]
    for topic in dict.fromkeys([*cameras, *others]):
        if 2 * len(lags_ns := [lag[topic] for lag in lags if topic in lag]) > len(lags):
            # A lag that grows is more likely a queue than a clock.
            grows = any(topic in take.timeline.fits and take.timeline.fits[topic].pace for take in survey.takes)
            answer = TopicFacts(clock="stamps" if grows else "arrival")
            yield Question(lag_question(topic, lags_ns[0]), ("clock",), topic, "topics", answer)
    for topic in (topic for topic in cameras if not survey.robot.topic(topic).hz):
        rates = [slower_rate(take.times_ns(topic)) for take in survey.takes]
        if (rate := max(rates, key=rates.count)) and 2 * rates.count(rate) > len(rates):
            beat = round(1e9 / survey.takes[rates.index(rate)].period_ns(topic))
            text = f"Does {topic} send {rate} frames a second (`hz: {rate}`), or lose some of {beat} (`hz: {beat}`)?"
            yield Question(text, ("fps",), topic, "topics", TopicFacts(hz=rate))


def _row_ns(take: RobotEpisode, topics: list[str]) -> float:
    return max(map(take.period_ns, topics), default=0.0)
