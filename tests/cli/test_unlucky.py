"""Commands on a real file system that is full or read-only, and commands that are killed."""

import resource
import signal
import subprocess
import sys
import time
from contextlib import contextmanager

import pytest

from hex_flow_node_data import Dataset
from hex_flow_node_data.episodes.labels import edits
from hex_flow_node_data.exporting.formats import FORMATS
from tests.support.datasets import digests, write_takes
from tests.support.disks import Disk
from tests.support.processes import Process, cli


@pytest.fixture
def disk(tmp_path):
    with Disk(tmp_path / "disk") as disk:
        yield disk


def labelled_takes(folder):
    cli("label", write_takes(folder, 2), "--quality", 4)
    return Dataset(folder).paths[0]


def qualities(folder):
    return [episode.labels.get("quality") for episode in Dataset(folder)]


@contextmanager
def no_file_may_grow():
    """As on a full disk, files can still be moved. For commands that resolve paths, which leads out of a `Disk`."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.parametrize("option", ["--discard", "--redo"])
def test_a_discard_that_the_history_has_no_room_for_is_refused(tmp_path, option):
    take = labelled_takes(tmp_path)
    for step in ("--discard", "--undo"):
        cli("label", take, step)
    before = digests(tmp_path)
    with no_file_may_grow():
        result = cli("label", take, option)
    assert result.is_refusal("episode_000001.labels.json: File too large") and digests(tmp_path) == before


def test_undo_does_not_reach_past_a_discard_that_the_recorder_had_no_room_to_note(tmp_path):
    take = labelled_takes(tmp_path)
    time.sleep(0.02)  # files take their times from a coarse clock
    with no_file_may_grow():
        edits.discard(take)
    assert cli("label", tmp_path, "--undo").is_refusal("episode_000001.mcap was discarded last", "--restore")
    cli("label", take, "--restore")
    assert qualities(tmp_path) == [4, 4]


STOPPED = """
import os, signal, sys
from hex_flow_node_data.cli.main import main
number, count, seen = int(sys.argv.pop(1)), int(sys.argv.pop(1)), []
def stop(event, arguments):
    if event in ("os.rename", "os.link", "os.remove") and "episode_" in str(arguments[0]):
        seen.append(event)
        if len(seen) == count:
            signal.raise_signal(number)
sys.addaudithook(stop)
main()
"""


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
@pytest.mark.parametrize("count", [2, 3, 4])
def test_undo_after_a_discard_that_was_stopped_at_any_step_keeps_the_earlier_labels(tmp_path, number, count):
    take = labelled_takes(tmp_path)
    command = [sys.executable, "-c", STOPPED, f"{number:d}", str(count), "label", take, "--discard"]
    assert subprocess.run(command, capture_output=True).returncode in (130, -number)
    assert cli("label", tmp_path, "--undo").out.startswith("undid discard")
    assert qualities(tmp_path) == [4, 4]


def test_a_move_that_is_refused_leaves_no_history(tmp_path):
    take = labelled_takes(tmp_path)
    (tmp_path / "discarded").touch()
    before = digests(tmp_path)
    assert cli("label", take, "--discard").is_refusal("discarded") and digests(tmp_path) == before


@pytest.mark.slow
@pytest.mark.parametrize("room", [0, 12_288])
@pytest.mark.parametrize("form", FORMATS)
def test_an_export_to_a_full_disk_names_the_place_and_goes_on_once_there_is_room(tmp_path, disk, form, room):
    arguments = "export", write_takes(tmp_path / "takes", 2), disk.folder / "set", "--format", form, "--jobs", 1
    disk.fill(room)
    refusal = cli(*arguments).err.splitlines()[-1]
    assert refusal.startswith(f"error: {disk.folder}/set") and refusal.endswith(": No space left on device")
    disk.empty()
    assert "exported 2 episodes" in cli(*arguments).out


def test_other_commands_name_the_place_that_is_full_and_keep_the_robot_file(tmp_path):
    cli("robot", takes := write_takes(tmp_path / "takes", 1))
    before = digests(takes)
    with no_file_may_grow():
        results = cli("robot", takes, "--overwrite"), cli("report", takes, "--out", tmp_path / "page", "--jobs", 1)
    assert results[0].is_refusal("robot.yml: File too large") and results[1].is_refusal("page: File too large")
    assert digests(takes) == before


@pytest.mark.parametrize("mishap", [Disk.fill, Disk.make_read_only])
def test_a_folder_that_takes_no_cache_is_checked_and_exported_all_the_same(tmp_path, disk, mishap):
    write_takes(disk.folder, 2)
    mishap(disk)
    before = digests(disk.folder)
    result = cli("check", disk.folder, "--jobs", 1)
    assert "of 2 episodes pass" in result.out and not result.err
    assert "exported 2" in cli("export", disk.folder, tmp_path / "set", "--format", "zarr", "--jobs", 1).out
    assert digests(disk.folder) == before


@pytest.mark.slow
def test_trimming_shows_its_progress_on_a_terminal(tmp_path):
    process = Process("hex-flow-data", "label", write_takes(tmp_path, 3), "--trim", "auto", terminal=True)
    assert process.wait() == 0 and "reading" in process.output and "3/3" in process.output
