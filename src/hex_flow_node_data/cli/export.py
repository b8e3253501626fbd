from collections import Counter
from collections.abc import Iterator
from typing import Annotated, Any

import typer

from ..jobs.own_process import tune_for_episodes
from ..terminal import table
from .common import (
    Actions,
    AsJson,
    Jobs,
    OutcomeFilter,
    RobotFile,
    Scheduler,
    Sensors,
    TaskFilter,
    Video,
    Where,
    show,
    show_json,
    split_pair,
)
from .thresholds import EventsFile, read_events


def _flag(name: str, text: str) -> Any:
    return typer.Option(name, help=text)


def export(
    path: Annotated[list[str], typer.Argument(metavar="PATH...", help="Episodes, folders, fsspec URLs or ROS 2 bags.")],
    dest: Annotated[str, typer.Argument(metavar="DEST", help="A new folder; may be an fsspec URL.")],
    format: Annotated[
        str | None, typer.Option(metavar="F", help="As rows: lerobot, lerobot-v2, act or zarr. Else hdf5, npz or mcap.")
    ] = None,
    recipe: Annotated[str | None, typer.Option(metavar="FILE", help="What rows hold; see the command recipe.")] = None,
    robot: RobotFile = None,
    append: Annotated[bool, _flag("--append", "Add the episodes that the set in DEST lacks.")] = False,
    video: Video = None,
    sensors: Sensors = None,
    actions: Actions = None,
    camera: Annotated[str | None, typer.Option(metavar="TOPIC", help="This camera alone.")] = None,
    task: TaskFilter = None,
    outcome: OutcomeFilter = None,
    where: Where = None,
    only_ok: Annotated[bool, _flag("--only-ok", "Only episodes that pass check.")] = False,
    interventions: Annotated[
        str | None, typer.Option(metavar="only", help="rows: export each intervention as an episode, and nothing else.")
    ] = None,
    val_fraction: Annotated[float, typer.Option(help="The share of episodes for validation.")] = 0.0,
    val_by: Annotated[
        str | None, typer.Option(metavar="KEY", help="Keep episodes that share this metadata together.")
    ] = None,
    split: Annotated[str | None, typer.Option(metavar="PART", help="Write only train, or only val.")] = None,
    fps: Annotated[int | None, typer.Option(help="rows: by default the slowest camera's rate.")] = None,
    action: Annotated[str | None, typer.Option(help="rows: command (the default) or next-state.")] = None,
    action_field: Annotated[
        list[str] | None, typer.Option(metavar="[TOPIC=]FIELD", help="rows: instead of jnt_pos.")
    ] = None,
    depth: Annotated[bool, _flag("--depth", "rows: export depth too.")] = False,
    depth_max_m: Annotated[
        float | None, typer.Option(help="lerobot: the range of 12-bit depth; by default 4.095.")
    ] = None,
    tolerance_ms: Annotated[
        float | None, typer.Option(help="rows, npz: by default 15, or what a slow topic needs.")
    ] = None,
    rule: Annotated[str | None, typer.Option(help="rows, npz: nearest (the default) or previous.")] = None,
    max_hold_s: Annotated[
        float | None, typer.Option(help="rows, npz: refuse to hold a value longer; by default 0.25.")
    ] = None,
    events: EventsFile = None,
    video_codec: Annotated[
        str | None, typer.Option(help="lerobot, lerobot-v2: h264 (the default), or copy for the JPEGs as they are.")
    ] = None,
    topic_types: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=TABLE", help="mcap: decode a topic that was recorded as another type."),
    ] = None,
    color_codec: Annotated[str | None, typer.Option(help="mcap: jpeg, png, h264 or raw.")] = None,
    state_format: Annotated[str | None, typer.Option(help="mcap: json or flatbuffer.")] = None,
    overwrite: Annotated[bool, _flag("--overwrite", "Replace an earlier export in DEST.")] = False,
    dry_run: Annotated[bool, _flag("--dry-run", "Show what would go where.")] = False,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    as_json: AsJson = False,
) -> int:
    """Turn episodes into a training set, or upload them."""
    tune_for_episodes()
    from ..episodes.folder.filters import words_of
    from ..exporting import api

    summary = api.export(
        path,
        dest,
        format,
        recipe=recipe,
        robot=robot,
        append=append,
        video=video,
        sensors=sensors,
        actions=actions,
        camera=camera,
        task=task,
        outcome=outcome,
        where=where,
        only_ok=only_ok,
        interventions=interventions,
        val_fraction=val_fraction,
        val_by=val_by,
        split=split,
        fps=fps,
        action=action,
        action_field=action_field,
        depth=depth,
        depth_max_m=depth_max_m,
        tolerance_ms=tolerance_ms,
        rule=rule,
        max_hold_s=max_hold_s,
        video_codec=video_codec,
        color_codec=color_codec,
        state_format=state_format,
        overwrite=overwrite,
        dry_run=dry_run,
        jobs=jobs,
        scheduler=scheduler,
        events=read_events(events),
        topic_types=dict(split_pair("--topic-types", text) for text in words_of(topic_types or ())),
    )
    if as_json:
        show_json(summary)
        return 0
    episodes = summary["episodes"]
    if dry_run:
        show(_plan_lines(summary))
    splits = ", ".join(f"{count} {name}" for name, count in Counter(row["split"] for row in episodes).items())
    frames = f", {summary['frames']} frames at {summary['fps']} fps" if "fps" in summary else ""
    count = f"{len(episodes)} episode{'s' * (len(episodes) != 1)} ({splits}){frames}"
    if "added" in summary:
        show([f"{'would add' if dry_run else 'added'} {summary['added']} to {dest}, which makes {count}"])
    else:
        show([f"{'would export' if dry_run else 'exported'} {count} to {dest}"])
    return 0


def _plan_lines(summary: dict[str, Any]) -> Iterator[str]:
    episodes = summary["episodes"]
    kinds = {name: kind for row in episodes for name, kind in row["topics"].items()}
    if "dimensions" in summary:
        yield f"cameras: {', '.join(summary['cameras']) or 'none'}"
        yield from (f"{key}: {', '.join(names)}" for key, names in summary["dimensions"].items())
    else:
        yield from table(("topic", "kind"), kinds.items())
    rows = [(f"{row['name']}.mcap", row["split"], ", ".join(row["targets"])) for row in episodes]
    yield from table(("episode", "split", "goes to"), rows)
