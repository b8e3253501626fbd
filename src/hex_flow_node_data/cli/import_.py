from pathlib import Path
from typing import Annotated

import typer

from ..errors import DataError
from ..terminal import log
from .bags import show_scans
from .common import Actions, AsJson, Assignments, Sensors, Video, metadata_of, show, show_json, split_pair


def import_(
    bag: Annotated[Path, typer.Argument(metavar="BAG", help="A bag's folder, or a .db3 or .mcap file.")],
    dest: Annotated[Path | None, typer.Argument(metavar="DEST", help="The folder of episodes.")] = None,
    task: Annotated[str | None, typer.Option(help="The language instruction.")] = None,
    assignments: Assignments = None,
    rename: Annotated[
        list[str] | None, typer.Option(metavar="OLD=NEW", help="Make joints or images a hex-flow topic.")
    ] = None,
    joints: Annotated[list[str] | None, typer.Option(metavar="NAMES", help="The order of joints, with commas.")] = None,
    video: Video = None,
    sensors: Sensors = None,
    actions: Actions = None,
    color_codec: Annotated[str, typer.Option(help="For uncompressed colour: jpeg, png, h264 or raw.")] = "jpeg",
    dry_run: Annotated[bool, typer.Option("--dry-run", help="List the topics, and write nothing.")] = False,
    as_json: AsJson = False,
) -> int:
    """Turn a ROS 2 bag into the next episode of a folder."""
    from ..episodes.catalog import Catalog
    from ..episodes.selection import TopicChoice
    from ..importing.ros2.convert import import_bag, open_bag
    from ..importing.ros2.plan import plan_import
    from ..samples.recipe.settling import open_questions

    names, metadata = dict(split_pair("--rename", text) for text in rename or ()), metadata_of(assignments)
    if dry_run:
        choice = TopicChoice.of(video, sensors, actions)
        with open_bag(bag) as source:
            scan = source.summary(choice)
            try:
                routes, skipped = plan_import(source, choice, names)
            except DataError:
                show_scans([scan], as_json)
                raise
        for name, row in scan["topics"].items():
            if name in routes and routes[name].spec.kind != row["kind"]:
                row |= {"kind": routes[name].spec.kind, "rule": "--rename"}
            row |= {"becomes": routes[name].spec.name if name in routes else None, "skipped": skipped.get(name)}
        show_scans([scan], as_json)
        return 0
    if dest is None:
        raise DataError("give DEST, the folder for the episode, or --dry-run")
    kinds = {"video": video, "sensors": sensors, "actions": actions, "joints": joints}
    path = import_bag(bag, dest, task=task, metadata=metadata, rename=names, color_codec=color_codec, **kinds)
    row = Catalog(path).summary()
    for question in open_questions(path):
        log.warning("%s", question)
    if as_json:
        show_json({"episodes": [row]})
    else:
        counts = [topic["count"] for topic in row["topics"].values()]
        show([f"saved {path}: {row['duration_s']:.2f} s, {sum(counts)} messages on {len(counts)} topics"])
    return 0
