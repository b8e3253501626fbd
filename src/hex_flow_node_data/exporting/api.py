"""`export`: turns its arguments into a request, and bags into episodes."""

import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from os import PathLike
from typing import Any

from ..episodes.folder.filters import Names, TopicChoice, Where, words_of
from ..episodes.folder.locations import EXPORT_MARKER, EpisodeFile, Paths, find_episodes, places_of
from ..episodes.read.access import GoneError
from ..errors import DataError, writing_to
from ..importing import refuse_unimported
from ..importing.ros2.convert import import_bag
from ..importing.ros2.locations import is_bag
from ..jobs.places import Place
from ..jobs.runner import Runner
from ..robot.file import RobotSource, load_robot
from ..samples.recipe.definition import Asked, Recipe
from ..samples.recipe.file import RecipeSource, load_recipe
from ..terminal import log
from ..timing.clocks import Events, checked_events
from .append import damaged_summary
from .destination import Destination
from .formats import FORMATS, make_format
from .request import EpisodeChoice, Request, storable_where
from .run import plan_and_write
from .splits import Splitting


def export(
    path: Paths,
    dest: str | PathLike[str],
    format: str | None = None,
    *,
    video: Names = None,
    sensors: Names = None,
    actions: Names = None,
    camera: str | None = None,
    task: str | None = None,
    outcome: str | None = None,
    where: Where = None,
    only_ok: bool = False,
    val_fraction: float = 0.0,
    val_by: str | None = None,
    fps: int | None = None,
    action: str | None = None,
    action_field: Names = None,
    depth: bool = False,
    depth_max_m: float | None = None,
    tolerance_ms: float | None = None,
    rule: str | None = None,
    max_hold_s: float | None = None,
    events: Mapping[str, Events] | None = None,
    color_codec: str | None = None,
    state_format: str | None = None,
    overwrite: bool = False,
    dry_run: bool = False,
    jobs: int | None = None,
    scheduler: str | None = None,
    recipe: RecipeSource = None,
    append: bool = False,
    split: str | None = None,
    video_codec: str | None = None,
    topic_types: Mapping[str, str] | None = None,
    robot: RobotSource = None,
    interventions: str | None = None,
) -> dict[str, Any]:
    """As `hex-flow-data export`, whose options these are. Returns what export.json holds."""
    if camera is not None and video is not None:
        raise DataError("`camera` and `video` exclude each other")
    if append and overwrite:
        raise DataError("`append` and `overwrite` exclude each other")
    sources, target = places_of(path), Destination(Place.of(dest))
    if any(source.is_within(target.place) for source in sources):
        raise DataError(f"{target.place} holds the source; give another folder")
    if not dry_run and target.is_committing:
        with target.locked(), writing_to(target.place):
            target.complete_commit()
    earlier = target.finished_set() if append else None
    if append and earlier is None and (target.place / EXPORT_MARKER).exists():
        raise damaged_summary(target.place)
    if not (format := format or (earlier or {}).get("format")):
        raise DataError(f"give `format`: one of {', '.join(FORMATS)}")

    entries: dict[str, Any] = {
        "fps": fps,
        "action": action,
        "depth": depth or None,
        "depth_max_m": depth_max_m,
        "tolerance_ms": tolerance_ms,
        "rule": rule,
        "max_hold_s": max_hold_s,
    }
    options = {"color_codec": color_codec, "state_format": state_format, "video_codec": video_codec}
    given = {**entries, **options, "recipe": recipe, "events": events or None, "topic_types": topic_types or None}
    given["action_field"] = (fields := tuple(words_of(action_field or ()))) or None
    given = {name: value for name, value in given.items() if value not in (None, getattr(Recipe, name, None))}
    choice = TopicChoice.of(video if camera is None else camera, sensors, actions)
    if earlier and not val_fraction:  # so that `val_by` and `split` may be repeated without it
        val_fraction = earlier.get("request", {}).get("splitting", {}).get("val_fraction", 0.0)
    chosen_format = make_format(format, given)
    asked = Asked(load_recipe(recipe).with_arguments(**entries), load_robot(robot), choice, fields)
    if depth_max_m is not None and not (asked.recipe.depth or asked.recipe.cameras or "video" in choice.listed):
        raise DataError("`depth_max_m` needs `depth`")
    request = Request(
        sources=sources,
        format_name=format,
        format=chosen_format,
        asked=asked,
        episodes=EpisodeChoice(task, outcome, storable_where(where), only_ok, interventions),
        splitting=Splitting(val_fraction, val_by, split),
        events=checked_events(events),
        append=append,
        overwrite=overwrite,
        dry_run=dry_run,
    )
    if interventions and not request.is_aligned:
        raise DataError(f"`interventions` cuts rows out of episodes, and the format {format} keeps them whole")
    if any(place.url.startswith("memory:") for place in (*sources, target.place)):
        jobs = 1  # no other process sees it
    bags = [source for source in sources if source.local and is_bag(source.local)]
    # An imported bag is on this machine alone.
    with _imported(bags, request) as imported, Runner(jobs, None if bags else scheduler) as runner:
        while True:
            files = _find(sources, imported)
            try:
                return plan_and_write(request, files, target, runner)
            except GoneError as error:
                log.warning("%s; going on without it", error)


def _find(sources: list[Place], imported: Mapping[Place, Place]) -> list[EpisodeFile]:
    for source in sources:
        if source.local and source not in imported:
            refuse_unimported(source.local)
    bags = {episode: bag.url for bag, episode in imported.items()}
    files = find_episodes([imported.get(source, source).url for source in sources])
    return [replace(file, imported_from=bags.get(file.place)) for file in files]


@contextmanager
def _imported(bags: list[Place], request: Request) -> Iterator[dict[Place, Place]]:
    """Each bag as an episode in a temporary folder."""
    listed: Any = request.asked.choice.listed
    codec = getattr(request.format, "color_codec", None) or request.format.bag_codec
    with tempfile.TemporaryDirectory() as folder:
        yield {
            bag: Place.of(import_bag(bag.url, folder, task=request.episodes.task, color_codec=codec, **listed))
            for bag in bags
        }
