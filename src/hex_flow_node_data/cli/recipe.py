from .common import Locations, OutcomeFilter, TaskFilter, Where, find, show


def recipe(paths: Locations, task: TaskFilter = None, outcome: OutcomeFilter = None, where: Where = None) -> int:
    """Print the default recipe for these episodes, to be saved, edited and given to export --recipe."""
    from ..episodes.outline import choose_episodes
    from ..episodes.selection import LabelFilter
    from ..samples.drafting import draft_recipe

    show(draft_recipe(choose_episodes(find(paths), LabelFilter(task, outcome, where))).splitlines())
    return 0
