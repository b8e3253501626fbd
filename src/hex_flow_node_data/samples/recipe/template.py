"""The default recipe of some episodes, as a file to edit."""

import json
from collections.abc import Sequence
from dataclasses import replace

from ...episodes.folder.filters import NONE_MATCHES
from ...episodes.folder.outline import Outline
from ...episodes.read.access import opened
from ...errors import DataError
from ...robot.description import IMAGES
from ...robot.episode import RobotEpisode
from ...robot.fields import key_of, stem_of
from ...settings.entries import to_yaml
from ...terminal import log
from ..alignment import sample_table
from ..columns import choose
from ..grid import command_rate
from ..sets import AlignedEpisode, make_set, usual_fps
from .definition import ENVIRONMENT
from .file import to_document
from .settler import Settler

_LOOKED_AT = 7  # episodes, which is enough to tell what is usual


def recipe_template(outlines: Sequence[Outline], settle: Settler) -> str:
    """What it leaves unused is there as comments. A recipe is how faults are settled, so they do not stop this."""
    aligned, read, errors = [], {}, [NONE_MATCHES]
    for outline in outlines[:: -(-len(outlines) // _LOOKED_AT) or 1]:
        if (settled := settle(outline)).questions:
            raise DataError(f"{outline.name}: {settled.obstacle}")
        try:
            with opened(outline.place, whole=False) as reader:
                read[outline] = episode = RobotEpisode(reader, settled.recipe.whole_robot)
                aligned.append(
                    AlignedEpisode(outline, settled, sample_table(episode, outline.labels, settled.recipe), {})
                )
        except DataError as error:
            errors.append(f"{outline.name}: {settled.needs or error}")
    if not aligned:
        raise DataError(errors[-1])
    whole = make_set([episode for episode in aligned if episode.table.fps == usual_fps(aligned)], lenient=True)
    first, recipe = whole.episodes[0], replace(whole.recipe, robot=None, topics={}, contract=None)
    of_robot = first.settled.recipe.whole_robot.features
    recipe = replace(recipe, features={key: some for key, some in recipe.features.items() if some != of_robot.get(key)})
    episode, shown = read[first.outline], {camera.topic for camera in first.table.cameras.values()}
    if needs := first.settled.needs or first.table.needs:
        log.warning("the default does not fit, so look this recipe over: %s", needs)
    if not shown and (rate := command_rate(episode, choose(episode, first.settled.recipe, (0, 0)))):
        recipe = replace(recipe, fps=min(rate, recipe.fps or rate))
    used = {origin[:2] for feature in first.table.features.values() for origin in feature.origins}
    unused = [(f, name) for f in episode.fields.values() for name in f if (f.name, name) not in used]
    cameras = [name for name, spec in first.outline.specs.items() if spec.is_image and name not in shown]
    comments = [
        *([] if shown else [f"With no camera, ACT needs the feature {ENVIRONMENT}, such as an object's pose."]),
        "Other fields, for any feature, such as `observation.force: [wrist_ft.force]`:",
        *(f"    - {stem_of(fields.name)}.{name}  # {fields.width(name)} wide" for fields, name in unused),
        "A camera also takes `size: [width, height]` and `crop: [x, y, width, height]`.",
        *(["Other cameras:"] if cameras else []),
        *(f"  {IMAGES}{key_of(name)}: {{topic: {json.dumps(name, ensure_ascii=False)}}}" for name in cameras),
        "Under `topics`, a topic takes `names: [waist, elbow]`, `on_change: true` and `initial: {jnt_pos: [0.04]}`.",
    ]
    document = to_document(recipe)
    document.setdefault("cameras", {key: {"topic": key.removeprefix(IMAGES)} for key in first.settled.recipe.shown})
    return to_yaml(document) + "\n" + "".join(f"# {line}\n" for line in comments)
