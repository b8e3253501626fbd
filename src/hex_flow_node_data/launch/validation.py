"""Checks the settings that a launch file gives to this package's own nodes."""

import json
import re
from collections.abc import Mapping
from dataclasses import replace

from ..bus.config import client_configs
from ..errors import DataError
from ..messages.topics import resolve_topics
from ..settings.nodes import GROUP_OF_COMMAND, NO_COMMANDS, NodeSettings, RecordSettings, RecordTestSettings
from ..settings.spelling import doubts_about_modes, read_settings
from ..terminal import log
from .files import Node

_OUR_COMMAND = re.compile(rf"(?<![\w-])({'|'.join(GROUP_OF_COMMAND)})(?![\w-])")


def _group_of(node: Node) -> type[NodeSettings] | None:
    match = _OUR_COMMAND.search(node.run)
    return GROUP_OF_COMMAND[match.group()] if match else None


def check_settings(node: Node, environ: Mapping[str, str]) -> None:
    """Raises and warns as the node would at its start. Other packages' nodes pass."""
    if (group := _group_of(node)) is None:
        return
    try:
        reading = read_settings(group, {**environ, "HEX_FLOW_REMAP": json.dumps(node.remap), **node.env})
        client_configs(reading.settings.zenoh_connect, reading.settings.zenoh_config)
        if isinstance(reading.settings, RecordSettings):
            _check_topics(reading.settings)
    except DataError as error:
        raise DataError(f"node {node.name!r}: {error}") from None
    for warning in reading.warnings:
        log.warning("node %r: %s", node.name, warning)


def _check_topics(settings: RecordSettings) -> None:
    if settings.ros2_topics:  # their names and types are known only once ROS answers
        return
    resolve_topics(settings.recorded_remap, settings.topic_types, settings.schema_path)
    settings.check_required_topics(settings.recorded_remap)


def without_doubtful_commands(node: Node) -> Node:
    """The node guards against this too, but a shell on the way to it drops a name such as `arm-ctrl-mode`."""
    dropped = {name: value for name, value in node.env.items() if not (name.isascii() and name.isidentifier())}
    if _group_of(node) is not RecordTestSettings or not (doubts := doubts_about_modes(dropped)):
        return node
    log.warning("node %r: %s; to be safe, it sends no command", node.name, "; ".join(doubts.values()))
    return replace(node, env=node.env | NO_COMMANDS)
