import numpy as np
import pytest

from hex_flow_node_data import DataError, Samples, export
from tests.support.arm import FPS, demonstrate
from tests.support.processes import cli


def test_each_intervention_becomes_an_episode_and_can_be_added_to_the_demonstrations(tmp_path):
    demonstrate(tmp_path / "takes", 1)
    helped, _ = demonstrate(tmp_path / "rollouts"), demonstrate(tmp_path / "rollouts", 1.5)
    assert cli("label", helped, "--intervention", "1:1.5", "--intervention", "2:3.5", "--trim", "0:3").code == 0
    whole, corrections = Samples(helped), Samples(tmp_path / "rollouts", interventions="only")
    assert corrections.episode_ends.tolist() == [FPS // 2, FPS // 2 + FPS]
    actions = [row["action"] for row in map(whole.__getitem__, range(len(whole))) if row["intervention"]]
    assert np.array_equal([corrections[index]["action"] for index in range(len(corrections))], actions)

    export(tmp_path / "takes", tmp_path / "set", "zarr")
    for added in (2, 0):
        done = cli("export", tmp_path / "rollouts", tmp_path / "set", "--append", "--interventions", "only", "--json")
        assert (done.json["added"], [row["frames"] for row in done.json["episodes"][1:]]) == (added, [10, 20])
        assert "warning" not in done.err.replace("warning: 2 of 2 episodes have no task", "")


def test_what_has_no_interventions_to_cut_out_is_refused(tmp_path):
    take = demonstrate(tmp_path / "takes", 1)
    with pytest.raises(DataError, match="no episode has an intervention"):
        Samples(take, interventions="only")
    assert cli("export", take, tmp_path / "set", "--format", "npz", "--interventions", "only").is_refusal("whole")
    assert cli("export", take, tmp_path / "set", "--format", "act", "--interventions", "no").is_refusal("expected only")


def test_an_append_knows_an_intervention_by_its_time_and_those_that_overlap_are_one(tmp_path):
    take = demonstrate(tmp_path / "takes")
    cli("label", take, "--intervention", "2:2.6", "--intervention", "2.4:3")
    export(take, tmp_path / "set", "zarr", interventions="only")
    cli("label", take, "--intervention", "1:1.5", "--intervention", "2.9:3.2", "--intervention", "0.51:0.52")
    done = cli("export", take, tmp_path / "set", "--append", "--json")
    assert [episode["frames"] for episode in done.json["episodes"]] == [FPS, FPS // 2]
    assert "intervention_1.mcap: it lasts under" in done.err and "intervention_3.mcap has another start or" in done.err
