"""What rows hold if no file gives the robot's parts: every state and every command, named for their topics."""

import shlex
from collections.abc import Iterator, Mapping
from dataclasses import replace

from ...episodes.folder.outline import Outline
from ...messages.spec import Role
from ...robot.description import ACTION, NEXT_STATE, STATE, Robot
from ...robot.draft.parts import command_entries, draft_robot, state_topics
from ...robot.draft.questions import Question
from ...robot.draft.survey import Survey
from ...robot.fields import stem_of
from .definition import Asked, Recipe, Settled, is_action

OPERATORS_KEYS = "it holds the operator's keys"  # nobody expects these in a row, so this reason is not warned of
NO_COMMANDS = (
    "it has no recorded commands; `action='next-state'` takes the next frame's state as the action, "
    "and `actions` names a topic that holds them"
)
NO_OBSERVATION = "it has no camera and no joints to observe; name topics with `video` or `sensors`"


def by_draft(given: Settled, asked: Asked, survey: Survey, outline: Outline) -> Settled:
    """`given` has the cameras, and the features that the user listed. The draft's parts still judge the commands."""
    recipe, listed, needs = given.recipe, given.recipe.features, given.needs
    draft, told = draft_robot(survey, list(listed.get(ACTION, ()))), recipe.robot or Robot()
    in_action = survey.topics_in(entry for key in filter(is_action, listed) for entry in listed[key])
    as_sensors = survey.topics_in(asked.choice.listed.get("sensors", ()))
    features = {STATE: tuple(stem_of(name) for name in state_topics(survey) if name not in in_action), **listed}
    if recipe.action != NEXT_STATE:
        commands = tuple(entry for entry in command_entries(survey) if not survey.topics_in([entry]) & as_sensors)
        features.setdefault(ACTION, commands)

    entries = [*(entry for some in features.values() for entry in some), *(c.topic for c in recipe.shown.values())]
    said = {
        "state": STATE in listed,
        "action": ACTION in listed or recipe.action == NEXT_STATE,
        "cameras": asked.recipe.cameras is not None or told.cameras is not None or "video" in asked.choice.listed,
        "fps": bool(recipe.fps),
    }
    questions = [question for question in draft.questions if _is_open(question, said, survey.topics_in(entries))]
    if not (
        said["action"] or features[ACTION] or any(p.command for p in draft.robot.parts.values() if not p.is_next_state)
    ):
        questions, needs = [q for q in questions if q.about != ("action",)], needs or NO_COMMANDS
    if not (said["state"] or recipe.shown or questions or any(features[k] for k in features if not is_action(k))):
        sensors = (name for name, fields in survey.fields.items() if any(fields) and not fields.spec.is_command)
        features[STATE], needs = tuple(map(stem_of, sensors)), needs or NO_OBSERVATION

    about = {word for question in questions for word in question.about}
    robot = draft.answered([question for question in questions if "clock" in question.about]).with_topics(told.topics)
    recipe = replace(
        recipe,
        robot=robot if told.cameras is None else replace(robot, cameras=told.cameras),
        features=listed if about & {"state", "action"} else features,
        cameras=None if "cameras" in about else recipe.cameras,
        at_rest=() if said["action"] or needs else draft.at_rest,
    )
    folder = shlex.quote(str(outline.place.parent)) if outline.source == outline.place.url else "on the imported bag"
    advice = f"To answer, run hex-flow-data robot {folder}{' --overwrite' * bool(told != Robot())} and read its file"
    skipped = {**given.skipped, **dict(_left_out(survey, outline, asked, recipe, in_action))}
    return Settled(recipe, tuple(question.sentence for question in questions), needs, skipped, advice)


def _is_open(question: Question, said: Mapping[str, bool], shown: set[str]) -> bool:
    matters = question.topic in shown or not (said["state"] or question.answer)
    return matters and not all(said.get(about) for about in question.about)


def _left_out(
    survey: Survey, outline: Outline, asked: Asked, recipe: Recipe, in_action: set[str]
) -> Iterator[tuple[str, str]]:
    """Why a default leaves a topic out, and why the state has no joints if the episode has some."""
    used = survey.topics_in(entry for entries in recipe.features.values() for entry in entries)
    state = sorted(survey.topics_in(recipe.features.get(STATE, ())))
    flags, listed = asked.choice.listed, asked.recipe.features
    is_default = {Role.STATE: STATE not in listed and "sensors" not in flags}
    is_default[Role.COMMAND] = ACTION not in listed and "actions" not in flags
    lacks_joints = state and STATE not in listed and not any("jnt_pos" in survey.fields.get(n, ()) for n in state)
    for name, spec in survey.specs.items():
        fields, to_add = survey.fields.get(name), f"`sensors='{','.join([*state, name])}'` adds it to the state"
        if is_default[Role.STATE] and spec.role is Role.STATE and name in in_action and "jnt_pos" in (fields or ()):
            yield from [(name, f"it is in the action, so the state lacks it; list {STATE} to choose")] * (
                "actions" not in flags
            )
        elif name in used or spec.is_image:
            continue
        elif spec.is_command and is_default[Role.COMMAND] and recipe.action == NEXT_STATE:
            yield name, "the action is the next state"
        elif spec.is_command and is_default[Role.COMMAND]:
            yield name, "the action is its controller's setpoint" if fields and any(fields) else "it holds no numbers"
        elif not spec.is_command and is_default[Role.STATE] and name in outline.filled:
            yield name, _why_not_state(survey, name, to_add)
        elif not spec.is_command and lacks_joints and "jnt_pos" in (fields or ()):
            yield name, f"so the state holds no joints; {to_add}"
    for name, spec in outline.silent.items():
        if is_default.get(spec.role) and name not in used and not (spec.is_command and recipe.action == NEXT_STATE):
            yield (
                name,
                f"no message of it arrived{', so the rows have no state' * (spec.role is Role.STATE and not state)}",
            )


def _why_not_state(survey: Survey, name: str, to_add: str) -> str:
    if (fields := survey.fields.get(name)) is None:
        return "its bytes cannot be decoded"
    if (table := fields.spec.table) and table.name == "HexTeleopKeyboard":
        return OPERATORS_KEYS
    if change := fields.topic.shape_change:
        return change.change
    return f"it holds no joints; {to_add}" if any(fields) else "it holds no numbers"
