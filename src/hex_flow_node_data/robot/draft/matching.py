"""Which command moves which joints, told by names and by which signal leads which."""

import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import product

import numpy as np

from ...messages.spec import Role
from ..fields import SPEEDS, stem_of
from .questions import Question
from .survey import Fit, Signal, Survey

Pairs = list[tuple[Signal, Signal]]  # each a leading signal and the one that follows it

_LEADS_NS = 20e6  # a motor takes longer to follow, and a copy of a topic does not
_MIMICS = 0.99  # a correlation
LEADER = re.compile(r"leader|master|gello|teleop|target|desired|goal|setpoint|equilibrium", re.IGNORECASE)
_BASE = re.compile(r"^(?!.*(arm|servo)).*(cmd_vel|base|drive|chassis)", re.IGNORECASE)
_WHEEL = re.compile(r"wheel|caster|steer", re.IGNORECASE)
_WORD = re.compile(r"[^\W_]+")
_COMMON_WORDS = {"joint", "joints", "state", "states", "ctrl", "cmd", "command", "commands", "controller", "position"}


@dataclass(eq=False)
class Group:
    """A part in the making."""

    state: list[Signal]
    command: list[Signal]
    kind: str = "position"
    is_base: bool = False
    questions: list[Question] = field(default_factory=list)


def words_of(signals: list[Signal]) -> list[str]:
    """Those of its topic, and those that all its joints have, which may tell it from others."""
    of_topic, *of_joints = (
        _WORD.findall(name.lower()) for name in (signals[0].topic, *(s.joint or "" for s in signals))
    )
    shared = [word for word in of_joints[0] if all(word in words for words in of_joints)]
    return [word for word in dict.fromkeys(of_topic + shared) if word not in _COMMON_WORDS]


def _nouns(name: str) -> set[str]:
    return set(_WORD.findall(name.lower())) - _COMMON_WORDS - {"left", "right"}


def kind_of(command: list[Signal]) -> str:
    column = command[0].column
    if column.field in SPEEDS or column.fields.facts.timeout_s or "velocity_controller" in column.topic:
        return "velocity"
    leaves = {signal.column.field.rpartition(".")[2] for signal in command}
    return "position" if len(leaves) == 1 and column.joint_like and column.field != "jnt_eff" else "pose"


def fits_of(pairs: Pairs) -> list[Fit]:
    return list(filter(None, (lead.fit(follower) for lead, follower in pairs)))


def _lag_ns(pairs: Pairs) -> float:
    return float(np.median([fit.lag_ns for fit in fits_of(pairs)] or [0]))


def _by_topic(signals: list[Signal]) -> list[list[Signal]]:
    return [[s for s in signals if s.topic == topic] for topic in dict.fromkeys(s.topic for s in signals)]


def _shared_words(some: list[Signal], others: list[Signal]) -> int:
    return len(set(words_of(some)) & set(words_of(others)))


def _on_its_side(leads: list[Signal], signals: list[Signal]) -> list[Signal]:
    """A left hand and a right one often close together, which is no evidence."""
    sides = {lead.side for lead in leads}
    return [signal for signal in signals if signal.side is None or None in sides or signal.side in sides]


def _paired(leads: list[Signal], followers: list[Signal]) -> Pairs:
    """By the joints' names; else by their values, in the same order unless another fits more of them."""
    by_name = {follower.joint: follower for follower in followers if follower.joint}
    if named := [(lead, by_name[lead.joint]) for lead in leads if lead.joint in by_name]:
        return named
    spare = len(followers) - len(leads)
    shifts = range(min(spare, 0), max(spare, 0) + 1)
    orders = [list(zip(leads[max(-shift, 0) :], followers[max(shift, 0) :], strict=False)) for shift in shifts]
    best = max(orders, key=_closeness)
    if _closeness(best)[0] < max(sum(lead.moves for lead, _ in best), 1):
        nearest: dict[Signal, Signal] = {}
        for lead, follower in sorted(product(leads, followers), key=lambda pair: pair[0].distances(pair[1]).min()):
            if lead not in nearest and follower not in nearest.values():
                nearest[lead] = follower
        reordered = [(lead, nearest[lead]) for lead in leads if lead in nearest]
        best = reordered if _closeness(reordered)[0] > _closeness(best)[0] else best
    return best if 2 * len(fits_of(best)) >= max(sum(lead.moves for lead, _ in best), 1) else []


def _closeness(pairs: Pairs) -> tuple[int, int]:
    """How many are the same quantity, and how many are at least proportional."""
    fits = fits_of(pairs)
    return sum(fit.distance is not None for fit in fits), len(fits)


class Matching:
    """Gives each state to a group. `hinted` are topics that may be commands, though they are not named as such."""

    def __init__(
        self, survey: Survey, states: list[Signal], commands: list[list[Signal]], hinted: list[list[Signal]]
    ) -> None:
        self.survey, self.groups, self.mimics = survey, list[Group](), set[Signal]()
        self.repeats: list[tuple[Signal, str, list[Signal]]] = []  # a state, a doubt, and the others that it is about
        leaders = [signals for signals in _by_topic(states) if LEADER.search(signals[0].topic)]
        leaders = leaders if len(leaders) < len(_by_topic(states)) else []
        self.states = [signal for signal in states if not any(signal in own for own in leaders)]
        self.free = list(self.states)
        leaders_own = {signals[0].topic.removesuffix("state") + "ctrl" for signals in leaders}
        commands = [c for c in sorted(commands, key=len, reverse=True) if c[0].topic not in leaders_own]
        rest = [command for command in commands if not self._take_twin(command)]
        rest = [left for command in rest if (left := self._take_followers(command))]
        for command in (command for command in hinted if kind_of(command) == "position"):
            if any(signal.moves for signal in self.free):
                self._take_followers(command, "Is {lead} the command of {state}? The draft takes it so")
        for leader in leaders:
            self._take_leader(leader, is_named=True)
        rest.sort(key=lambda command: -len(command[0].column.fields.topic))
        for command in (command for command in rest if len(command) == 1):
            self._take_rest(command)
        self._take_mimics()
        for signals in sorted(_by_topic(self.free), key=lambda signals: len(signals[0].column.fields.topic)):
            self._take_leader([signal for signal in signals if signal in self.free], is_named=False)
        for command in (command for command in rest if len(command) > 1):
            self._take_rest(command)
        for pose in (command for command in hinted if kind_of(command) == "pose"):
            if any(s.moves for s in pose) and any(s.moves and not s.is_gripper for s in self.free):
                self._take_rest(pose)
                self._doubt(self.groups[-1], "Is {lead} the command of {state}? The draft takes it so", pose, "action")
        self._take_mimics()
        self.groups += [Group(signals, []) for signals in _by_topic(self.free)]
        for state, text, others in self.repeats:
            if owner := self._owner([state]):
                self._doubt(owner, text, others, "state")

    def _add(self, state: list[Signal], command: list[Signal], kind: str = "position") -> Group:
        if kind == "position" and state and len(command) not in (1, len(state)):
            kind = "pose"
        self.groups.append(Group(state, command, kind))
        self.free = [signal for signal in self.free if signal not in state]
        return self.groups[-1]

    def _owner(self, states: list[Signal]) -> Group | None:
        return next((group for group in self.groups if set(states) & set(group.state)), None)

    def _doubt(self, group: Group, text: str, lead: list[Signal], *about: str) -> None:
        names = {"lead": lead, "state": group.state or lead, "command": group.command or lead}
        text = text.format(**{key: stem_of(signals[0].topic) for key, signals in names.items()})
        group.questions.append(Question(text, about, (group.state or lead)[0].topic, ""))

    def _two_levels(self, owner: Group, command: list[Signal]) -> None:
        text = "Both {command} and {lead} seem to command {state}. The draft takes {command}; else give {lead} instead"
        self._doubt(owner, text, command, "action")

    def _take_twin(self, command: list[Signal]) -> bool:
        """left_arm_ctrl moves left_arm_state."""
        twin = command[0].topic.removesuffix("ctrl") + "state"
        if state := [signal for signal in self.free if signal.topic == twin]:
            self._add(state, command, kind_of(command))
        return bool(state)

    def _follower_pairs(self, leads: list[Signal]) -> Iterator[Pairs]:
        """For each topic that follows some of them, the likeliest first."""

        def likelihood(pairs: Pairs) -> tuple[float, ...]:
            followers = [follower for _, follower in pairs]
            is_free, count = followers[0] in self.free, len(followers[0].column.fields.topic)
            return _closeness(pairs)[0], _shared_words(leads, followers), is_free, _lag_ns(pairs) >= _LEADS_NS, count

        while leads:
            topics = _by_topic([s for s in _on_its_side(leads, self.states) if s.topic != leads[0].topic])
            found = [pairs for signals in topics if (pairs := _paired(leads, signals))]
            # One signal is often proportional to another by chance, so that counts only between grippers.
            found = [p for p in found if len(p) > 2 or _closeness(p)[0] or p[0][0].joint == p[0][1].joint is not None]
            if not found:
                return
            yield (pairs := max(found, key=likelihood))
            leads = [lead for lead in leads if lead not in dict(pairs)]

    def _take_followers(self, command: list[Signal], doubt: str | None = None) -> list[Signal]:
        """Gives back the columns that nothing is seen to follow."""
        if kind_of(command) != "position" and not command[0].joint:
            return command
        for pairs in self._follower_pairs(command):
            leads, state = [lead for lead, _ in pairs], [follower for _, follower in pairs]
            command = [lead for lead in command if lead not in leads]
            if (owner := self._owner(state)) and len(state) > 1 and not doubt:
                self._two_levels(owner, leads)
            elif owner and not doubt:
                self._add([], leads)
            elif not owner:
                group = self._add(state, leads, kind_of(leads))
                if doubt:
                    self._doubt(group, doubt + "; else give another, or `command: next-state`", leads, "action")
                if not leads[0].joint and state != sorted(state, key=lambda signal: signal.place):
                    self._doubt(group, self._other_order(state), leads, "state")
        return command

    def _other_order(self, state: list[Signal]) -> str:
        joints = ",".join(signal.joint or str(signal.place) for signal in state).replace("{", "{{").replace("}", "}}")
        is_imported = self.survey.takes[0].reader.ended == "imported"
        again = f", as hex-flow-data import --joints {shlex.quote(joints)} would" if is_imported else f" ({joints})"
        return "{lead} names no joints, and {state} follows it in another order. The draft lists them in that" + again

    def _take_leader(self, leads: list[Signal], *, is_named: bool) -> None:
        """A state that leads another is its command, unless that has one. A state that repeats another is left out."""
        is_taken = False
        for pairs in self._follower_pairs(leads):
            own, state = [lead for lead, _ in pairs], [follower for _, follower in pairs]
            owner, leads_it = self._owner(state), is_named or _lag_ns(pairs) >= _LEADS_NS
            if not is_named and (not fits_of(pairs) or (not owner and _lag_ns([p[::-1] for p in pairs]) >= _LEADS_NS)):
                continue
            if leads_it and not owner:
                text = "Is {lead} a leader that {state} follows? The draft takes it as the command; else make it a part"
                self._doubt(self._add(state, own), text, own, "state", "action")
            elif leads_it or _closeness(pairs)[0]:
                text = "{lead} leads {state}, so a policy would not have it" if leads_it else "{lead} repeats {state}"
                self.repeats.append((state[0], text + ". The draft leaves it out; else make it a part", own))
            else:
                continue
            is_taken, gone = True, leads if leads_it else own
            self.states, self.free = ([s for s in signals if s not in gone] for signals in (self.states, self.free))
        if is_named and not is_taken:
            self.states, self.free = self.states + leads, self.free + leads

    def _take_rest(self, command: list[Signal]) -> None:
        """A command that is another quantity than its state: a trigger, a twist or a pose."""
        kind, wheels = kind_of(command), [signal for signal in self.free if _WHEEL.search(signal.joint or "")]
        if kind == "velocity" and (_BASE.search(command[0].topic) or _WHEEL.search(command[0].topic)):
            return self._take_base(command, wheels)
        is_single = len(command) == 1 or command[0].is_gripper
        near = [signal for signal in _on_its_side(command, self.free) if signal not in wheels]
        free = [signal for signal in near if signal.is_gripper == is_single]
        if is_single:
            related = [[signal] for signal in near if command[0].fit(signal) and (signal in free or not free)]
            alone = [signals for signals in _by_topic(near) if len(signals) == signals[0].width == 1]
            named = [[signal] for signal in near if _nouns(signal.joint or "") & _nouns(command[0].topic)]
            found = related or (_by_topic(free) if command[0].is_gripper else []) or alone or named
        else:
            found = _by_topic(free)
        arms = [g for g in self.groups if len(_on_its_side(command, g.state)) > 1 and not g.is_base]
        if not found and arms and command[0].column.field in (*SPEEDS, "position", "pose_pos") and not is_single:
            return self._two_levels(max(arms, key=lambda group: _shared_words(command, group.state)), command)
        self._add(max(found, key=lambda signals: _shared_words(command, signals), default=[]), command, kind)

    def _take_base(self, command: list[Signal], wheels: list[Signal]) -> None:
        """Its state is the odometry's velocity, or else its wheels."""
        bases = [group for group in self.groups if group.is_base]
        if bases and _numbered(command) == _numbered(bases[0].command):
            return self._two_levels(bases[0], command)
        odometry = [
            self.survey.signals(name, ["linear", "angular"])
            for name, fields in self.survey.fields.items()
            if {"position", "linear", "angular"} <= set(fields) and fields.spec.role is not Role.COMMAND
        ]
        state = max(odometry, key=lambda signals: _shared_words(command, signals), default=wheels)
        self._add(state, command, "velocity").is_base = True
        self.free = [
            signal for signal in self.free if signal not in wheels and not (odometry and signal.topic == state[0].topic)
        ]

    def _take_mimics(self) -> None:
        """A joint that moves exactly with a commanded one of its topic needs no command. Fingers join their gripper."""
        for signal, group in product(self.free, self.groups):
            fits = fits_of([(other, signal) for other in group.state if other.topic == signal.topic])
            if any(fit.correlation > _MIMICS and fit.lag_ns < _LEADS_NS for fit in fits) and signal not in self.mimics:
                self.mimics.add(signal)
                if len(group.command) == 1:
                    group.state.append(signal)
                    self.free = [other for other in self.free if other is not signal]


def _numbered(signals: list[Signal]) -> set[str]:
    """The words that tell one of several robots."""
    return {word for word in words_of(signals) if word[-1].isdigit()}
