from collections import Counter
from collections.abc import Iterator
from typing import Annotated, Any

import typer

from ..terminal import table
from .common import (
    Actions,
    AsJson,
    Jobs,
    OutcomeFilter,
    Scheduler,
    Sensors,
    TaskFilter,
    Video,
    Where,
    conditions_of,
    show,
    show_json,
)
from .thresholds import EventsFile, read_events


def _flag(name: str, text: str) -> Any:
    return typer.Option(name, help=text)


def export(
    path: Annotated[str, typer.Argument(metavar="PATH", help="An episode, a folder, an fsspec URL or a ROS 2 bag.")],
    dest: Annotated[str, typer.Argument(metavar="DEST", help="A new folder; may be an fsspec URL.")],
    format: Annotated[str, typer.Option(metavar="F", help="lerobot, hdf5, npz or mcap.")],
    video: Video = None,
    sensors: Sensors = None,
    actions: Actions = None,
    camera: Annotated[str | None, typer.Option(metavar="TOPIC", help="This camera alone.")] = None,
    task: TaskFilter = None,
    outcome: OutcomeFilter = None,
    where: Where = None,
    only_ok: Annotated[bool, _flag("--only-ok", "Only episodes that pass check.")] = False,
    val_fraction: Annotated[float, typer.Option(help="The share of episodes for validation.")] = 0.0,
    val_by: Annotated[
        str | None, typer.Option(metavar="KEY", help="Keep episodes that share this metadata together.")
    ] = None,
    fps: Annotated[int | None, typer.Option(help="lerobot: by default the slowest camera's rate.")] = None,
    action: Annotated[str | None, typer.Option(help="lerobot: command (the default) or next-state.")] = None,
    action_field: Annotated[
        list[str] | None, typer.Option(metavar="[TOPIC=]FIELD", help="lerobot: instead of jnt_pos.")
    ] = None,
    depth: Annotated[bool, _flag("--depth", "lerobot: export depth too.")] = False,
    depth_max_m: Annotated[
        float | None, typer.Option(help="lerobot: the range of 12-bit depth; by default 4.095.")
    ] = None,
    tolerance_ms: Annotated[
        float | None, typer.Option(help="lerobot, npz: by default 15, or what a slow topic needs.")
    ] = None,
    rule: Annotated[str | None, typer.Option(help="lerobot, npz: nearest (the default) or previous.")] = None,
    max_hold_s: Annotated[
        float | None, typer.Option(help="lerobot, npz: refuse to hold a value longer; by default 0.25.")
    ] = None,
    events: EventsFile = None,
    color_codec: Annotated[str | None, typer.Option(help="mcap: jpeg, png, h264 or raw.")] = None,
    state_format: Annotated[str | None, typer.Option(help="mcap: json or flatbuffer.")] = None,
    overwrite: Annotated[bool, _flag("--overwrite", "Replace an earlier export in DEST.")] = False,
    dry_run: Annotated[bool, _flag("--dry-run", "Show what would go where.")] = False,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    as_json: AsJson = False,
) -> int:
    """Turn episodes into a training set, or upload them."""
    given = {name: value for name, value in locals().items() if value is not None and name != "as_json"}
    from ..exporting import run

    given |= {"where": conditions_of(where), "events": read_events(events)}
    summary = run.export(**given)
    if as_json:
        show_json(summary)
        return 0
    episodes = summary["episodes"]
    if dry_run:
        show(_plan_lines(summary))
    splits = ", ".join(f"{count} {name}" for name, count in Counter(row["split"] for row in episodes).items())
    frames = f", {summary['frames']} frames at {summary['fps']} fps" if "fps" in summary else ""
    count = f"{len(episodes)} episode{'s' * (len(episodes) != 1)}"
    show([f"{'would export' if dry_run else 'exported'} {count} ({splits}){frames} to {dest}"])
    return 0


def _plan_lines(summary: dict[str, Any]) -> Iterator[str]:
    episodes = summary["episodes"]
    kinds = {name: kind for row in episodes for name, kind in row["topics"].items()}
    if "dimensions" in summary:
        yield f"cameras: {', '.join(summary['cameras']) or 'none'}"
        yield from (f"{key}: {', '.join(names)}" for key, names in summary["dimensions"].items())
    else:
        yield from table(("topic", "kind"), kinds.items())
    rows = [(row["source"].rpartition("/")[2], row["split"], ", ".join(row["targets"])) for row in episodes]
    yield from table(("episode", "split", "goes to"), rows)
