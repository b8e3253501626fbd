"""Findings about what messages hold, and about those that the recorder could not keep."""

from collections.abc import Iterator

import numpy as np

from ..errors import MalformedError
from ..messages.frames import to_pixels
from ..messages.sides import RAW_SUFFIX
from ..messages.spec import IMAGE_TABLE
from ..messages.topics import table_name_for
from .findings import Finding, runs
from .survey import Survey, Track

NOTHING_ARRIVED = "no message arrived"
_VITAL_FIELDS = ("jnt_pos", "pose_pos", "pose_quat")


def check_file(survey: Survey) -> Iterator[Finding]:
    reader = survey.reader
    end_s, reason = survey.arrival_s(reader.end_ns), reader.manifest.get("reason") or "no reason was recorded"
    if not survey.tracks:
        yield Finding("short_stream", "error", None, 0.0, "the episode holds no message")
    if reader.ended == "cut":
        yield Finding("recovered", "warning", None, end_s, "unfinished or damaged; run hex-flow-data recover")
    elif reader.ended == "imported" and reader.manifest.get("reason"):
        yield Finding("recovered", "warning", None, end_s, reason)
    elif reader.ended == "recovered":
        yield Finding("recovered", "warning", None, end_s, f"recovered: {reason}")
    elif reader.ended in ("disk_full", "io_error"):
        yield Finding("short_stream", "warning", None, end_s, f"the take was cut short: {reason}")
    for name, counts in reader.manifest.get("topics", {}).items():
        received = counts.get("received", 0)
        if name not in survey.tracks and not received:
            # The default remap names every camera that a desk may have, so one that is absent need not be a fault.
            table = table_name_for(name) or ""
            blind = table == IMAGE_TABLE and all(track.info.kind != "video" for track in survey.tracks.values())
            severity = "error" if blind else "warning" if table.endswith(("State", IMAGE_TABLE)) else "note"
            yield Finding("short_stream", severity, name, 0.0, NOTHING_ARRIVED)
        for kind in ("dropped", "malformed"):
            if lost := counts.get(kind, 0):
                severity = "error" if lost > max(1, survey.limits.lost_share * received) else "warning"
                yield Finding(kind, severity, name, _first_loss_s(survey, name, kind), f"{lost} of {received} messages")


def _first_loss_s(survey: Survey, name: str, kind: str) -> float:
    """Where the first hole in the sequence numbers is, or the first message that is only in the raw channel."""
    reader = survey.reader
    raw = {channel for channel, side in reader.sides.items() if side == (name, RAW_SUFFIX)}
    channels = {*raw, *(reader.topics[name].channels if name in reader.topics else ())}
    last_ns, last, pending_ns = reader.start_ns, 0, None
    for time_ns, channel, sequence, _, _ in reader._index.messages(channels, 0, 2**64, raw):
        if kind == "dropped" and sequence > last + 1:
            break
        if kind == "malformed" and pending_ns is not None and sequence != last:
            break
        last_ns, last, pending_ns = time_ns, sequence, time_ns if channel in raw else None
    return survey.arrival_s(last_ns)


def _moves(survey: Survey, track: Track | None, start_ns: int, end_ns: int) -> bool:
    if track is None or (joints := track.joints) is None:
        return False
    during = joints[(track.times_ns >= start_ns) & (track.times_ns <= end_ns)]
    return bool(during.size and (np.ptp(np.nan_to_num(during), axis=0) > survey.limits.moved_rad).any())


def _is_noisy(survey: Survey, track: Track, index: int) -> bool:
    """Whether most of a frame differs from the next, as a real sensor's does."""
    if index + 1 >= track.info.count:  # it never changes
        return True
    try:
        before, after = (to_pixels(survey.reader.images(track.name).frame(at)) for at in (index, index + 1))
    except MalformedError:
        return True
    return before.shape != after.shape or bool((before != after).mean() > 0.25)


def check_pictures(survey: Survey, track: Track) -> Iterator[Finding]:
    if track.info.kind != "video":
        return
    arrays, times, limits = track.arrays, track.times_ns, survey.limits
    dark = arrays["brightness"] < limits.black_level
    for first, last in runs(dark):
        grave = times[last] - times[first] > limits.dead_s * 1e9 or (
            dark.sum() > 2 and dark.mean() > limits.missing_share
        )
        severity = "error" if grave else "warning"
        detail = f"{last - first + 1} frames {'have no reading' if track.is_depth else 'are black'}"
        yield Finding("black", severity, track.name, survey.at(track, first), detail)
    repeats = arrays["repeats"].astype(bool)
    if track.is_lossy_video:  # each keyframe breaks the run for a few frames
        repeats = np.convolve(repeats, np.ones(9), "full")[4 : 4 + len(repeats)] >= 3
    for first, last in runs(repeats & ~dark):
        start_ns, end_ns = int(times[max(first - 1, 0)]), int(times[last])
        moving = any(_moves(survey, other, start_ns, end_ns) for other in survey.observed)
        if end_ns - start_ns + track.period_ns >= limits.frozen_s * 1e9:
            # A still scene repeats too, if it is rendered or H.264 has smoothed its noise away.
            stuck = not track.is_lossy_video and _is_noisy(survey, track, first - 2 if first > 1 else last)
            severity = ("note", "warning", "error")[moving + stuck]
            detail = (
                f"the same picture for {(end_ns - start_ns) / 1e9:.2f} s{' while the robot moves' if moving else ''}"
            )
            yield Finding("frozen", severity, track.name, survey.seconds(start_ns), detail)
    readable = np.flatnonzero(arrays["width"])
    sizes = np.stack([arrays["width"], arrays["height"]], 1)[readable]
    for index in np.flatnonzero(np.diff(sizes, axis=0).any(axis=1)).tolist():
        detail = "the resolution changes from {}×{} to {}×{}".format(*sizes[index], *sizes[index + 1])
        yield Finding("inconsistent", "error", track.name, survey.at(track, int(readable[index + 1])), detail)


def check_values(survey: Survey, track: Track) -> Iterator[Finding]:
    for name, column in track.arrays.items():
        if column.dtype.kind != "f" or not column.size:
            continue
        bad = ~np.isfinite(column).reshape(len(column), -1).all(axis=1) & ~track.absent.get(name, np.False_)
        vital = track.info.kind == "actions" or name in _VITAL_FIELDS
        # In ROS 2, NaN and infinity are ordinary ways to say "unknown" and "out of range".
        excused = track.info.metadata.get("origin") == "ros2"
        severity = ("note", "warning", "error")[vital + (not excused)]
        for first, last in runs(np.asarray(bad)):
            yield Finding(
                "nan",
                severity,
                track.name,
                survey.at(track, first),
                f"{name} is not finite in {last - first + 1} messages",
            )


def check_joints(survey: Survey, track: Track) -> Iterator[Finding]:
    if (joints := track.joints) is None:
        return
    limits = survey.limits
    if not (track.info.kind == "actions" and ("grip" in track.name or track.event_like)):  # those step by design
        change = np.nan_to_num(np.abs(np.diff(np.where(np.isfinite(joints), joints, np.nan), axis=0)))
        seconds = np.maximum(np.diff(track.times_ns), track.period_ns) / 1e9
        for first, _ in runs(change.max(axis=1) > np.maximum(limits.jump_rad, limits.jump_rad_s * seconds)):
            joint = int(change[first].argmax())
            detail = f"joint {joint} moves by {change[first, joint]:.3f} in {seconds[first] * 1e3:.1f} ms"
            yield Finding("jump", "warning", track.name, survey.at(track, first + 1), detail)
    commands = [t for t in survey.tracks.values() if t.info.kind == "actions" and survey.state_of(t) is track]
    for first, last in runs((np.diff(joints, axis=0) == 0).all(axis=1)) if commands else ():
        start_ns, end_ns = int(track.times_ns[first]), int(track.times_ns[last + 1])
        # The target must have moved long enough ago for the joints to have followed.
        overdue_ns = end_ns - round(limits.frozen_s * 5e8)
        if end_ns - start_ns >= limits.frozen_s * 1e9 and any(
            _moves(survey, t, start_ns, overdue_ns) for t in commands
        ):
            detail = f"the same positions for {(end_ns - start_ns) / 1e9:.2f} s while their target moves"
            yield Finding("frozen", "warning", track.name, survey.seconds(start_ns), detail)
