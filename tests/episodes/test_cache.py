"""A second `check` or `Samples` does no work again, and misses no change."""

import os
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import hex_flow_node_data
from hex_flow_node_data import DataError, Dataset, Samples, import_bag
from hex_flow_node_data.episodes.folder.cache import CACHE_FOLDER
from hex_flow_node_data.episodes.read.catalog import Catalog
from tests.support.bags import robot_messages, write_bag
from tests.support.console import Console
from tests.support.datasets import camera, robot, write_takes
from tests.support.episodes import write_episode
from tests.support.processes import DATA, cli

ROBOT = "parts: {arm: {state: left_arm_state.jnt_pos, command: left_arm_ctrl.jnt_pos}}\n"


@pytest.fixture
def takes(tmp_path):
    """With a robot file, so that no draft reads any of them."""
    (write_takes(tmp_path / "takes", 2) / "robot.yml").write_text(ROBOT)
    return tmp_path / "takes"


@pytest.fixture
def openings(monkeypatch):
    paths, real = [], Catalog.__init__
    monkeypatch.setattr(Catalog, "__init__", lambda self, path, *rest: paths.append(path) or real(self, path, *rest))
    return paths


def answers(takes, recipe=None, *options):
    try:
        samples = Samples(takes, recipe, jobs=1)
        items = [{key: np.asarray(value).tolist() for key, value in item.items()} for item in samples]
        rows = samples.names, samples.recipe, items
    except DataError as error:
        rows = str(error)
    return cli("check", takes, "--json", "--jobs", 1, *options).out, rows


def without_cache(takes, *arguments):
    shutil.rmtree(takes / CACHE_FOLDER)
    return answers(takes, *arguments)


def test_the_second_time_opens_no_episode_and_gives_the_same(takes, openings):
    write_episode(takes, robot(0.5) + camera(hz=20, seconds=0.5))  # which is resampled
    cli("label", takes / "episode_000001.mcap", "--subtask", "0:0.2=reach", "--intervention", "0.1:0.3")
    first = answers(takes)
    openings.clear()
    assert answers(takes) == first and len(first[1][2]) > 40 and openings == []


@pytest.mark.slow
@pytest.mark.parametrize("source", ["bag", "release_387c3c7/demo.mcap", "format_1/flatbuffer.mcap"])
def test_other_kinds_of_episode_come_back_from_the_cache_alike(tmp_path, source):
    (takes := tmp_path / "takes").mkdir()
    if source == "bag":
        import_bag(write_bag(tmp_path / "bag", robot_messages()), takes)
    else:
        shutil.copy(DATA / source, takes)
    first = answers(takes)
    kept = {path: path.stat().st_ino for path in (takes / CACHE_FOLDER).iterdir()}
    assert {".outline", ".verdict", ".samples-0"} <= {path.suffix for path in kept}
    assert answers(takes) == first and kept == {path: path.stat().st_ino for path in kept}


def damage_in_place(takes):
    """Its size, its time of writing and its summary stay."""
    path = takes / "episode_000001.mcap"
    status, (offset, length, _) = path.stat(), Dataset(path)[0].images("head_color").addresses.blocks[4]
    with path.open("r+b") as file:
        file.seek(offset + length // 2)
        file.write(b"damage")
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


def retype_labels(takes):
    path = takes / "episode_000001.labels.json"
    status = path.stat()
    path.write_text(path.read_text().replace("0.45", "0.25"))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


CHANGES = {
    "damage": damage_in_place,
    "another file": lambda takes: (takes / "episode_000002.mcap").replace(takes / "episode_000001.mcap"),
    "labels": retype_labels,
    "no labels": lambda takes: (takes / "episode_000001.labels.json").unlink(),
    "robot": lambda takes: (takes / "robot.yml").write_text(ROBOT.replace("arm:", "leg:")),
    "no robot": lambda takes: (takes / "robot.yml").unlink(),
    "recipe": lambda takes: (takes.parent / "recipe.yml").write_text("fps: 10"),
}


@pytest.mark.parametrize("change", CHANGES)
def test_no_change_is_missed(takes, change):
    cli("label", takes / "episode_000001.mcap", "--trim", "0.1:0.45")
    (recipe := takes.parent / "recipe.yml").write_text("fps: 15")
    arguments = recipe, "--recipe", recipe
    before = answers(takes, *arguments)
    CHANGES[change](takes)
    after = answers(takes, *arguments)
    assert after[0] != before[0] and after[1] != before[1] and after == without_cache(takes, *arguments)


def test_another_threshold_is_judged_anew(takes, openings):
    answers(takes)
    openings.clear()
    cli("check", takes, "--jobs", 1, "--held-share", 0.5)
    assert len(openings) == 2


@pytest.mark.slow
def test_other_source_code_under_the_same_version_is_judged_anew(takes, tmp_path):
    package = shutil.copytree(Path(hex_flow_node_data.__file__).parent, tmp_path / "other/hex_flow_node_data")
    verdicts = package / "quality/verdicts.py"
    command = [sys.executable, "-m", "hex_flow_node_data", "check", takes, "--json", "--jobs", "1"]
    assert b'"It gives' in subprocess.run(command, cwd=package.parent, capture_output=True).stdout
    verdicts.write_text(verdicts.read_text().replace("It gives", "It yields"))
    assert b'"It yields' in subprocess.run(command, cwd=package.parent, capture_output=True).stdout


class Touches:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (self.path, "w")


def test_entries_that_are_cut_damaged_or_foreign_are_worked_out_again(takes, tmp_path):
    first, foreign = answers(takes), pickle.dumps(Touches(tmp_path / "ran"))
    for spoil in (lambda data: data[:-9], lambda data: data[:-9] + b"\1" * 9, lambda _: b"", lambda _: foreign):
        for path in (takes / CACHE_FOLDER).iterdir():
            path.write_bytes(spoil(path.read_bytes()))
        assert answers(takes) == first
    assert not (tmp_path / "ran").exists()


def test_a_misspelt_label_is_still_warned_of(takes):
    answers(takes)
    (takes / "episode_000001.labels.json").write_text('{"outcom": "success"}')
    assert "'outcom' is no label" in cli("check", takes, "--jobs", 1).err


@pytest.mark.slow
def test_check_has_the_consoles_verdicts_and_the_console_sees_damage_that_keeps_a_files_time(takes, openings):
    with Console(takes) as console:
        before = [row["verdict"] for row in console.checked_rows()]
    checked = cli("check", takes, "--json", "--jobs", 1).out
    assert len(openings) == 2  # for their outlines
    assert checked == without_cache(takes)[0]
    with Console(takes) as console:
        console.checked_rows()
    damage_in_place(takes)
    with Console(takes) as console:
        assert [row["verdict"] for row in console.checked_rows()] == ["unfit", before[1]] != before
