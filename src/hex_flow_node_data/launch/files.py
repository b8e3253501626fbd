"""The launch files that `hexflow run` takes: YAML, or a script that prints the path of its YAML."""

import json
import subprocess
import sys
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..bus.config import check_key
from ..bus.router import Multicast
from ..errors import DataError, suggest
from ..settings.document import read_document, typed
from ..settings.kinds import BOOLEAN

_NODE_KEYS = ("name", "run", "build", "required", "hidden", "remap", "env")
_MULTICAST_PORT = 7446  # Zenoh's default for scouting
_PATH_MAX = 4096  # asking whether a longer line is a file would raise


@dataclass(frozen=True)
class Node:
    name: str
    run: str
    required: bool = False
    hidden: bool = False
    remap: dict[str, str] = field(default_factory=dict)
    env: dict[str, str] = field(default_factory=dict)
    build: str = ""  # never run; shown if the command is missing


@dataclass(frozen=True)
class LaunchFile:
    nodes: list[Node]
    multicast: Multicast
    local_only: bool


def load(path: Path) -> LaunchFile:
    if not path.is_file():
        raise DataError(f"{path} is not a file")
    if path.suffix.lower() == ".py":
        path = _run_script(path)
    elif path.suffix.lower() not in (".yml", ".yaml"):
        raise DataError(f"{path} is not a launch file: expected .yml, .yaml or .launch.py")
    document = read_document(path)
    try:
        return _launch_file(document)
    except DataError as error:
        raise DataError(f"{path}: {error}") from None


def _run_script(script: Path) -> Path:
    result = subprocess.run([sys.executable, script.absolute()], capture_output=True, text=True, errors="replace")
    if result.returncode:
        cause = result.stderr.strip().rpartition("\n")[2] or f"exit code {result.returncode}"
        raise DataError(f"{script} failed: {cause} (run it with python to see more)")
    sys.stderr.write(result.stderr)
    lines = [line.strip() for line in result.stdout.splitlines()]
    for line in reversed(lines):
        if line.lower().endswith((".yml", ".yaml")) and len(line) < _PATH_MAX and Path(line).is_file():
            return Path(line)
    raise DataError(f"{script} printed no path of a YAML file; end it with print(config.export())")


def _mapping(value: Any, where: str, keys: Collection[str] | None = None) -> dict[str, Any]:
    if value is None or value == "~":
        return {}
    if not isinstance(value, dict):
        raise DataError(f"{where} must be a mapping of `key: value` lines")
    for key in value:
        # A key that begins with x- or a dot is a place for YAML anchors.
        if key is None or (keys is not None and key not in keys and not key.startswith(("x-", "."))):
            raise DataError(f"{where} has the unknown key {key!r}; {suggest(str(key), keys or ())}")
    return value


def _text(value: Any, where: str) -> str:
    if not isinstance(value, str) or not value.strip() or "\0" in value:
        raise DataError(f"{where} {'is missing' if value is None else 'must be a line of text'}")
    if value.strip()[0] in "“”‘’" and not getattr(value, "quoted", False):
        raise DataError(f"{where} is in typographic quotes; use straight ones")
    return str(value).strip()


def _flag(value: Any, where: str) -> bool:
    try:
        return value not in (None, "~") and bool(BOOLEAN.parse(str(value).strip()))
    except KeyError:
        raise DataError(f"{where} must be {BOOLEAN.allowed}, not {value!r}") from None


def _launch_file(document: Any) -> LaunchFile:
    top = _mapping(document, "the file", ("router", "launcher", "nodes"))
    group = _mapping(
        _mapping(top.get("router"), "router").get("multicast"), "router.multicast", ("address", "interface")
    )
    address, interface = (
        _text(group[key], f"router.multicast.{key}") if group.get(key) else None for key in ("address", "interface")
    )
    # LaunchConfig(local_only=True) writes 127.0.0.1, which is no multicast group.
    local_only = address is not None and address.startswith(("127.", "localhost"))
    if address and ":" not in address:
        address += f":{_MULTICAST_PORT}"
    if not isinstance(top.get("nodes"), list) or not top["nodes"]:
        raise DataError("nodes must list at least one node, each beginning with `- name:`")
    nodes = [_node(entry, number) for number, entry in enumerate(top["nodes"], 1)]
    names = [node.name for node in nodes]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise DataError(f"two nodes have the name {repeated[0]!r}")
    return LaunchFile(nodes, Multicast(None if local_only else address, interface), local_only)


def _node(entry: Any, number: int) -> Node:
    name = _text(_mapping(entry, f"node {number}").get("name"), f"node {number}: name")
    where = f"node {name!r}"
    entry = _mapping(entry, where, _NODE_KEYS)
    remap = {}
    for topic, value in _mapping(entry.get("remap"), f"{where}: remap").items():
        remap[str(topic)] = key = _text(value, f"{where}: remap.{topic}")
        try:
            check_key(key)
        except DataError as error:
            raise DataError(f"{where}: remap.{topic}: {error}") from None
    env = {}
    for variable, value in _mapping(entry.get("env"), f"{where}: env").items():
        if not variable or "=" in variable or "\0" in variable:
            raise DataError(f"{where}: env has the invalid name {variable!r}; write NAME: value")
        if isinstance(value, dict | list):
            env[str(variable)] = json.dumps(typed(value), ensure_ascii=False)
        else:
            env[str(variable)] = _text(value, f"{where}: env.{variable}") if value and value.strip() else ""
    return Node(
        name=name,
        run=_text(entry.get("run"), f"{where}: run"),
        required=_flag(entry.get("required"), f"{where}: required"),
        hidden=_flag(entry.get("hidden"), f"{where}: hidden"),
        remap=remap,
        env=env,
        build=str(entry.get("build") or ""),
    )
