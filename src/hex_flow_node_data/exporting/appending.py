"""What a set keeps for a later append, and how that reads it back."""

import base64
import json
import zlib
from dataclasses import asdict
from pathlib import PurePosixPath

from ..errors import DataError
from ..jobs.places import Place
from ..samples.recipe.definition import Recipe
from ..samples.sets import Shape
from .destination import Summary
from .plan import EpisodeRecord, Layout, Plan, dump
from .splitting import Assignment


def pack_plan(plan: Plan) -> str:
    """For the entry `for_append` of export.json, where its histograms would otherwise bury all else."""
    kept = {
        "layout": {name: value for name, value in asdict(plan.layout).items() if name != "recipe"},
        "assignments": [asdict(assignment) for assignment in plan.assignments],
        "private": [episode.private for episode in plan.records],
    }
    return base64.b64encode(zlib.compress(dump(kept, indent=False))).decode()


def unpack_plan(summary: Summary, recipe: Recipe) -> Plan:
    """The set that is there, as the start of a plan."""
    kept = json.loads(zlib.decompress(base64.b64decode(summary["for_append"])))
    lists = {name: tuple(value) for name, value in kept["layout"].items() if isinstance(value, list)}
    layout = kept["layout"] | lists | {"shape": Shape(**kept["layout"]["shape"])}
    episodes = [EpisodeRecord.from_json(*pair) for pair in zip(summary["episodes"], kept["private"], strict=True)]
    return Plan(Layout(recipe, **layout), episodes, [Assignment(**entry) for entry in kept["assignments"]])


def refuse_if_not_appendable(folder: Place, summary: Summary, format_name: str) -> None:
    if summary["format"] != format_name:
        raise DataError(f"{folder} holds a set in the format {summary['format']}, not {format_name}")
    if "request" not in summary:
        raise DataError(f"{folder} was made before sets kept their recipe; export it once more, with `overwrite`")
    if format_name == "mcap":  # its episodes may be labelled and discarded like any others
        return
    sizes = folder.sizes()
    if missing := [name for name in summary["files"] if name not in sizes]:
        raise DataError(f"{folder / missing[0]} is missing from the set; export it anew, with `overwrite`")
    for name, entry in summary["files"].items():
        is_index = PurePosixPath(name).parent == PurePosixPath("meta")
        if is_index and (folder / name).sha256() != entry["sha256"]:
            raise DataError(f"another program has changed {folder / name}, which `append` would undo; export anew")


def refuse_to_replace_foreign_files(folder: Place, plan: Plan) -> None:
    present = folder.sizes()
    if taken := [name for job in plan.jobs for name in job.record.targets if name in present]:
        raise DataError(f"{folder / taken[0]} is no part of the set, and `append` would replace it; move it away")
