"""Makes an episode's sample table. It reads stamps and numbers, and decodes no picture."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..episodes.loading import LoadedTopic
from ..episodes.reader import Reader
from ..episodes.trajectories import is_trajectory, setpoints
from ..errors import DataError
from ..messages.spec import Origin, Role
from ..timing.clocks import Events
from ..timing.rhythm import RowTimes, nominal_rate, period_ns, row_times, slowest
from ..timing.timeline import Timeline
from . import faults, picking, quaternions
from .choosing import Chosen, choose, is_action
from .commands import answering_states
from .faults import SLOWEST_CAMERA_HZ, RowFault
from .motion import moves
from .on_change import is_on_change
from .picking import Flags, Pick
from .pictures import ResolutionChangedError
from .recipe import ACTION, STATE, CameraRecipe, Recipe
from .table import Camera, Feature, SampleTable, Source
from .vectors import EARLIER, Floats, Vector, present_together

_NOTABLE_TRIM_S = 1.0


def sample_table(
    reader: Reader,
    labels: Mapping[str, Any],
    recipe: Recipe,
    events: Mapping[str, Events] | None = None,
    loaded: Mapping[str, LoadedTopic] | None = None,
    timeline: Timeline | None = None,
) -> SampleTable:
    """Raises DataError if the episode gives no rows. What would make rows wrong is in the table's `faults`.

    `loaded` saves reading topics again, and `timeline` is one that has them all.
    """
    trim_s = labels.get("trim") or (-np.inf, np.inf)
    chosen = choose(reader, recipe, (reader.time_ns(trim_s[0]), reader.time_ns(trim_s[1])), loaded)
    return _Aligner(reader, recipe, chosen, events, timeline).table(trim_s, labels.get("segments", ()))


@dataclass(frozen=True, eq=False)
class _Sampled:
    """Some columns of a topic, in every row."""

    topic: str
    pick: Pick
    missing: Flags  # such a row is dropped if it lies at an end


class _Aligner:
    def __init__(
        self,
        reader: Reader,
        recipe: Recipe,
        chosen: Chosen,
        events: Mapping[str, Events] | None,
        timeline: Timeline | None,
    ) -> None:
        self.reader, self.recipe, self.chosen = reader, recipe, chosen
        self.cameras = list(dict.fromkeys(camera.topic for camera in chosen.cameras.values()))
        self.observed, self.commanded = (
            {
                v.topic: chosen.fields[v.topic]
                for key, vs in chosen.features.items()
                if is_action(key) == wanted
                for v in vs
            }
            for wanted in (False, True)
        )
        states = {
            name: fields
            for name, fields in chosen.fields.items()
            if len(fields.topic) and not fields.topic.spec.is_command and name not in self.commanded
            if name in self.observed or fields.topic.spec.role is Role.STATE or "jnt_pos" in fields
        }
        self.answers = answering_states(self.commanded, states)
        answering = [vector.topic for vectors in self.answers.values() for vector in vectors]
        names = dict.fromkeys([*self.cameras, *self.observed, *self.commanded, *filter(None, [recipe.reference])])
        self.timeline = timeline or reader.timeline(
            [n for n in (*names, *answering) if n in reader.filled or n == recipe.reference], events
        )
        self.times = {name: np.empty(0, np.int64) for name in names} | self.timeline.times_ns
        self.on_change = {name: self._is_on_change(name) for name in (*self.observed, *self.commanded)}
        self.reference, self.reference_messages = self._reference()
        self.rate_hz = (
            1e9 / period if (period := period_ns(self.times[self.reference][self.reference_messages])) else 0.0
        )
        if not (recipe.fps or self.rate_hz):
            raise DataError("the frame rate cannot be known from so few frames; give `fps`")
        self.fps = recipe.fps or nominal_rate(self.rate_hz)
        self.beat: RowTimes = row_times(self.times[self.reference][self.reference_messages], self.fps)
        self.rows_ns = self.beat.time_ns
        self.next_ns = np.append(self.rows_ns[1:], self.rows_ns[-1] + int(1e9 / self.fps))

    def _is_on_change(self, name: str) -> bool:
        told = self.recipe.topic(name).on_change
        return (
            is_on_change(self.chosen.topics[name], self.times[name], self.timeline.origin_ns) if told is None else told
        )

    def _usable_frames(self, camera: str) -> Any:
        decodable = self.reader.decodable(camera)
        if decodable is not None and not decodable.any():
            raise DataError(f"{camera} has no keyframe, so none of its frames can be decoded")
        return np.arange(len(self.times[camera])) if decodable is None else np.flatnonzero(decodable)

    def _reference(self) -> tuple[str, Any]:
        """The topic that rows follow, and which of its messages count."""
        sending = [name for name in self.observed if len(self.times[name])]
        candidates = self.cameras or [name for name in sending if not self.on_change[name]] or sending
        if not candidates:
            raise DataError("none of its observations has a message")
        name = self.recipe.reference or slowest(candidates, self.times)
        if name in self.cameras:
            return name, self._usable_frames(name)
        vectors = [v for vectors in self.chosen.features.values() for v in vectors if v.topic == name]
        groups = [sent for v in vectors[:1] for _, sent in present_together(v.values[:EARLIER]) if len(sent)]
        return name, max(groups, key=len, default=np.arange(len(self.times[name])))

    def _pick_steady(self, name: str, usable: Any) -> Pick:
        is_reference = name == self.reference and np.array_equal(usable, self.reference_messages)
        own = self.beat.message if is_reference else None
        pick = picking.pick_steady(
            self.rows_ns,
            self.times[name][usable],
            self.fps,
            self.recipe,
            is_reference=is_reference and name in self.cameras,
            own=own,
        )
        return picking.among(pick, usable)

    def _observe(self, vector: Vector) -> tuple[Floats, list[_Sampled]]:
        """A value that is not finite counts as a missing message, for its own columns only."""
        name, values, parts = vector.topic, np.empty((len(self.rows_ns), len(vector.names))), []
        for columns, usable in present_together(vector.values[:EARLIER]):
            known_earlier = np.isfinite(vector.values[EARLIER, columns]).all()
            if self.on_change[name] and (len(usable) or known_earlier):
                pick = picking.among(picking.pick_in_force(self.rows_ns, self.times[name][usable]), usable)
                missing = (pick.index < 0) & ~known_earlier
            elif len(usable):
                pick = self._pick_steady(name, usable)
                missing = pick.held
            else:
                raise DataError(
                    f"{vector.names[columns[0]]} is never a number; leave it out with `sensors` or a recipe"
                )
            values[:, columns] = vector.values[pick.index][:, columns]
            parts.append(_Sampled(name, pick, missing))
        return values, parts

    def _command(self, vector: Vector, pick: Pick) -> tuple[Floats, list[_Sampled]]:
        name, targets = vector.topic, vector.values.copy()
        if not (self.on_change[name] or self._held_from_before(vector)):
            targets[EARLIER] = np.nan
        is_ros = self.chosen.topics[name].spec.origin is Origin.ROS2
        if is_ros:  # a joint that a message leaves out keeps its target
            sent = np.where(np.isnan(targets[:EARLIER]), EARLIER, np.arange(len(targets) - 1)[:, None])
            targets[:EARLIER] = np.take_along_axis(targets, np.maximum.accumulate(sent), axis=0)
        values = targets[pick.index]
        if is_trajectory(spec := self.chosen.topics[name].spec) and vector.field == "jnt_pos" and len(self.times[name]):
            columns = [self.chosen.fields[name].vector("jnt_pos").names.index(column) for column in vector.names]
            values = setpoints(self.reader, spec.name, self.timeline, self.next_ns)[:, columns]
        unknown = np.isnan(values).any(axis=1) if is_ros else ~np.isfinite(values).all(axis=1) & (pick.index < 0)
        return values, [_Sampled(name, pick, np.asarray(unknown))]

    def _held_from_before(self, command: Vector) -> bool:
        """Whether a steady command's earlier value stands until its first message: if the arm held it."""
        if command.field in self.recipe.topic(command.topic).initial or not len(times := self.times[command.topic]):
            return True
        start_ns, first_ns = self.rows_ns[0], times.min()
        is_late = first_ns - start_ns > picking.hold_limit_s(times, self.recipe) * 1e9
        states = self.answers[command.topic]
        return bool(is_late and states) and not any(moves(s, self.times[s.topic], start_ns, first_ns) for s in states)

    def table(self, trim_s: tuple[float, float], segments: Any) -> SampleTable:
        for name, fields in {**self.observed, **self.commanded}.items():
            quaternions.make_continuous(fields, self.times[name])
        recording_s = self._recording_s()
        within = np.flatnonzero((recording_s >= trim_s[0]) & (recording_s < trim_s[1]))
        if not len(within):
            raise DataError(f"its trim, {trim_s[0]:g} s to {trim_s[1]:g} s, holds no row")
        turned = quaternions.match_commands(self.observed, self.commanded, self.times, self.rows_ns[within])

        parts = [
            _Sampled(n, pick, pick.held) for n in self.cameras if (pick := self._pick_steady(n, self._usable_frames(n)))
        ]
        values: dict[str, Floats] = {}
        for key in (key for key in self.chosen.features if not is_action(key)):
            sampled = [self._observe(vector) for vector in self.chosen.features[key]]
            values[key] = np.hstack([columns for columns, _ in sampled])
            parts += [part for _, pieces in sampled for part in pieces]
        shown = {n: picking.worst_of([p.pick for p in parts if p.topic == n]) for n in (*self.cameras, *self.observed)}
        holds = list(parts)
        commands = {
            name: picking.pick_command(self.reader, name, self.times[name], self.rows_ns, self.next_ns, shown)
            for name in self.commanded
        }
        for key in filter(is_action, self.chosen.features):
            sampled = [self._command(vector, commands[vector.topic]) for vector in self.chosen.features[key]]
            values[key] = np.hstack([columns for columns, _ in sampled])
            parts += [part for _, pieces in sampled for part in pieces]

        complete = rows = self._complete_rows(parts, within)
        features = dict(self.chosen.features)
        if self.recipe.action == "next-state":
            if rows.stop - rows.start == 1:
                raise DataError(
                    "it has one frame with every topic in the tolerance, so no next state; raise `tolerance_ms`"
                )
            rows, features[ACTION], values[ACTION] = (
                slice(rows.start, rows.stop - 1),
                features[STATE],
                values[STATE][1:],
            )
        self._refuse_if_not_finite(features, values, commands, rows)
        span_ns = self._span_ns(within, trim_s)
        found = [
            *(
                f
                for part in holds
                for f in faults.long_holds(part.topic, part.pick[complete], self.rows_ns[complete], self.timeline)
            ),
            *self._lost_commands(complete),
            *self._slow_camera(),
            *self._missing_ends(parts, complete, span_ns),
        ]
        subtask, intervention = _mark(segments, recording_s[rows])
        table = SampleTable(
            fps=self.fps,
            reference=self.reference,
            time_ns=self.rows_ns[rows],
            elapsed_s=(self.rows_ns[rows] - self.rows_ns[0]) / 1e9,
            recording_s=recording_s[rows],
            cameras={
                key: self._camera(camera, shown[camera.topic][rows]) for key, camera in self.chosen.cameras.items()
            },
            features={
                key: Feature(tuple(v.entry for v in vectors), [n for v in vectors for n in v.names], values[key][rows])
                for key, vectors in features.items()
            },
            observed={name: self._source(name, pick[rows]) for name, pick in shown.items()},
            commands={name: self._source(name, pick[rows]) for name, pick in commands.items()},
            action_rule=self._action_rule([pick.linked[rows] for pick in commands.values()]),
            modes=self.chosen.modes,
            quaternions=[q for q in turned if any(v.entry.startswith(q.entry) for vs in features.values() for v in vs)],
            velocity=np.hstack([self._velocity(v) for v in features[STATE]])[rows] if STATE in features else None,
            subtask=subtask,
            intervention=intervention,
            left_out=(rows.start, len(self.rows_ns) - rows.stop),
            skipped=self.chosen.skipped,
            notices=[],
            faults=list(dict.fromkeys(found)),
        )
        return replace(table, notices=list(self._notices(table, within, rows)))

    def _recording_s(self) -> Floats:
        """A row's time in a label is when its frame arrived."""
        reference_ns = self.times[self.reference][self.reference_messages]
        arrival_s = (
            self.reader.stamps(self.reference).arrival_ns[self.reference_messages] - self.reader.start_ns
        ) / 1e9
        order = np.argsort(reference_ns, kind="stable")
        since_ns = reference_ns[order] - self.rows_ns[0]
        seconds = np.interp(self.rows_ns - self.rows_ns[0], since_ns, arrival_s[order])
        own = self.beat.message
        return np.asarray(seconds if own is None else np.where(own >= 0, arrival_s[own], seconds))

    def _complete_rows(self, parts: list[_Sampled], within: Any) -> slice:
        """From the first row within the trim that has every topic, to the last."""
        complete = within[~np.any([part.missing[within] for part in parts], axis=0)]
        if len(complete):
            return slice(int(complete[0]), int(complete[-1]) + 1)
        worst = max(parts, key=lambda part: part.missing[within].sum())
        if worst.pick.tolerance_ms is None:
            leave_out = "`actions`" if worst.topic in self.commanded else "`sensors`"
            raise DataError(
                f"the first message of {worst.topic} comes after the last frame; "
                f"give it an initial value in a recipe, or leave it out with {leave_out}"
            )
        raise DataError(
            f"no frame has every topic within the tolerance ({worst.topic} misses {worst.pick.tolerance_ms:g} ms most "
            "often); raise `tolerance_ms`, or choose topics with `video` and `sensors`"
        )

    def _refuse_if_not_finite(
        self,
        features: Mapping[str, list[Vector]],
        values: Mapping[str, Floats],
        commands: Mapping[str, Pick],
        rows: slice,
    ) -> None:
        for key in filter(is_action, self.chosen.features):
            owners = [vector for vector in features[key] for _ in vector.names]
            for row, column in np.argwhere(~np.isfinite(values[key][rows]))[:1].tolist():
                vector = owners[column]
                at_s = self.timeline.seconds(self.rows_ns[rows][row] + commands[vector.topic].residual_ns[rows][row])
                raise DataError(
                    f"{vector.topic} at {at_s:.3f} s: {vector.field} is absent or not finite; trim or discard it"
                )

    def _span_ns(self, within: Any, trim_s: tuple[float, float]) -> tuple[int, int]:
        """From the first message of any steady topic in the rows to the last, or as far as the trim lets."""
        steady = [self.times[n] for n in self.times if len(self.times[n]) and not self.on_change.get(n)] or [
            self.rows_ns
        ]
        start_ns = self.rows_ns[within[0]] if within[0] else min(times.min() for times in steady)
        end_ns = self.rows_ns[within[-1]] if within[-1] < len(self.rows_ns) - 1 else max(t.max() for t in steady)
        trim_ns = self.timeline.place(
            np.clip([self.reader.time_ns(min(s, 1e8)) for s in trim_s], self.reader.start_ns, self.reader.end_ns)
        )
        return int(max(start_ns, min(trim_ns[0], self.rows_ns[within[0]]))), int(
            min(end_ns, max(trim_ns[1], self.rows_ns[within[-1]]))
        )

    def _lost_commands(self, rows: slice) -> Iterator[RowFault]:
        span_ns = int(self.rows_ns[rows][0]), int(self.rows_ns[rows][-1])
        for key in filter(is_action, self.chosen.features):
            for command in (vector for vector in self.chosen.features[key] if not self.on_change[vector.topic]):
                limit_s = picking.hold_limit_s(self.times[command.topic], self.recipe)
                yield from faults.lost_commands(command, self.answers[command.topic], limit_s, span_ns, self.timeline)

    def _slow_camera(self) -> Iterator[RowFault]:
        asked_for = self.recipe.fps and (self.recipe.fps <= SLOWEST_CAMERA_HZ or self.recipe.max_hold_s is not None)
        if self.reference in self.cameras and 0 < self.rate_hz < SLOWEST_CAMERA_HZ and not asked_for:
            detail = (
                f"{self.reference} gives only {self.rate_hz:.1f} frames a second; discard the episode, "
                f"leave it out with `video`, or if that is its rate, give `fps='{nominal_rate(self.rate_hz)}'`"
            )
            yield RowFault("slow_camera", self.reference, 0.0, self.timeline.seconds(self.rows_ns[-1]), detail)

    def _missing_ends(self, parts: list[_Sampled], rows: slice, span_ns: tuple[int, int]) -> Iterator[RowFault]:
        def blamed(row: int) -> str:
            missing = (part.topic for part in parts if 0 <= row < len(self.rows_ns) and part.missing[row])
            return next(missing, self.reference)

        vectors = [v for vectors in self.chosen.features.values() for v in vectors if len(self.times[v.topic])]
        vectors += [vector for vectors in self.answers.values() for vector in vectors]
        least_s = picking.hold_limit_s(self.rows_ns, replace(self.recipe, max_hold_s=None))
        advice = "; it is sent on change, so give its initial value in a recipe"
        remedies = {name: advice for name, on_change in self.on_change.items() if on_change}
        ends = blamed(rows.start - 1), blamed(rows.stop)
        return faults.missing_ends(ends, span_ns, self.rows_ns[rows], least_s, vectors, self.timeline, remedies)

    def _camera(self, recipe: CameraRecipe, pick: Pick) -> Camera:
        frames = self.reader.frame_index(recipe.topic)[pick.index]
        sizes = np.stack([frames["width"], frames["height"]], axis=1)[frames["width"] > 0]
        if not len(sizes):  # H.264 from an older file does not say
            first = self.reader.images(recipe.topic).frame(int(pick.index[0]))
            sizes = np.array([[first.width, first.height]])
        width, height = sizes[0].tolist()
        if len(others := sizes[(sizes != sizes[0]).any(axis=1)]):
            raise ResolutionChangedError(recipe.topic, (width, height), tuple(others[0].tolist()))
        if (crop := recipe.crop) and (crop[0] + crop[2] > width or crop[1] + crop[3] > height):
            raise DataError(f"the crop {list(crop)} does not fit into {recipe.topic}, which is {width}×{height}")
        return Camera(recipe, self.reader.is_depth(recipe.topic), (width, height))

    def _source(self, name: str, pick: Pick) -> Source:
        topic = self.chosen.topics[name]
        earlier_ns = topic.before["ts_ns"] if topic.before else 0
        return Source(name, pick, np.append(topic.arrays["ts_ns"], earlier_ns)[pick.index])

    def _action_rule(self, linked: list[Flags]) -> str | None:
        if self.recipe.action == "next-state":
            return "next_state"
        return None if not linked else "linked" if np.all(linked) else "mixed" if np.any(linked) else "in_force"

    def _velocity(self, position: Vector) -> Floats:
        fields = self.chosen.fields[position.topic]
        if position.field == "jnt_pos" and "jnt_vel" in fields and fields.width("jnt_vel") == fields.width("jnt_pos"):
            columns = [fields.vector("jnt_pos").names.index(name) for name in position.names]
            velocity = replace(position, values=fields.values("jnt_vel")[:, columns])
            if np.isfinite(velocity.values[:EARLIER]).any(axis=0).all():
                return self._observe(velocity)[0]
        return np.full((len(self.rows_ns), len(position.names)), np.nan)

    def _notices(self, table: SampleTable, within: Any, rows: slice) -> Iterator[str]:
        yield from (f"held the last value of {name} in {count} frames" for name, count in table.held.items())
        lost = [fault.detail for fault in table.faults if not fault.stops_export]
        ends_ns = {
            "start": table.time_ns[0] - self.rows_ns[within[0]],
            "end": self.rows_ns[within[-1]] - table.time_ns[-1],
        }
        yield from lost or (
            f"trimmed {length_ns / 1e9:.1f} s at the {end}, where a topic is missing"
            for end, length_ns in ends_ns.items()
            if length_ns > _NOTABLE_TRIM_S * 1e9
        )
        for name, source in table.commands.items():
            at_next_frame = ~source.pick.linked & (source.pick.residual_ns == self.next_ns[rows] - table.time_ns)
            if at_next_frame.mean() > 0.5 and len(self.times[name]) < 1.5 * len(self.rows_ns):
                advice = "if each answers that frame, its action is one step late: record it with source="
                yield f"the commands of {name} have the stamps of frames; {advice}"


def _mark(segments: Any, recording_s: Floats) -> tuple[list[str], Flags]:
    """Each row's subtask, of which the one that began last wins, and whether it lies in an intervention."""
    subtask, intervention = np.full(len(recording_s), "", object), np.zeros(len(recording_s), bool)
    for segment in sorted(segments, key=lambda segment: segment["start_s"]):
        inside = (recording_s >= segment["start_s"]) & (recording_s < segment["end_s"])
        if segment["kind"] == "intervention":
            intervention |= inside
        else:
            subtask[inside] = segment["text"] or ""
    return subtask.tolist(), intervention
