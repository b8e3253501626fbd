"""Finds the storage files of bags, however their folder was kept."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from ...episodes.folder.names import natural_order
from ...episodes.read.plain_mcap import PlainMcap
from ...errors import DataError
from ...terminal import log

METADATA = "metadata.yaml"
_STORAGE = re.compile(r"(?P<stem>[^.].*?)(_(?P<part>0|[1-9]\d*))?\.(?P<type>db3|mcap)(\.zstd)?")
ROS1_ADVICE = "is a ROS 1 recording; turn it into a ROS 2 bag first, with rosbags-convert --src FILE --dst FOLDER"


class ListedTopic(NamedTuple):
    """As metadata.yaml has it, which is only a hint."""

    type: str
    serialization: str
    messages: int
    latched: bool


@dataclass(frozen=True)
class BagFiles:
    path: Path
    files: list[Path]
    listed: dict[str, ListedTopic] = field(default_factory=dict)


def _storage_files(folder: Path) -> list[Path]:
    names = {path.name for path in folder.iterdir() if _STORAGE.fullmatch(path.name)}
    # Playing or compressing a bag can leave both forms of a file; `open_storage` takes the fuller.
    return [folder / name for name in sorted(names, key=natural_order) if f"{name}.zstd" not in names]


def _is_bag_file(path: Path) -> bool:
    if path.name.endswith((".db3", ".db3.zstd", ".mcap.zstd", ".bag")):
        return True
    try:
        file = PlainMcap(path)
    except DataError:
        return False
    cdr = any(channel.encoding.message_encoding == "cdr" for channel in file.channels.values())
    return cdr or (file.profile == "ros2" and not file.is_episode)  # `recover` once gave bags a manifest


def is_bag(path: Path) -> bool:
    if not path.is_dir():
        return path.exists() and (path.name == METADATA or _is_bag_file(path))
    files = _storage_files(path) or sorted(path.glob("*.bag"))
    return all(map(_is_bag_file, files)) and bool(files or (path / METADATA).is_file())


def refuse_bag(path: Path) -> None:
    """For commands that take episodes alone."""
    if is_bag(path):
        raise DataError(f"{path} is a ROS bag; turn it into an episode first, with hex-flow-data import")
    if path.is_dir() and not _storage_files(path) and (inner := sorted(path.glob(f"*/{METADATA}"))):
        raise DataError(f"{path} holds ROS 2 bags, such as {inner[0].parent}; hex-flow-data import takes one at a time")


def _listed(topic: Mapping[str, Any], count: int) -> ListedTopic:
    offers = topic.get("offered_qos_profiles") or []
    if isinstance(offers, str):  # before version 9, YAML within YAML, with numbers for policies
        offers = yaml.safe_load(offers)
    latched = any(offer.get("durability") in ("transient_local", 1) for offer in offers or ())
    return ListedTopic(str(topic["type"]), str(topic["serialization_format"]), count, latched)


def _read_metadata(folder: Path) -> tuple[list[str], dict[str, ListedTopic]]:
    try:
        facts: Any = yaml.safe_load((folder / METADATA).read_bytes())["rosbag2_bagfile_information"]
        names = [re.split(r"[/\\]", name)[-1] for name in facts.get("relative_file_paths") or ()]
        rows = [(row["topic_metadata"], row["message_count"]) for row in facts.get("topics_with_message_count") or ()]
        return names, {str(topic["name"]): _listed(topic, int(count)) for topic, count in rows}
    except FileNotFoundError:
        return [], {}
    except (yaml.YAMLError, KeyError, TypeError, ValueError, AttributeError):
        log.warning("%s cannot be understood; reading the files beside it", folder / METADATA)
        return [], {}


def find_bags(path: Path) -> list[BagFiles]:
    """One bag, unless a folder without metadata holds files of several."""
    if not path.exists():
        raise DataError(f"{path} does not exist")
    if path.name == METADATA:
        path = path.parent
    if not path.is_dir():
        return [BagFiles(path, [path])]
    if not (files := _storage_files(path)):
        if old := next(path.glob("*.bag"), None):
            raise DataError(f"{old} {ROS1_ADVICE}")
        inner = sorted(path.glob(f"*/{METADATA}"))
        advice = f"; give one bag, such as {inner[0].parent}" if inner else ""
        raise DataError(f"{path} holds no .db3 or .mcap file{advice}")
    names, listed = _read_metadata(path)
    wanted = {name.removesuffix(".zstd") for name in names}
    series: dict[tuple[str, ...], list[Path]] = {}
    for file in files:
        series.setdefault(_series_of(file.name), []).append(file)
    # A crash leaves the last file of a series unlisted.
    named = {_series_of(file.name) for file in files if file.name.removesuffix(".zstd") in wanted}
    if named or (wanted and len(series) == 1) or len(files) == len(wanted):
        return [BagFiles(path, [file for file in files if not named or _series_of(file.name) in named], listed)]
    # Without metadata, only a series that counts from _0 is one bag: run_1 and run_2 are two.
    groups = [
        part for group in series.values() for part in ([group] if "_0." in group[0].name else [[f] for f in group])
    ]
    return [BagFiles(group[0] if len(groups) > 1 else path, group) for group in groups]


def _series_of(name: str) -> tuple[str, ...]:
    match = _STORAGE.fullmatch(name)
    assert match
    return match.group("stem", "type")
