"""The features that a set declares, and the topic that each becomes."""

import math
import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from ...episodes.folder.filters import Names, words_of
from ...errors import DataError, suggest
from ...messages.spec import SET_ACTIONS, SET_FIELD, Decoding, Origin, Role, TopicSpec

INTERVENTIONS = ("intervention", "is_intervention", "complementary_info.is_intervention")
LANGUAGE, SUBTASK_INDEX, TASK_INDEX = "language_persistent", "subtask_index", "task_index"

# These become times and labels, or say how an export of ours was aligned. The next export writes them anew.
_BOOKKEEPING = re.compile(
    rf"timestamp|(frame_|episode_|task_|subtask_)?index|intervention|{LANGUAGE}"
    r"|source\..*\.(ts_ns|residual_ns|held|linked)"
)
_NUMBERS = re.compile(r"bool|(float|u?int)\d+")
_WIDEST = 4096  # more numbers than this in a row are a picture or a point cloud, whose columns nobody names


@dataclass(frozen=True)
class SetFeature:
    key: str
    dtype: str
    width: int  # how many numbers it has in a row; 0 for a camera
    info: Mapping[str, Any]  # of a camera, without the prefix "video."
    spec: TopicSpec


def read_features(declared: Mapping[str, Any], fps: float, video: Names) -> tuple[list[SetFeature], dict[str, str]]:
    """Those that become topics, and why each other one is left out."""
    features, skipped = [], {}
    keys = [key for key in declared if not _BOOKKEEPING.fullmatch(key)]
    for key, topic in zip(keys, _topic_names(keys), strict=True):
        entry, dtype = declared[key], str(declared[key]["dtype"])
        spec = TopicSpec(topic, Role.COLOR, Decoding.IMAGE, origin=Origin.LEROBOT, feature=key, set_fps=fps)
        if dtype in ("video", "image"):
            info = {**(entry.get("video_info") or {}), **(entry.get("info") or {})}
            features.append(SetFeature(key, dtype, 0, {n.removeprefix("video."): v for n, v in info.items()}, spec))
        elif not _NUMBERS.fullmatch(dtype):
            skipped[key] = f"it holds {dtype}, and no numbers"
        elif key.startswith("annotation."):
            skipped[key] = "it counts in the set's own list of tasks"
        elif not 0 < (width := math.prod(map(int, entry["shape"]))) <= _WIDEST:
            skipped[key] = f"it has {width} numbers in a row, and the limit is 1 to {_WIDEST}"
        else:
            names = _names(entry.get("names"), topic, width)
            spec = replace(
                spec, role=_role(key, topic), decoding=Decoding.JSON, joint_names=names, default_fields=(SET_FIELD,)
            )
            features.append(SetFeature(key, dtype, width, {}, spec))
    cameras = {name: f.key for f in features if f.spec.is_image for name in (f.spec.name, f.key)}
    wanted = list(cameras) if video is None else words_of(video)
    if wrong := [name for name in wanted if name not in cameras]:
        raise DataError(f"`video` names {wrong[0]!r}, which is no camera of the set; {suggest(wrong[0], cameras)}")
    unwanted = set(cameras.values()) - {cameras[name] for name in wanted}
    return [feature for feature in features if feature.key not in unwanted], skipped


def _role(key: str, topic: str) -> Role:
    return Role.COMMAND if key.partition(".")[0] in SET_ACTIONS else Role.STATE if topic == "state" else Role.OTHER


def _topic_names(keys: list[str]) -> list[str]:
    """`observation.images.top` gives `top`, and `next.done` `next_done`."""
    names: list[str] = []
    for key in keys:
        short = re.sub(r"[^\w-]+", "_", re.sub(r"^observation\.(images\.)?", "", key)).lstrip("-") or "feature"
        names.append(next(name for n in range(len(keys)) if (name := f"{short}_{n + 1}" if n else short) not in names))
    return names


def _names(given: Any, topic: str, width: int) -> tuple[str, ...]:
    """Sets have a list, lists under words such as "motors", or each name's place. Many name only the axis, or none."""
    if isinstance(given, dict):
        is_by_place = all(isinstance(place, int) for place in given.values())
        given = sorted(given, key=given.__getitem__) if is_by_place else list(given.values())
    groups = given if isinstance(given, list) else []
    names = [str(name) for group in groups for name in (group if isinstance(group, list) else [group])]
    if len(names) != width or not all(names):
        return (topic,) if width == 1 else tuple(f"{topic}_{number}" for number in range(width))
    counts = Counter(names)
    return tuple(name if counts[name] == 1 else f"{name}_{number}" for number, name in enumerate(names))
