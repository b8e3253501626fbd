"""Messages that never reached the recorder: when they deserve a warning, and what to do about them."""

from collections.abc import Iterable
from typing import NamedTuple

from ...messages.spec import Origin, Role, TopicSpec

# Any publisher misses a tick now and then, so an estimate below this share is shown but raises no warning.
_NOTABLE_SHARE = 0.005
_NOTABLE_COUNT = 3

_REMEDIES = {
    Origin.ZENOH: "unless a publisher skipped them or the log shows an outage, raise ulimit -l for all nodes, "
    "or use the router of hex-flow-data launch",
    Origin.ROS2: "publish with reliable QoS and a deeper history, and give a camera's node larger buffers, "
    "in Fast DDS with FASTDDS_BUILTIN_TRANSPORTS='DEFAULT?sockets_size=8MB'",
}


class Loss(NamedTuple):
    spec: TopicSpec
    received: int
    counted: int  # by its source
    estimated: int  # from its stamps

    @property
    def is_notable(self) -> bool:
        return self.counted > 0 or self.estimated >= max(_NOTABLE_COUNT, _NOTABLE_SHARE * self.received)


def loss_warning(losses: Iterable[Loss]) -> str | None:
    """One line for all topics, with the remedy."""
    if not (notable := [loss for loss in losses if loss.is_notable]):
        return None
    amounts = (f"{loss.counted or f'about {loss.estimated}'} of {loss.spec.name}" for loss in notable)
    remedies = dict.fromkeys(_REMEDIES[loss.spec.origin] for loss in notable)
    return f"messages never arrived: {', '.join(amounts)}; {'; '.join(remedies)}"


def has_rhythm(spec: TopicSpec, hz: float | None = None) -> bool:
    """Whether a gap in its stamps can mean loss. Commands, buttons and logged topics pause as they please.

    `hz` is its declared rate, which makes a sensor of any topic but a command.
    """
    is_declared = bool(hz) and not spec.is_command
    is_sensor = spec.is_image or spec.role is Role.STATE or spec.on_change is False or is_declared
    return is_sensor and not spec.on_change and spec.origin is not Origin.LOG
