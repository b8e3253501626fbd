"""Everything that a program can be written against. `python -m tests.support.surface` prints it as JSON."""

import dataclasses
import inspect
import json
import tempfile
from importlib.metadata import distribution

import numpy as np
import typer

import hex_flow_node_data as package
from hex_flow_node_data.cli.main import app
from hex_flow_node_data.settings import nodes
from hex_flow_node_data.settings.declare import declared


def _callable(name, function):
    for position, (argument, item) in enumerate(inspect.signature(function).parameters.items()):
        place = f"at {position}" if item.kind is item.POSITIONAL_OR_KEYWORD else item.kind.description
        yield f"{name}({argument}) {place}"
        if item.default is not item.empty:
            yield f"{name}({argument}) is optional"


def _members(name, instance):
    fields = [item.name for item in dataclasses.fields(instance)] if dataclasses.is_dataclass(instance) else []
    for member in {*fields, *dir(instance)}:
        if not member.startswith("_"):
            yield f"{name}.{member}"
            if inspect.isfunction(method := getattr(type(instance), member, None)):
                yield from _callable(f"{name}.{member}", method)


def _instances(folder):
    with package.record(folder) as take:
        for number in range(3):
            ts_ns = number * 10**8
            take.log("head_color", np.zeros((8, 8, 3), "u1"), ts_ns)
            take.log("left_arm_ctrl", {"jnt_pos": [1.0]}, ts_ns, source=("head_color", ts_ns))
    episode = package.Episode(take.path)
    frames, message = episode.frames("head_color"), next(episode.messages("left_arm_ctrl"))
    return {
        "take": take,
        "Episode": episode,
        "Dataset": package.Dataset(folder),
        "topic": episode.topics["head_color"],
        "images": episode.images("head_color"),
        "frames": frames,
        "sample": frames[0],
        "message": message,
        "lineage": message.lineage,
        "pairing": package.pair([1], [1]),
        "evaluation": package.evaluate(episode, lambda _: [0]),
    }


def surface():
    names = {f"script {entry.name}" for entry in distribution("hex_flow_node_data").entry_points}
    names |= {f"extra {extra}" for extra in distribution("hex_flow_node_data").metadata.get_all("Provides-Extra")}
    for name in package.__all__:
        names |= {name, *(() if name == "DataError" else _callable(name, getattr(package, name)))}
    with tempfile.TemporaryDirectory() as folder:
        names |= {line for name, instance in _instances(folder).items() for line in _members(name, instance)}
    for name, command in typer.main.get_command(app).commands.items():
        flags = [flag for item in command.params for flag in (*item.opts, *item.secondary_opts) if flag[0] == "-"]
        names |= {f"hex-flow-data {name}", *(f"hex-flow-data {name} {flag}" for flag in flags)}
    for group in (nodes.RecordSettings, nodes.RecordTestSettings, nodes.ReplaySettings, nodes.KeyboardSettings):
        names |= {f"{group.__name__} {name.upper()}={item.default}" for name, item in declared(group).items()}
    return sorted(names)


if __name__ == "__main__":
    print(json.dumps(surface(), indent=0))
