"""What a replay will publish, settled before its first message."""

from dataclasses import dataclass
from pathlib import Path

from ..episodes.catalog import TopicInfo
from ..episodes.folder import episode_paths
from ..episodes.reader import Reader
from ..errors import DataError, require
from ..messages.stored import COMPRESSED_VIDEO
from ..settings.nodes import ReplaySettings
from ..terminal import log


@dataclass(frozen=True)
class Plan:
    episodes: dict[Path, list[str]]  # each with the topics to publish from it
    keys: dict[str, str]
    commands: list[str]
    allow_jumps: bool

    def refuse_jump(self, cause: str) -> None:
        if self.commands and not self.allow_jumps:
            raise DataError(
                f"{cause} would make the target of {', '.join(self.commands)} jump; "
                "take the commands out of the remap, or set ALLOW_JUMPS=true"
            )

    def check_speed(self, speed: float) -> None:
        if not 0 < speed <= 1:
            self.refuse_jump(f"SPEED={speed:g}")


def is_command(topic: TopicInfo) -> bool:
    return topic.kind == "actions" or topic.name.endswith("ctrl") or topic.type.endswith("Ctrl")


def make_plan(settings: ReplaySettings) -> Plan:
    """Opens every episode, so that one that would be misread stops the replay before it starts."""
    try:
        paths = episode_paths(settings.mcap_path)
    except DataError as error:
        raise DataError(f"MCAP_PATH: {error}") from None
    episodes: dict[Path, list[str]] = {}
    notices: dict[str, list[str]] = {}
    commands = {name for name in settings.hex_flow_remap if name.endswith("ctrl")}
    known: dict[str, None] = {}
    for path in paths:
        reader = Reader(path)
        known |= dict.fromkeys(reader.filled)
        names = []
        for name in settings.hex_flow_remap or _defaults(reader):
            if not (obstacle := _obstacle(reader, name, settings)):
                names.append(name)
            elif settings.hex_flow_remap:
                notices.setdefault(f"{name} {obstacle}", []).append(path.name)
        if (settings.start_s or 0) > reader.duration_s:
            notices.setdefault(f"START_S={settings.start_s:g} lies past the end", []).append(path.name)
        elif names and not any(
            reader.stored(names, reader.time_ns(settings.start_s or 0), reader.time_ns(settings.end_s or 1e10))
        ):
            notices.setdefault("no message lies between START_S and END_S", []).append(path.name)
        elif names:
            episodes[path] = names
        commands |= {name for name in names if is_command(reader.topics[name])}
        if any(reader.forms[reader.topics[name].channels[0]].schema_name == COMPRESSED_VIDEO for name in names):
            require("video", "av")

    keys = {name: settings.hex_flow_remap.get(name) or name.strip("/") for names in episodes.values() for name in names}
    plan = Plan(episodes, keys, sorted(commands), settings.allow_jumps)
    jumps = {"LOOP": settings.loop, "START_S": settings.start_s, "a folder of several episodes": len(paths) > 1}
    jumps[f"RATE_HZ={settings.rate_hz:g}"] = 0 < settings.rate_hz < 10
    for cause in (cause for cause, applies in jumps.items() if applies):
        plan.refuse_jump(cause)
    plan.check_speed(settings.speed)
    lines = [
        f"{text} ({files[0]}{f' and {len(files) - 1} more' if len(files) > 1 else ''})"
        for text, files in notices.items()
    ]
    if not episodes:
        reason = "; ".join(lines) or "there is no state or pose, and the remap names nothing else"
        raise DataError(f"nothing to publish: {reason}; recorded topics: {', '.join(known) or 'none'}")
    for line in lines:
        log.warning("%s", line)
    return plan


def _defaults(reader: Reader) -> list[str]:
    return [
        name
        for name, topic in reader.filled.items()
        if topic.kind == "video"
        or ((table := reader.tables[name]) and table.name.endswith("State") and not is_command(topic))
    ]


def _obstacle(reader: Reader, name: str, settings: ReplaySettings) -> str | None:
    if name not in reader.filled:
        return "is not in the episode"
    topic = reader.topics[name]
    if topic.kind == "video":
        variable, enabled = (
            ("ENABLE_DEPTH", settings.enable_depth)
            if reader.is_depth(name)
            else ("ENABLE_COLOR", settings.enable_color)
        )
        return None if enabled else f"is not published without {variable}=true"
    if reader.tables[name] is None and not topic.opaque:
        return "has no wire format, so it is not published"
    return None
