"""What a set keeps for a later append, how that reads it back, and whether the set is still as it was written."""

import base64
import hashlib
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any

import orjson
from isal import isal_zlib
from isal.igzip_lib import IsalError

from ..episodes.folder.locations import EXPORT_MARKER
from ..episodes.safe_values import safe_value
from ..errors import DataError
from ..jobs.places import FileEntry, Place
from ..robot.description import Robot
from ..robot.file import ROBOT_FILE
from ..samples.recipe.definition import Recipe
from ..samples.recipe.file import load_recipe, to_document
from ..samples.sets import Shape
from ..settings.document import parse_document
from ..settings.entries import mapping
from ..terminal import log
from .destination import Summary
from .plan import EpisodeRecord, ExportPlan, SetLayout, dump_safe
from .splits import Assignment

RECIPE_FILE = "recipe.yml"
_EDITABLE = ("robot", "topics", "contract")  # the entries that `run` may ask people to change
# An append builds on none of these, so people and trainers may change them. GR00T writes its own stats.json.
_FREE_TO_CHANGE = (RECIPE_FILE, ROBOT_FILE, "stats.json", ".labels.json")
_REMEDY = "put it back, or export the set anew, with `overwrite`"


def pack_plan(plan: ExportPlan) -> str:
    """For the entry `for_append` of export.json, where its numbers would otherwise bury all else."""
    kept = {
        "layout": safe_value({name: value for name, value in asdict(plan.layout).items() if name != "recipe"}),
        "assignments": safe_value([vars(assignment) for assignment in plan.assignments]),
        "private": [episode.private for episode in plan.records],
        "carried": plan.carried,
    }
    return base64.b64encode(isal_zlib.compress(dump_safe(kept, indent=False))).decode()


def unpack_plan(folder: Place, summary: Summary, recipe: Recipe) -> ExportPlan:
    """The set that is there, as the start of a plan."""
    try:
        kept = orjson.loads(isal_zlib.decompress(base64.b64decode(summary["for_append"])))
    except (KeyError, TypeError, ValueError, IsalError):  # type: ignore[misc]  # its stub has it as no class
        raise damaged_summary(folder) from None
    lists = {name: tuple(value) for name, value in kept["layout"].items() if isinstance(value, list)}
    layout = {"revision": 1} | kept["layout"] | lists | {"shape": Shape(**kept["layout"]["shape"])}
    episodes = [EpisodeRecord.from_json(*pair) for pair in zip(summary["episodes"], kept["private"], strict=True)]
    assignments = [Assignment(**entry) for entry in kept["assignments"]]
    return ExportPlan(SetLayout(recipe, **layout), episodes, assignments, carried=kept.get("carried", {}))


def damaged_summary(folder: Place) -> DataError:
    return DataError(f"{folder / EXPORT_MARKER} is damaged; put it back, or export the set anew into another folder")


def refuse_if_not_appendable(folder: Place, summary: Summary, format_name: str, sizes: Mapping[str, int]) -> None:
    """`sizes` are those of the folder's files. To read all of them would take as long as the set is large."""
    if summary["format"] != format_name:
        raise DataError(f"{folder} holds a set in the format {summary['format']}, not {format_name}")
    if "request" not in summary:
        raise DataError(f"{folder} was made before sets kept their recipe; export it once more, with `overwrite`")
    files = {name: entry for name, entry in summary["files"].items() if not name.endswith(_FREE_TO_CHANGE)}
    if format_name == "mcap":  # its episodes may be discarded like any others
        files = {name: entry for name, entry in files.items() if name in sizes}
    if missing := [name for name in files if name not in sizes]:
        raise DataError(f"{folder / missing[0]} is missing from the set; {_REMEDY}")
    for name in (name for name in files if name.startswith("meta/")):
        if (folder / name).sha256() != files[name]["sha256"]:
            raise DataError(f"another program has changed {folder / name}, which `append` would undo; {_REMEDY}")
    for name, entry in files.items():
        if sizes[name] != entry["bytes"]:
            raise DataError(
                f"{folder / name} has {sizes[name]} bytes, but was written with {entry['bytes']}; {_REMEDY}"
            )


def with_safeguards(recipe: Recipe, robot: Robot | None) -> Recipe:
    return replace(recipe, robot=recipe.robot.with_safeguards_of(robot)) if robot and recipe.robot else recipe


@dataclass(frozen=True)
class RecipeEdits:
    """People put limits for a policy into a set's recipe.yml. Both are documents."""

    written: Mapping[str, Any]
    edited: Mapping[str, Any]
    has_news: bool  # whether the file must be written even if no episode is new

    @classmethod
    def read(cls, folder: Place, written: Mapping[str, Any], robot: Robot | None) -> "RecipeEdits":
        file, original = folder / RECIPE_FILE, load_recipe(written)
        try:
            document = mapping(parse_document(file.read() or b"", str(file)), str(file))
            edited = load_recipe(document or written, str(file))
        except DataError as error:
            raise DataError(f"{error}. Mend that file, or delete it with your edits, and append again") from None
        whole = replace(edited, robot=edited.robot or original.robot)
        if (newest := with_safeguards(whole, robot)) != whole:
            log.info("%s takes the robot file's limits and send_to", RECIPE_FILE)
        return cls(to_document(original), to_document(newest), newest != edited or not document)

    def applied_to(self, new: dict[str, Any]) -> dict[str, Any]:
        """What describes the set's rows stays true of them."""
        kept = {key: self.edited[key] for key in _EDITABLE if key in self.edited}
        if undone := [key for key in self.edited if key not in kept and self.edited[key] != self.written.get(key)]:
            log.warning("%s has the set's own %s again", RECIPE_FILE, " and ".join(undone))
        return new | {key: _merged(self.written.get(key), kept[key], new.get(key)) for key in kept}


def _merged(old: Any, edited: Any, new: Any) -> Any:
    """The user's entry wherever they have changed it, and else the new one. None stands for an absent entry."""
    if not (isinstance(edited, dict) and isinstance(new, dict)):
        return new if edited == old else edited
    old = old if isinstance(old, dict) else {}
    entries = {key: _merged(old.get(key), edited.get(key), new.get(key)) for key in {**new, **edited}}
    return {key: value for key, value in entries.items() if value is not None or new.get(key, ...) is None}


def verifying(read: Callable[[str], bytes], folder: Place, files: Mapping[str, FileEntry]) -> Callable[[str], bytes]:
    """As `read`, but it refuses those of these `files` that are no longer as they were written."""

    def verified(name: str) -> bytes:
        data = read(name)
        is_fixed = name in files and not name.endswith(_FREE_TO_CHANGE)
        if is_fixed and hashlib.sha256(data).hexdigest() != files[name]["sha256"]:
            raise DataError(f"{folder / name} has been damaged or changed since it was written; {_REMEDY}")
        return data

    return verified


def refuse_to_replace_foreign_files(folder: Place, plan: ExportPlan, present: Mapping[str, int]) -> None:
    if taken := [name for job in plan.jobs for name in job.record.targets if name in present]:
        raise DataError(f"{folder / taken[0]} is no part of the set, and `append` would replace it; move it away")
