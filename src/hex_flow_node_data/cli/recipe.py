from .common import Locations, OutcomeFilter, RobotFile, TaskFilter, Where, find, show


def recipe(
    paths: Locations,
    task: TaskFilter = None,
    outcome: OutcomeFilter = None,
    where: Where = None,
    robot: RobotFile = None,
) -> int:
    """Print the default recipe for these episodes, to be saved, edited and given to export --recipe."""
    from ..episodes.folder.filters import LabelFilter
    from ..episodes.folder.outline import choose_episodes
    from ..robot.file import load_robot
    from ..samples.recipe.definition import Asked
    from ..samples.recipe.remedies import in_words_of
    from ..samples.recipe.settler import Settler
    from ..samples.recipe.template import recipe_template

    outlines = choose_episodes(find(paths), LabelFilter(task, outcome, where))
    with in_words_of({}):
        show(recipe_template(outlines, Settler(Asked(robot=load_robot(robot)))).splitlines())
    return 0
