from pathlib import Path
from typing import Annotated, Any

import typer

from ..errors import DataError
from ..terminal import log
from .bags import show_scans
from .common import Actions, AsJson, Assignments, Jobs, Sensors, Video, metadata_of, show, show_json, split_pair


def import_(
    source: Annotated[
        Path, typer.Argument(metavar="SOURCE", help="A LeRobot set's folder, a bag's folder, or a .db3 or .mcap file.")
    ],
    dest: Annotated[Path | None, typer.Argument(metavar="DEST", help="The folder of episodes.")] = None,
    task: Annotated[str | None, typer.Option(help="The language instruction.")] = None,
    assignments: Assignments = None,
    rename: Annotated[
        list[str] | None, typer.Option(metavar="OLD=NEW", help="Make a bag's joints or images a hex-flow topic.")
    ] = None,
    joints: Annotated[
        list[str] | None, typer.Option(metavar="NAMES", help="The order of a bag's joints, with commas.")
    ] = None,
    video: Video = None,
    sensors: Sensors = None,
    actions: Actions = None,
    color_codec: Annotated[
        str, typer.Option(help="For uncompressed colour and a set's videos: jpeg, png, h264 or raw.")
    ] = "jpeg",
    jobs: Jobs = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="List the topics, and write nothing.")] = False,
    as_json: AsJson = False,
) -> int:
    """Turn a LeRobot set into episodes, or a ROS 2 bag into the next episode of a folder."""
    from ..episodes.read.catalog import Catalog
    from ..importing import importer_for
    from ..robot.imports import write_robot_file
    from ..samples.recipe.settler import open_questions

    importer = importer_for(source := source.expanduser())
    names = rename and dict(split_pair("--rename", text) for text in rename)
    given = {"rename": names, "joints": joints, "sensors": sensors, "actions": actions, "jobs": jobs}
    options: dict[str, Any] = {name: value for name, value in given.items() if value is not None}
    if foreign := [name for name in options if name not in importer.takes]:
        raise DataError(f"`{foreign[0]}` does not apply to {importer.title}")
    options |= {"task": task, "metadata": metadata_of(assignments), "video": video, "color_codec": color_codec}
    if dry_run:
        scan = importer.scan(source, **options)
        show_scans([scan.summary], importer.title, as_json)
        if scan.refusal:
            raise scan.refusal
        return 0
    if dest is None:
        raise DataError("give DEST, the folder for the episode, or --dry-run")
    imported = importer.run(source, folder := dest.expanduser(), **options)
    robot_file = write_robot_file(folder, imported)
    imported.refuse_if_incomplete()
    first, *others = imported.episodes
    for question in open_questions(first):
        log.warning("%s", question)
    if as_json:
        show_json({"episodes": [Catalog(path).summary() for path in imported.episodes]})
        return 0
    if others or imported.earlier:
        earlier = f"; {imported.earlier} were there already" * bool(imported.earlier)
        show([f"saved {len(imported.episodes) - imported.earlier} episodes in {folder}{earlier}"])
    else:
        row = Catalog(first).summary()
        counts = [topic["count"] for topic in row["topics"].values()]
        show([f"saved {first}: {row['duration_s']:.2f} s, {sum(counts)} messages on {len(counts)} topics"])
    show([f"wrote {robot_file}"] if robot_file else [])
    return 0
