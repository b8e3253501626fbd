"""What a replay will publish, settled before its first message."""

from dataclasses import dataclass
from pathlib import Path

from ..episodes.folder.names import episode_paths
from ..episodes.read.reader import Reader
from ..errors import DataError, require
from ..messages.spec import Decoding, Role
from ..messages.stored import COMPRESSED_VIDEO
from ..settings.nodes import ReplaySettings
from ..terminal import log
from .commands import SLOWEST_SMOOTH_HZ, has_untimed_moves, is_command, refuse_missing_mode

_FOREVER_S = 1e10


@dataclass(frozen=True)
class ReplayPlan:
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


def span_ns(reader: Reader, settings: ReplaySettings) -> tuple[int, int]:
    """From START_S up to, but without, END_S, as in `Episode.messages`."""
    return reader.time_ns(settings.start_s or 0), reader.time_ns(settings.end_s or _FOREVER_S)


def make_plan(settings: ReplaySettings) -> ReplayPlan:
    """Opens every episode, so that one that would be misread stops the replay before it starts."""
    try:
        paths = episode_paths(settings.mcap_path)
    except DataError as error:
        raise DataError(f"MCAP_PATH: {error}") from None
    episodes: dict[Path, list[str]] = {}
    notices: dict[str, list[str]] = {}  # why something is left out → the files that it holds for
    commands = {name for name in settings.hex_flow_remap if name.endswith("ctrl")}
    known: dict[str, None] = {}
    has_moves = False
    for path in paths:
        reader = Reader(path)
        known |= dict.fromkeys(reader.filled)
        names, reasons = _choose_topics(reader, settings)
        for reason in reasons:
            notices.setdefault(reason, []).append(path.name)
        if names:
            episodes[path] = names
        for name in names:
            if is_command(reader.topics[name].spec):
                commands.add(name)
                refuse_missing_mode(reader, name)
                has_moves |= has_untimed_moves(reader, name)
        if any(reader.encodings[reader.topics[name].channels[0]].schema_name == COMPRESSED_VIDEO for name in names):
            require("video", "av")

    keys = {name: settings.hex_flow_remap.get(name) or name.strip("/") for names in episodes.values() for name in names}
    plan = ReplayPlan(episodes, keys, sorted(commands), settings.allow_jumps)
    jumps = {
        "a ROS trajectory that was imported without its timing": has_moves,
        "LOOP": settings.loop,
        "START_S": settings.start_s,
        "a folder of several episodes": len(paths) > 1,
        f"RATE_HZ={settings.rate_hz:g}": 0 < settings.rate_hz < SLOWEST_SMOOTH_HZ,
    }
    if causes := [cause for cause, applies in jumps.items() if applies]:
        plan.refuse_jump(causes[0])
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


def _choose_topics(reader: Reader, settings: ReplaySettings) -> tuple[list[str], list[str]]:
    """The topics to publish from an episode, and the reasons for leaving out what was asked for."""
    obstacles = {name: _obstacle(reader, name, settings) for name in settings.hex_flow_remap or _defaults(reader)}
    names = [name for name, obstacle in obstacles.items() if not obstacle]
    reasons = [f"{name} {obstacle}" for name, obstacle in obstacles.items() if obstacle and settings.hex_flow_remap]
    if (settings.start_s or 0) > reader.duration_s:
        return [], [*reasons, f"START_S={settings.start_s:g} lies past the end"]
    if names and not any(reader.stored(names, *span_ns(reader, settings))):
        return [], [*reasons, "no message lies between START_S and END_S"]
    return names, reasons


def _defaults(reader: Reader) -> list[str]:
    specs = [topic.spec for topic in reader.filled.values()]
    return [spec.name for spec in specs if spec.is_image or (spec.role is Role.STATE and not is_command(spec))]


def _obstacle(reader: Reader, name: str, settings: ReplaySettings) -> str | None:
    if name not in reader.filled:
        return "is not in the episode"
    spec = reader.topics[name].spec
    if spec.role is Role.COLOR and not settings.enable_color:
        return "is not published without ENABLE_COLOR=true"
    if spec.role is Role.DEPTH and not settings.enable_depth:
        return "is not published without ENABLE_DEPTH=true"
    if spec.decoding is Decoding.JSON and not spec.key:  # with a key, JSON is what came over the wire
        return "has no wire format, so it is not published"
    return None
