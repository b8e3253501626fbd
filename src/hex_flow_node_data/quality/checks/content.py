"""Findings about the numbers that messages hold, and about messages that the recorder could not keep."""

from collections.abc import Iterator

import numpy as np

from ...arrays import runs
from ...messages.channels import RAW_SUFFIX
from ...messages.spec import Origin, Role
from ...samples.stillness import Span
from ..episode import LoadedEpisode
from ..findings import SEVERITIES, Finding, Severity, counted
from ..series import Series

_VITAL_FIELDS = ("jnt_pos", "pose_pos", "pose_quat")


def check_ending(episode: LoadedEpisode) -> Iterator[Finding]:
    reader = episode.reader
    end_s, reason = episode.arrival_s(reader.end_ns), reader.manifest.get("reason") or "no reason was recorded"
    end = Span(end_s, end_s)
    if not episode.topics:
        yield Finding("short_stream", "error", None, 0.0, "the episode holds no message")
    if reader.ended == "cut":
        yield Finding("recovered", "warning", None, end_s, "unfinished or damaged; run hex-flow-data recover")
    elif reader.ended == "imported" and reader.manifest.get("reason"):
        yield Finding.during("recovered", "warning", None, end, reason)
    elif reader.ended == "recovered":
        yield Finding.during("recovered", "warning", None, end, f"recovered: {reason}")
    elif reader.ended in ("disk_full", "io_error"):
        yield Finding.during("short_stream", "warning", None, end, f"the take was cut short: {reason}")


def check_counts(episode: LoadedEpisode) -> Iterator[Finding]:
    has_camera = any(whole.spec.is_image for whole in episode.topics.values())
    for name, counts in episode.reader.manifest.get("topics", {}).items():
        received, severity = counts.get("received", 0), SEVERITIES[0]
        if name not in episode.topics and not received:
            # The default remap names every camera that a desk may have, so one that is absent need not be a fault.
            if (spec := episode.reader.silent.get(name)) and (spec.is_image or spec.role is Role.STATE):
                severity = "error" if spec.is_image and not has_camera else "warning"
            yield Finding("short_stream", severity, name, 0.0, "no message arrived")
        for kind in ("dropped", "malformed"):
            if lost := counts.get(kind, 0):
                severity = "error" if lost > max(1, episode.limits.lost_share * received) else "warning"
                span = _span_of_losses(episode, name, kind, lost)
                detail = f"{lost} of {received} messages were {kind}"
                yield Finding(kind, severity, name, span.start_s if span else 0.0, detail, span)


def _span_of_losses(episode: LoadedEpisode, name: str, kind: str, lost: int) -> Span | None:
    """A dropped message leaves a hole in the sequence numbers, and a malformed one is only in the raw channel."""
    reader = episode.reader
    written = {stored.sequence: stored.arrival_ns for stored in reader.stored({name} & reader.filled.keys())}
    raw = {stored.sequence: stored.arrival_ns for stored in reader.beside(name, RAW_SUFFIX)}
    if kind == "malformed":
        times_ns = [arrival_ns for sequence, arrival_ns in raw.items() if sequence not in written]
    else:
        arrivals = {0: reader.start_ns} | written | raw
        numbers = np.array(sorted(arrivals))
        holes = np.flatnonzero(np.diff(numbers) > 1)
        times_ns = [arrivals[number] for number in numbers[np.r_[holes, holes + 1]].tolist()]
        if numbers[-1] + 1 - len(numbers) < lost:  # the others came after the last that was kept
            times_ns += [arrivals[int(numbers[-1])], reader.end_ns]
    return Span(episode.arrival_s(min(times_ns)), episode.arrival_s(max(times_ns))) if times_ns else None


def check_shapes(episode: LoadedEpisode) -> Iterator[Finding]:
    for name, whole in episode.topics.items():
        if change := whole.topic.shape_change:
            yield Finding("inconsistent", "error", name, change.at_s, change.change)


def check_values(episode: LoadedEpisode, series: Series) -> Iterator[Finding]:
    for name, column in series.topic.arrays.items():
        if column.dtype.kind != "f" or not column.size:
            continue
        bad = ~np.isfinite(column).reshape(len(column), -1).all(axis=1) & ~series.topic.absent.get(name, np.False_)
        vital = series.is_command or name in _VITAL_FIELDS
        # In ROS 2, NaN and infinity are ordinary ways to say "unknown" and "out of range".
        severity: Severity = SEVERITIES[vital + (series.spec.origin is not Origin.ROS2)]
        for first, last in runs(np.asarray(bad)):
            detail = f"{series.prefix}{name} is not finite in {counted(last - first + 1, 'message')}"
            yield Finding.during("nan", severity, series.name, episode.span_of(series, first, last), detail)


def check_jumps(episode: LoadedEpisode) -> Iterator[Finding]:
    """A jump stands out from the steps beside it, so a wheel that turns fast makes none. Targets may step by design."""
    for limb in episode.limbs:
        if limb.is_gripper and limb.part.unit == "other":  # it may cover all of its travel in one step
            continue
        is_stream = limb.part.kind == "position" and len(limb.command) > 1
        found: dict[tuple[str, Span], str] = {}
        for column in (*limb.state.values(), *(limb.command.values() if is_stream else ())):
            times_ns, path = limb.tracks[column]
            if not column.joint_like or len(path) < 2 or episode.is_on_change(column.topic, column):
                continue
            if limb.is_gripper and len(np.unique(path)) == 2:  # it only tells open from closed
                continue
            steps = np.diff(path)
            intervals_ns = np.maximum(np.diff(times_ns), episode.topics[column.topic].period_ns or 1)
            speeds = np.pad(steps / intervals_ns, 1, "reflect")
            usual = np.median([speeds[:-2], speeds[1:-1], speeds[2:]], axis=0) * intervals_ns
            is_jump = np.minimum(np.abs(steps), np.abs(steps - usual)) > limb.jump(column, episode.limits, intervals_ns)
            for first, last in runs(is_jump):
                detail = f"joint {column.joint or column.number} moves by {abs(steps[first]):.3f}"
                span = episode.span(times_ns[first + 1], times_ns[last + 1])
                found.setdefault((column.topic, span), f"{detail} in {intervals_ns[first] / 1e6:.1f} ms")
        yield from (Finding.during("jump", "warning", *place, detail) for place, detail in found.items())


def check_frozen_joints(episode: LoadedEpisode) -> Iterator[Finding]:
    """Finds an arm that ignores its command. A gripper may stand on an object."""
    frozen_ns = round(episode.limits.frozen_s * 1e9)
    for limb in episode.limbs:
        tracks = [limb.tracks[state] for state in limb.target_of]
        if limb.part.kind != "position" or len({len(track.values) for track in tracks}) != 1 or limb.is_gripper:
            continue
        times_ns, topic = tracks[0].times_ns, next(iter(limb.target_of)).topic
        for first, last in runs(np.all([np.diff(track.values) == 0 for track in tracks], axis=0)):
            start_ns, end_ns = int(times_ns[first]), int(times_ns[last + 1])
            # The target must have moved long enough ago for the joints to have followed.
            if end_ns - start_ns >= frozen_ns and limb.moves(start_ns, end_ns - frozen_ns // 2, commands=True):
                detail = f"the same positions for {(end_ns - start_ns) / 1e9:.2f} s while their target moves"
                yield Finding.during("frozen", "warning", topic, episode.span(start_ns, end_ns), detail)
