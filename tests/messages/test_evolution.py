from dataclasses import replace

import pytest

from hex_flow_node_data.messages.flatbuffers.evolution import grade
from hex_flow_node_data.messages.flatbuffers.reflection import parse_schema
from hex_flow_node_data.messages.topics import builtin_names, builtin_table
from tests.support.processes import DATA

CTRL = builtin_table("HexGripCtrl")


def with_fields(fields):
    return replace(CTRL, objects={CTRL.full_name: replace(CTRL.objects[CTRL.full_name], fields=tuple(fields))})


def changed(target, **changes):
    return with_fields(replace(item, **changes) if item.name == target else item for item in CTRL.fields)


@pytest.mark.parametrize("name", sorted(builtin_names() | {p.stem for p in (DATA / "released_schemas").iterdir()}))
def test_msgs_still_reads_every_released_schema(name):
    released = parse_schema((DATA / f"released_schemas/{name}.bfbs").read_bytes())
    result = grade(released, builtin_table(name))
    assert result.breaks == []
    assert [notice for notice in result.notices if "newer than this build" in notice] == [], "deprecate, never remove"


@pytest.mark.parametrize(
    ("current", "words"),
    [
        (changed("grip_force", type="float32"), "HexGripCtrl.grip_force was float64 and is now float32"),
        (changed("grip_force", vector=True), "is now [float64]"),
        (changed("grip_force", name="force"), "which now holds force"),
        (changed("lim_err", default=1.0), "default"),
        (changed("ctrl_mode", enum={"mit": 0, "comp": 1, "pos": 3, "tau": 2, "force": 4}), "pos was 2 and is now 3"),
        (
            with_fields(replace(f, slot=n) for n, f in enumerate(CTRL.fields[:2] + CTRL.fields[3:])),
            "HexGripCtrl.jnt_pos",
        ),
    ],
)
def test_a_change_that_would_misread_a_field_breaks(current, words):
    assert words in grade(CTRL, current).breaks[0]


@pytest.mark.parametrize(
    ("recorded", "current", "words"),
    [
        (with_fields(CTRL.fields[:-1]), CTRL, "lim_err was added after"),
        (CTRL, with_fields(CTRL.fields[:-1]), "lim_err is newer"),
        (CTRL, changed("mit_tau", deprecated=True), "mit_tau is deprecated"),
    ],
)
def test_appending_or_deprecating_gets_one_notice(recorded, current, words):
    result = grade(recorded, current)
    assert result.breaks == []
    assert [words in notice for notice in result.notices] == [True]
