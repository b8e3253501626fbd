"""The default recipe of some episodes, as a file to edit."""

import json
from collections.abc import Sequence
from dataclasses import replace

from ..episodes.opening import opened
from ..episodes.outline import Outline
from ..episodes.selection import NONE_MATCHES, TopicChoice
from ..errors import DataError
from ..jobs.runner import Runner
from ..terminal import log
from .chosen import key_of
from .recipe import IMAGES, Recipe, TopicRecipe
from .recipe_file import to_yaml
from .sets import AlignedEpisode, align_episodes, make_set, usual_fps
from .vectors import Fields

_LOOKED_AT = 7  # episodes, which is enough to tell what is usual


def draft_recipe(outlines: Sequence[Outline]) -> str:
    """What it leaves unused is there as comments."""
    if not outlines:
        raise DataError(NONE_MATCHES)
    episodes, recipe = _align_some(outlines[:: -(-len(outlines) // _LOOKED_AT)])
    whole = make_set(episodes, recipe, lenient=True)
    first = whole.episodes[0]
    used = {entry for entries in whole.recipe.features.values() for entry in entries}
    with opened(first.outline.place, whole=False) as reader:
        loaded = reader.load([name for name, spec in reader.specs.items() if not spec.is_image])
    vectors = [
        fields.vector(field)
        for topic in loaded.values()
        for fields in [Fields(topic, TopicRecipe())]
        for field in fields
    ]
    shown = {camera.topic for camera in first.table.cameras.values()}
    cameras = [name for name, spec in first.outline.specs.items() if spec.is_image and name not in shown]
    comments = [
        "Other fields, for any feature, such as `observation.force: [wrist_ft.force]`:",
        *(f"    - {v.entry}  # {len(v.names)} wide" for v in vectors if v.entry not in used),
        "A camera also takes `size: [width, height]` and `crop: [x, y, width, height]`.",
        *(["Other cameras:"] if cameras else []),
        *(f"  {IMAGES}{key_of(name)}: {{topic: {json.dumps(name, ensure_ascii=False)}}}" for name in cameras),
        "Under `topics`, a topic takes `names: [waist, elbow]`, `on_change: true` and `initial: {jnt_pos: [0.04]}`.",
    ]
    text = to_yaml(replace(whole.recipe, max_hold_s=None, topics={}))
    return text + "\n" + "".join(f"# {line}\n" for line in comments)


def _align_some(outlines: Sequence[Outline]) -> tuple[list[AlignedEpisode], Recipe]:
    """A recipe is how faults are settled, so they must not keep it from being drafted."""
    patient = Recipe(max_hold_s=1e9)
    attempts = (
        patient,
        replace(patient, choice=TopicChoice({"actions": []})),
        replace(patient, choice=TopicChoice({"actions": [], "video": []})),
    )
    first_error = None
    with Runner(1, progress=False) as runner:
        for recipe in attempts:
            episodes = []
            for outline in outlines:
                try:
                    episodes += align_episodes([outline], recipe, runner)
                except DataError as error:
                    first_error = first_error or error
            if episodes:
                if recipe is not patient:
                    log.warning("the default does not fit, so this recipe is incomplete: %s", first_error)
                fps = usual_fps(episodes)
                return [episode for episode in episodes if episode.table.fps == fps], recipe
    assert first_error
    raise first_error
