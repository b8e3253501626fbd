"""Drafts a robot from a sample of its takes: which topics are states and commands, and the parts that they make."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import count

import numpy as np

from ...arrays import Times
from ...episodes.read.trajectories import is_trajectory
from ...errors import DataError
from ...messages.spec import Origin, Role
from ...ros.values import PLAIN_FIELDS
from ...timing.rhythm import nominal_rate
from ..description import NEXT_STATE, Part, Robot, TopicFacts
from ..fields import FIELDS_OF_MODE, SPEEDS, Fields, stem_of
from ..limb import PAUSE_NS
from .imported import draft_imported, is_from_set
from .matching import LEADER, Group, Matching, fits_of, words_of
from .questions import Draft, Question
from .survey import Signal, Survey, unit_of
from .topics import find_cameras, looks_on_change, timing_questions, topic_facts

_POSITION_FIELD = re.compile(r"(^|\.)(q|pos|positions?|angle)$")
_SETPOINTS = ("reference.positions", "desired.positions")  # of a trajectory controller's state, by its version
_POSES = (["pose_pos", "pose_quat"], ["pose_pos"], ["position", "orientation"])


def _pose_fields(fields: Fields) -> list[str]:
    return next((names for names in _POSES if set(names) <= set(fields)), [])


def state_topics(survey: Survey) -> list[str]:
    """Every sensor with joints; for a robot without any, such as a mobile base, the poses."""
    sensors = {n: f for n, f in survey.fields.items() if len(f.topic) and not f.spec.is_command}
    sensors = {name: fields for name, fields in sensors.items() if not fields.spec.ros.is_context}
    changed = [n for n, f in sensors.items() if f.topic.shape_change and f.topic.shape_change.field.startswith("jnt_")]
    return [n for n, f in sensors.items() if "jnt_pos" in f or n in changed] or [
        n for n in sensors if _pose_fields(sensors[n])
    ]


def command_entries(survey: Survey) -> list[str]:
    """Every command with numbers. A controller's own setpoint is better than the path that it was sent."""
    entries = []
    for name, fields in survey.fields.items():
        if fields.spec.is_command and (any(fields) or fields.topic.shape_change):
            setpoints = [
                f"{stem_of(other.name)}.{field}"
                for other in (survey.fields.values() if is_trajectory(fields.spec) and fields.spec.on_change else ())
                for field in _SETPOINTS
                if field in other and set(other.joint_names) >= set(fields.joint_names)
            ]
            entries += setpoints[:1] or [stem_of(name)]
    return entries


def _listed_positions(fields: Fields) -> list[str]:
    """`motor_state.*.q`, for a message with a list of motors."""
    found = [re.sub(r"\.\d+\.", ".*.", field) for field in fields if _POSITION_FIELD.search(field)]
    return [text for text in found if "*" in text][:1]


def _commands(survey: Survey, entries: list[str], doubts: list[Question]) -> Iterator[list[Signal]]:
    texts: dict[str, list[str]] = {}
    for entry in entries:
        with suppress(DataError):  # rows will say what is wrong with it
            fields, text = survey.split(entry)
            found = [text] if text else _command_fields(fields, doubts)
            for name in found:
                fields.named(name)
            texts.setdefault(fields.name, []).extend(found)
    return (survey.signals(topic, found) for topic, found in texts.items() if found)


def _command_fields(fields: Fields, doubts: list[Question]) -> list[str]:
    modes, usual, spec = fields.modes(), fields.usual(as_command=True), fields.spec
    if modes:
        mode = max(set(modes), key=modes.count)
        return [] if mode == "comp" else list(FIELDS_OF_MODE.get(mode, usual))  # comp only holds the arm's weight
    if spec.origin is not Origin.ROS2 or len(usual) == 1 or spec.default_fields or spec.ros.type in PLAIN_FIELDS:
        return usual
    best = _listed_positions(fields) or [field for field in fields if _POSITION_FIELD.search(field)][:1] or usual
    doubts.append(_what_to_take(fields, best, "action"))
    return best


def _what_to_take(fields: Fields, best: list[str], about: str) -> Question:
    others = ", ".join(list(dict.fromkeys(re.sub(r"\.\d+\.", ".*.", field) for field in fields))[:12])
    text = f"What should rows take of {stem_of(fields.name)}? The draft takes {', '.join(best)}; it has {others}"
    return Question(text, (about,), fields.name, "parts")


def _hinted(survey: Survey, used: set[str]) -> Iterator[list[Signal]]:
    """Topics that may be commands though not named so: setpoints, targets, and a pose that leads another."""
    others = {n: f for n, f in survey.fields.items() if n not in used and not f.spec.is_command and len(f.topic)}
    poses = {name: survey.signals(name, texts) for name, fields in others.items() if (texts := _pose_fields(fields))}
    for name, fields in others.items():
        listed = _listed_positions(fields) if "cmd" in name.lower() else []
        if texts := [field for field in _SETPOINTS if field in fields] or listed:
            yield survey.signals(name, texts[:1])
        elif name in poses:
            fits = (fits_of(list(zip(poses[name], other, strict=False))) for other in poses.values())
            if LEADER.search(name) or any(fit.lag_ns and fit.distance is not None for some in fits for fit in some):
                yield poses[name]
        elif LEADER.search(name) and len(list(fields)) == 1:
            yield survey.signals(name, list(fields))


def draft_robot(survey: Survey, action: list[str] | None = None) -> Draft:
    """`action` has the entries that the user has named as the commands."""
    if is_from_set(survey.specs.values()):
        return draft_imported(survey)
    doubts: list[Question] = []
    commands = list(_commands(survey, action or command_entries(survey), doubts))
    used, states = {command[0].topic for command in commands}, list[Signal]()
    for name, fields in survey.fields.items():
        if name in state_topics(survey) and name not in used and any(fields):
            states += survey.signals(name, ["jnt_pos"] if "jnt_pos" in fields else _pose_fields(fields))
        elif fields.spec.role is Role.STATE and "jnt_pos" not in fields and (texts := _listed_positions(fields)):
            states += survey.signals(name, texts)
            doubts.append(_what_to_take(fields, texts, "state"))
    hinted = [] if action else list(_hinted(survey, used | {signal.topic for signal in states}))
    matching = Matching(survey, states, commands, hinted)

    groups = [piece for group in matching.groups for piece in _pieces(group, matching.mimics)]
    groups.sort(key=lambda g: (len(g.state) != len(g.command) > 0, (g.state or g.command)[0].topic if g.state else "~"))
    parts, evidence, questions, at_rest = {}, {}, [], []
    for group, name in zip(groups, _names(groups), strict=True):
        parts[name], evidence[name] = _part(group, matching.mimics), _evidence(group)
        questions += [replace(question, beside=name) for question in group.questions]
        at_rest += [] if group.command or any(s.moves or not s.column.joint_like for s in group.state) else [name]
    cameras, twice = find_cameras(survey)
    shown = [name for name, spec in survey.specs.items() if spec.role is Role.COLOR]
    topics = list(dict.fromkeys(signal.topic for group in groups for signal in (*group.state, *group.command)))
    robot = Robot(None, parts, cameras, topic_facts(survey, topics))
    robot = robot if cameras else robot.with_topics(_command_rates(groups, parts))
    return Draft(
        robot, evidence, [*questions, *doubts, *twice, *timing_questions(survey, shown, topics)], tuple(at_rest)
    )


def _pieces(group: Group, mimics: set[Signal]) -> Iterator[Group]:
    """A gripper is a part of its own, and so are joints that move with no command."""

    def piece_of(signal: Signal) -> tuple[bool, bool]:
        return signal.is_gripper, not group.command and signal in mimics

    is_aligned = group.kind == "position" and len(group.command) in (0, len(group.state))
    pieces = dict.fromkeys(map(piece_of, group.state)) if is_aligned else {}
    if len(pieces) < 2:
        yield group
        return
    for number, piece in enumerate(pieces):
        places = [place for place, signal in enumerate(group.state) if piece_of(signal) == piece]
        state, command = ([signals[place] for place in places if signals] for signals in (group.state, group.command))
        yield Group(state, command, questions=[] if number else group.questions)


def _names(groups: list[Group]) -> list[str]:
    """A gripper's ends in `gripper`, since LeRobot keeps only such columns absolute."""

    def noun(group: Group) -> str:
        signals = group.state or group.command
        is_gripper = all(s.is_gripper for s in signals) or (len(group.command) == 1 and group.command[0].is_gripper)
        named = [word for word in words_of(signals) if word in ("hand", "head", "torso", "lift", "waist", "body")]
        return "base" if group.is_base else "gripper" if is_gripper else named[0] if named else "arm"

    names: list[str] = []
    for group in groups:
        signals = group.state or group.command
        rivals = [other.state or other.command for other in groups if other is not group and noun(other) == noun(group)]
        own = [w for w in words_of(signals) if w != noun(group) and not any(w in words_of(rival) for rival in rivals)]
        words = [side] if (side := signals[0].side) and (rivals or side in signals[0].topic) else own[: len(rivals[:1])]
        options = ("_".join([*words, *([f"n{number}"] if number > 1 else []), noun(group)]) for number in count(1))
        names.append(next(name for name in options if name not in names))
    return names


def _entries(signals: list[Signal], *, by_name: bool) -> tuple[str, ...]:
    """Whole fields where the part's joints pick from them, or all are meant."""
    if signals and (by_name or [signal.place for signal in signals] == list(range(signals[0].width))):
        return signals[0].source
    return tuple(signal.column.entry for signal in signals)


def _part(group: Group, mimics: set[Signal]) -> Part:
    state, command, signals = group.state, group.command, group.state or group.command
    joints = tuple(signal.joint or "" for signal in signals) if state or group.kind == "position" else ()
    joints = joints if all(joints) else ()
    is_picked = group.kind == "position" and len(command) > 1 and tuple(s.joint for s in command) == joints
    is_angular = group.is_base or not signals[0].column.joint_like
    part = Part(
        kind=group.kind,
        state=_entries(state, by_name=bool(joints)),
        joints=joints,
        command=_entries(command, by_name=is_picked),
        unit="rad" if is_angular else unit_of(signals),
        on_change="command" if command and _is_on_change(command) else False,
    )
    named = " of ".join(filter(None, [", ".join(joints), stem_of(signals[0].topic)]))
    if state and _reports_while_moving(state[0]):
        part = replace(part, on_change=bool(part.on_change) or "state")
        text = f"Is {named} sent only while it moves? The draft says so with on_change; else its messages were lost"
        group.questions.append(Question(text, ("state",), state[0].topic, ""))
    if not command and any(s.moves and s not in mimics and s.column.joint_like for s in state):
        part = replace(part, command=(NEXT_STATE,))
        text = f"What commands {named}? No topic explains that motion, so the draft takes {NEXT_STATE}; else name one"
        group.questions.append(Question(f"{text}, or remove the command", ("action",), state[0].topic, ""))
    return part


def _is_on_change(command: list[Signal]) -> bool:
    """An arm's targets are a stream, however they are bunched and however soon they stop."""
    is_arm = len(command) > 1 and not command[0].is_gripper and command[0].column.field not in SPEEDS
    for take, (times_ns, targets) in zip(command[0].survey.takes, command[0].tracks, strict=True):
        if is_arm and len(times_ns) != 1 and (not len(times_ns) or np.median(np.diff(times_ns)) <= PAUSE_NS):
            continue
        if looks_on_change(times_ns, take.timeline.origin_ns, None if len(command) > 1 else targets):
            return not take.is_on_change(command[0].topic)  # which says so already
    return False


def _reports_while_moving(state: Signal) -> bool:
    """A gripper that is absent for most of the time in which other states flow, and that comes back where it was."""
    for take, (times_ns, values) in zip(state.survey.takes, state.tracks, strict=True):
        if not (state.is_gripper and state.moves and len(values) > 2):
            continue
        others_ns = max(
            _flowing_ns(f.times_ns) for f in take.fields.values() if "jnt_pos" in f or f.name == state.topic
        )
        steps, pauses = np.abs(np.diff(values)), np.diff(times_ns) > 2 * PAUSE_NS
        comes_back = pauses.any() or times_ns[0] - take.timeline.origin_ns > 2 * PAUSE_NS
        if comes_back and 0 < 2 * _flowing_ns(times_ns) < others_ns and (steps[pauses] <= np.ptp(values) / 4).all():
            return bool(np.mean(steps[~pauses] > 0) > 0.5)
    return False


def _flowing_ns(times_ns: Times) -> int:
    intervals_ns = np.diff(np.sort(times_ns))
    return int(intervals_ns[intervals_ns <= int(2 * PAUSE_NS)].sum())


def _evidence(group: Group) -> str:
    if not (group.state and group.command):
        return "no state of it is recorded" if group.command else "no command of it is recorded"
    commands = group.command * len(group.state) if len(group.command) == 1 else group.command
    fits = fits_of(list(zip(commands, group.state, strict=False))) if group.kind == "position" else []
    if not fits:
        return f"taken to follow {stem_of(group.command[0].topic)}, by names"
    distances = [fit.distance for fit in fits if fit.distance is not None]
    unit = unit_of(group.state).replace("other", "of its units")
    within = f"within {max(distances):.2g} {unit}" if distances else "on another scale"
    return f"follows {stem_of(commands[0].topic)} by {np.median([f.lag_ns for f in fits]) / 1e6:.0f} ms, {within}"


def _command_rates(groups: list[Group], parts: Mapping[str, Part]) -> dict[str, TopicFacts]:
    """With no camera, rows take the rate of the commands."""
    steady = [g.command[0] for g, part in zip(groups, parts.values(), strict=True) if g.command and not part.on_change]
    periods = {s.topic: np.median([take.period_ns(s.topic) for take in s.survey.takes]) for s in steady}
    return {topic: TopicFacts(hz=nominal_rate(1e9 / period)) for topic, period in periods.items() if period}
