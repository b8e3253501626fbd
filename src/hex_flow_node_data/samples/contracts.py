"""The contract of a sample table, and of the tables of a set."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from ..contract.definition import Contract, Slot
from ..contract.measuring import completeness, episode_contract, set_contract, with_sides
from ..robot.description import ACTION
from ..robot.episode import RobotEpisode
from .recipe.definition import is_action
from .table import SampleTable


def contract_of(episode: RobotEpisode, table: SampleTable) -> Contract | None:
    if (action := table.features.get(ACTION)) is None:
        return None
    known = {
        (c.topic, c.field, c.number): c for limb in episode.limbs for c in limb.tracks
    }  # with those that never spoke
    columns = {
        key: [
            known.get(origin) or episode.fields[origin[0]].columns(origin[1])[origin[2]] for origin in feature.origins
        ]
        for key, feature in table.features.items()
    }
    observed = {key: own for key, own in columns.items() if not is_action(key)}
    commanded = dict(zip(action.names, columns[ACTION], strict=True))
    sizes = {camera.topic: camera.recorded_size for camera in table.cameras.values()}
    return episode_contract(episode, observed, commanded, action.values, table.time_ns, sizes)


def joint_contract(
    episodes: Sequence[tuple[Contract, SampleTable]], sides: Mapping[str, list[float]]
) -> Contract | None:
    """The tables have been conformed. The topics are those of the first, as in the set's recipe."""
    if not episodes:
        return None
    alike = (pair for pair in episodes if pair[0].topics.keys() >= episodes[0][0].topics.keys())
    own, table = max(alike, key=lambda pair: completeness(pair[0]))
    slots = {key: dict(zip(f.names, map(Slot._make, f.origins), strict=True)) for key, f in table.features.items()}
    own = replace(own, observed={key: tuple(slots[key].values()) for key in own.observed})
    contracts, actions = (
        [contract for contract, _ in episodes],
        [other.features[ACTION].values for _, other in episodes],
    )
    whole = set_contract(own, contracts, actions, table.features[ACTION].names, table.fps)
    places = (
        (slots[key][name], sides.get(q.key, q.first.tolist())) for q in table.quaternions for key, name in q.places
    )
    return with_sides(whole, dict(places))
