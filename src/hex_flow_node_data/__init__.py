"""Record, view, replay, check and export robot demonstrations. Names load on first use."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .episodes.read.dataset import Dataset
    from .episodes.read.episode import Episode
    from .errors import DataError
    from .exporting.api import export
    from .importing.ros2.convert import import_bag
    from .launch.helpers import default_data_record_node, default_data_record_test_node, default_data_replay_node
    from .messages.wire import encode
    from .policy.evaluation import evaluate
    from .recording.script import record
    from .replaying.stream import stream
    from .robot.imports import import_lerobot
    from .samples.dataset import Samples
    from .timing.causality import lineage
    from .timing.pairing import pair

_HOMES = {
    "DataError": "errors",
    "Dataset": "episodes.read.dataset",
    "Episode": "episodes.read.episode",
    "Samples": "samples.dataset",
    "default_data_record_node": "launch.helpers",
    "default_data_record_test_node": "launch.helpers",
    "default_data_replay_node": "launch.helpers",
    "encode": "messages.wire",
    "evaluate": "policy.evaluation",
    "export": "exporting.api",
    "import_bag": "importing.ros2.convert",
    "import_lerobot": "robot.imports",
    "lineage": "timing.causality",
    "pair": "timing.pairing",
    "record": "recording.script",
    "stream": "replaying.stream",
}

__all__ = [
    "DataError",
    "Dataset",
    "Episode",
    "Samples",
    "default_data_record_node",
    "default_data_record_test_node",
    "default_data_replay_node",
    "encode",
    "evaluate",
    "export",
    "import_bag",
    "import_lerobot",
    "lineage",
    "pair",
    "record",
    "stream",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_HOMES[name]}", __name__), name)


def __dir__() -> list[str]:
    return list(__all__)
