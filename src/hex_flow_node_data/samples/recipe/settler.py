"""The door: works flags, the recipe and the robot into one recipe for each episode, which leaves nothing to guess."""

from collections.abc import Hashable, Mapping
from dataclasses import replace
from functools import cache
from pathlib import Path

from ...episodes.folder.locations import EpisodeFile
from ...episodes.folder.outline import Outline, outline_of
from ...errors import DataError, nearest, suggest
from ...jobs.places import Place
from ...messages.spec import Role
from ...robot.description import ACTION, IMAGES, NEXT_STATE, STATE, Robot
from ...robot.draft.imported import draft_imported, is_from_set
from ...robot.draft.parts import command_entries
from ...robot.draft.survey import Survey, neighbours, sample_for, topics_key
from ...robot.fields import key_of, split_entry, stem_of
from ...robot.file import load_robot, nearest_file
from ...timing.clocks import Events
from .defaults import by_draft
from .definition import Asked, CameraRecipe, Recipe, Settled


class Settler:
    """It settles each kind of episode in a folder once."""

    def __init__(self, asked: Asked | None = None, events: Mapping[str, Events] | None = None) -> None:
        self.asked, self.events = asked or Asked(), events or {}
        self._settled: dict[Hashable, Settled] = {}
        self._read = cache(outline_of)

    def __call__(self, outline: Outline) -> Settled:
        if (key := (topics_key(outline), Place.of(outline.source).parent)) not in self._settled:
            self._settled[key] = self._settle(outline)
        return self._settled[key]

    def robot_for(self, outline: Outline) -> Robot:
        """What the user has said, with no draft. A recipe's robot yields to a folder that has it on other topics."""
        stored = self.asked.recipe.robot
        if robot := self.asked.robot or (stored if stored and _has_its_topics(outline, stored) else None):
            return robot
        file = nearest_file(Place.of(outline.source).parent)
        own = load_robot(file.url if file else None)
        return own if own and (not stored or own.parts.keys() == stored.parts.keys()) else stored or Robot()

    def _settle(self, outline: Outline) -> Settled:
        # Rows do not depend on the contract, which each append widens, so what is cached of them must not either.
        recipe, robot = replace(self.asked.recipe, contract=None), self.robot_for(outline)
        if robot is not recipe.robot:
            self._refuse_misspelt_topics(robot, outline)
        try:
            if is_from_set(outline.specs.values()):
                recipe, robot = self._as_its_set(recipe, robot, outline)
            kinds = self.asked.choice.apply({name: spec.kind for name, spec in sorted(outline.specs.items())})
            recipe, needs, skipped = self._with_cameras(replace(recipe, robot=robot), outline, kinds)
            recipe = replace(recipe, features=self._listed(robot, kinds), robot_type=recipe.robot_type or robot.type)
            if robot.parts or robot.features:
                commands = [e for part in robot.parts.values() if not part.is_next_state for e in part.command]
                return Settled(self._with_action_field(recipe, outline, commands), (), needs, skipped)
            survey = Survey(sample_for(outline, self._read), recipe.whole_robot, self.events)
        except DataError as error:
            return Settled(Recipe(robot=robot, cameras={}), (), str(error))
        recipe = self._with_action_field(recipe, outline, command_entries(survey))
        return by_draft(Settled(recipe, (), needs, skipped), self.asked, survey, outline)

    def _as_its_set(self, recipe: Recipe, told: Robot, outline: Outline) -> tuple[Recipe, Robot]:
        """An imported episode keeps the rate of its set, and its features also if it lies apart from the robot file."""
        recipe = replace(recipe, fps=recipe.fps or round(next(iter(outline.specs.values())).set_fps or 0) or None)
        if told.parts or told.features:
            return recipe, told
        robot = draft_imported(Survey(sample_for(outline, self._read), told, self.events)).robot
        cameras = robot.cameras if told.cameras is None else told.cameras
        return recipe, replace(robot, type=told.type or robot.type, cameras=cameras, topics=told.topics)

    def _refuse_misspelt_topics(self, robot: Robot, outline: Outline) -> None:
        """One file may serve several days, so a topic that this folder lacks is wrong only if it has one like it."""
        known = [stem_of(name) for name in (*outline.specs, *outline.silent)]
        for name in (name for name, facts in robot.topics.items() if stem_of(name) not in known and not facts.initial):
            others = (split_entry(name, [*other.specs, *other.silent]) for other in neighbours(outline, self._read))
            if nearest(name, known) and not any(others):
                raise DataError(f"the robot's topics name {name!r}, which no episode has; {suggest(name, known)}")

    def _with_cameras(
        self, recipe: Recipe, outline: Outline, kinds: Mapping[str, str]
    ) -> tuple[Recipe, str | None, dict[str, str]]:
        """Also gives why an export needs an option, and why some cameras are left out."""
        is_listed, names = "video" in self.asked.choice.listed, [n for n, kind in kinds.items() if kind == "video"]
        depths = [name for name in names if outline.specs[name].role is Role.DEPTH]
        if not is_listed and recipe.cameras is not None:
            return recipe, None, {}
        if recipe.depth and not depths:
            raise DataError("`depth` is given, but no chosen camera has depth")
        if not is_listed and recipe.whole_robot.cameras is not None:
            own = {IMAGES + name: CameraRecipe(name) for name in recipe.whole_robot.cameras or ()}
            more = {IMAGES + key_of(name): CameraRecipe(name) for name in depths}
            return replace(recipe, cameras=own | more) if recipe.depth else recipe, None, {}
        skipped = [] if recipe.depth or is_listed or names == depths else depths
        cameras: dict[str, CameraRecipe] = {}
        for name in (name for name in names if name not in skipped):
            given = {key: camera for key, camera in recipe.shown.items() if stem_of(camera.topic) == stem_of(name)}
            for key, camera in (given or {IMAGES + key_of(name): CameraRecipe(name)}).items():
                if cameras.setdefault(key, camera) is not camera:
                    raise DataError(f"two topics would both be called {key}; choose one with `video`, or name them")
        silent = [] if is_listed else [name for name, spec in outline.silent.items() if spec.role is Role.COLOR]
        reasons = [] if recipe.depth or is_listed else [f"{name} holds depth, which `depth` exports" for name in depths]
        reasons += [f"{name} has no frame that can be read" for name, spec in outline.silent.items() if spec.is_image]
        is_blind = reasons and not is_listed and names == (depths if not recipe.depth else [])
        needs = (
            f"its rows would have no camera: {reasons[0]}; for a set without one, give `video=''`" if is_blind else None
        )
        why = dict.fromkeys(skipped, "depth is exported with `depth`") | dict.fromkeys(
            silent, "no message of it arrived"
        )
        return replace(recipe, cameras=cameras), needs, why

    def _listed(self, robot: Robot, kinds: Mapping[str, str]) -> dict[str, tuple[str, ...]]:
        features = {**robot.features, **self.asked.recipe.features}
        for key, kind in ((STATE, "sensors"), (ACTION, "actions")):
            if kind in self.asked.choice.listed:
                features[key] = tuple(stem_of(name) for name in kinds if kinds[name] == kind)
        return {k: v for k, v in features.items() if k != ACTION or self.asked.recipe.action != NEXT_STATE}

    def _with_action_field(self, recipe: Recipe, outline: Outline, default: list[str]) -> Recipe:
        pairs = [
            (name.strip(" /"), text.strip()) for name, _, text in (t.rpartition("=") for t in self.asked.action_field)
        ]
        entries = []
        for entry in recipe.features.get(ACTION, default):
            topic = stem_of((split_entry(entry, outline.specs) or [entry])[0])
            asked = [text for name, text in pairs if name == topic] or [text for name, text in pairs if not name]
            entries += [f"{topic}.{text}" for text in asked] or [entry]
        return replace(recipe, features={**recipe.features, ACTION: tuple(dict.fromkeys(entries))}) if pairs else recipe


def _has_its_topics(outline: Outline, robot: Robot) -> bool:
    entries = [entry for part in robot.parts.values() for entry in (*part.state, *part.command) if entry != NEXT_STATE]
    topics = [*outline.specs, *outline.silent]
    return all(split_entry(entry, topics) for entry in (*entries, *(robot.cameras or {}).values()))


def open_questions(episode: Path) -> list[str]:
    """What an export of its folder would stop at, to be told while that is cheap to answer or to mend."""
    try:
        settled = Settler()(outline_of(EpisodeFile(Place.of(episode), episode.name)))
    except DataError as error:
        return [str(error)]
    return [*settled.questions, settled.advice] if settled.questions else []
