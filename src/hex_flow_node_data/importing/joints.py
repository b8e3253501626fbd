"""The columns of joint topics. ROS lists joints in any order, and arrays and hex-flow messages have no names."""

import json
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from ..episodes.catalog import Catalog
from ..episodes.folder import episode_paths
from ..errors import DataError, MalformedError, suggest
from .bag import Bag
from .plan import Route
from .values import JOINT_TYPES, joint_names


def order_joints(bag: Bag, routes: Mapping[str, Route], folder: Path, asked: list[str]) -> None:
    """Gives each topic every name that it ever has: in the order asked for, else the folder's, else its commands'."""
    seen: dict[str, dict[str, None]] = {name: {} for name, route in routes.items() if route.decode.type in JOINT_TYPES}
    for name, _, data in bag.records(seen):
        with suppress(MalformedError):  # reported when it is written
            seen[name] |= dict.fromkeys(joint_names(routes[name].decode(data)))
    known = dict.fromkeys(joint for joints in seen.values() for joint in joints)
    for joint in (joint for joint in asked if joint not in known):
        raise DataError(f"--joints names {joint!r}, which the bag does not have; {suggest(joint, known)}")
    commanded = [list(joints) for name, joints in seen.items() if routes[name].kind == "actions"]
    earlier = _orders_in(folder) if seen else {}
    for name, joints in seen.items():
        route = routes[name]
        route.joints = list(joints)
        for order in (*(commanded if route.kind != "actions" else ()), earlier.get(route.name, []), asked):
            present = iter([joint for joint in order if joint in joints])
            route.joints = [next(present) if joint in order else joint for joint in route.joints]


def _orders_in(folder: Path) -> dict[str, list[str]]:
    """Those of the newest episode."""
    with suppress(DataError):
        for path in episode_paths(folder)[-1:] if folder.is_dir() else ():
            return {name: json.loads(t.metadata.get("joint_names", "[]")) for name, t in Catalog(path).topics.items()}
    return {}
