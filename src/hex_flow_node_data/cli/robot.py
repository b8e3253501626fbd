from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ..errors import DataError
from ..terminal import with_flags
from .common import AsJson, find, show, show_json

if TYPE_CHECKING:
    from ..robot.draft.questions import Draft


def robot(
    folder: Annotated[Path, typer.Argument(metavar="FOLDER", help="A folder of episodes, or of such folders.")],
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the robot.yml that is there.")] = False,
    as_json: AsJson = False,
) -> int:
    """Draft robot.yml, which says what the robot's parts are, and show the evidence for each."""
    from ..episodes.labels.places import store
    from ..robot.file import ROBOT_FILE, robot_document

    folder = folder.expanduser()
    if not folder.is_dir():
        raise DataError(f"{folder} {'is not a folder' if folder.exists() else 'does not exist'}")
    if (file := folder / ROBOT_FILE).exists() and not overwrite:
        raise DataError(f"{file} is there already, and may hold your answers; `overwrite` drafts it anew")
    draft = _draft(folder)
    store(file.resolve(), draft.to_yaml().encode())  # whole or not at all
    questions = [with_flags(question.sentence) for question in draft.questions]
    if as_json:
        document = robot_document(draft.answered(draft.questions))
        show_json({"file": file, "robot": document, "evidence": draft.evidence, "questions": questions})
        return 0
    show(f"{name}: {evidence}" for name, evidence in draft.evidence.items())
    show(f"{name}: the camera {topic}" for name, topic in (draft.robot.cameras or {}).items())
    show(f"question: {question}" for question in questions)
    show([f"wrote {file}" + (", with the best answer to each question; change those that are wrong" * bool(questions))])
    return 0


def _draft(folder: Path) -> "Draft":
    """From the first episodes that have the usual topics, and from later ones in which other parts move."""
    from ..episodes.folder.filters import LabelFilter
    from ..episodes.folder.outline import choose_episodes
    from ..robot.description import Robot
    from ..robot.draft.parts import draft_robot
    from ..robot.draft.survey import Survey, sample_for, takes_that_use, topics_key

    if not (outlines := choose_episodes(find([str(folder)]), LabelFilter(), lenient=True)):
        raise DataError(f"no episode in {folder} can be read")
    [(usual, _)] = Counter(map(topics_key, outlines)).most_common(1)
    alike = [outline for outline in outlines if topics_key(outline) == usual]
    draft = draft_robot(Survey(sample := sample_for(alike[0]), Robot(), {}))
    if telling := takes_that_use(draft.robot, draft.at_rest, [outline.place for outline in alike]):
        return draft_robot(Survey([*telling, *sample], Robot(), {}))
    return draft
