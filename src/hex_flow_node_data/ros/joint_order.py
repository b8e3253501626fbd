"""The order of the joints' columns. ROS lists joints in any order, and a training set needs one."""

from collections.abc import Iterable, Mapping, Sequence

from ..messages.spec import Role, TopicSpec
from .mapping import TopicMapping
from .types import JOINT_JOG


def settle_joint_order(
    mappings: Iterable[TopicMapping],
    earlier: Mapping[str, Sequence[str]],
    asked: Sequence[str] = (),
    settled: Sequence[TopicSpec] = (),
) -> None:
    """Orders the joints that each topic has shown so far.

    The order is the one `asked` for, else that of the same topic in `earlier` episodes, else that of the topics which
    are `settled` already, else that of the commands, else as first seen.
    """
    seen = {mapping: list(mapping.spec.joint_names) for mapping in mappings if mapping.flatten.joint_fields}
    jogs = [mapping for mapping in seen if mapping.decoder.type == JOINT_JOG]  # which name only the joints that move
    commanded = [joints for mapping, joints in seen.items() if mapping.spec.is_command and mapping not in jogs]

    def reorder(mapping: TopicMapping, joints: list[str], orders: Sequence[Sequence[str]]) -> None:
        for order in (*orders, *(spec.joint_names for spec in settled), earlier.get(mapping.spec.name, ()), asked):
            present = iter([joint for joint in order if joint in joints])
            joints = [next(present) if joint in order else joint for joint in joints]
        mapping.order_joints(joints)

    for mapping, joints in seen.items():
        reorder(mapping, joints, [] if mapping.spec.is_command else commanded)
    specs = [*settled, *(mapping.spec for mapping in seen)]
    states = [spec.joint_names for spec in specs if spec.role is Role.STATE and spec.joint_names]
    for jog in jogs:
        robot = next((state for state in states if set(state) & set(seen[jog])), states[0] if states else ())
        reorder(jog, list(dict.fromkeys([*robot, *seen[jog]])), [])
