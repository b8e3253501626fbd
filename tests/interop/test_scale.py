"""Exports on a real Dask cluster, and to a real S3 server."""

import json
import signal
import socket
import sys
from contextlib import closing, suppress

import pytest

from hex_flow_node_data import export
from tests.support.datasets import camera, digests, robot, write_takes
from tests.support.episodes import write_episode
from tests.support.peers import peer
from tests.support.processes import BIN, cli, free_port, until

QUIET = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")
# Dask's own command, in an interpreter that cannot import this package.
DASK_ALONE = "import sys; sys.modules['hex_flow_node_data'] = None; from dask.__main__ import main; main()"


def start_scheduler(desk, dask=("dask",)):
    port = free_port()
    desk.run(*dask, "scheduler", "--port", port, *QUIET).expect("Scheduler at", 60)
    return f"tcp://127.0.0.1:{port}"


@pytest.fixture
def cluster(bare_desk, tmp_path):
    address = start_scheduler(bare_desk)
    command = ("dask", "worker", address, "--nthreads", 1, "--no-nanny", "--local-directory", tmp_path, *QUIET)
    workers = [bare_desk.run(*command) for _ in range(2)]
    for worker in workers:
        worker.expect("Registered to")
    return address, workers


def test_a_cluster_gives_the_same_dataset_also_when_a_worker_is_killed(cluster, bare_desk, tmp_path):
    (address, workers), takes = cluster, tmp_path / "source"
    for number in range(8):
        write_episode(takes, robot(20, number) + camera(seconds=20, size=(192, 96)), flush_s=2, task="cups")
    export(takes, tmp_path / "alone", "lerobot", jobs=1)
    export(takes, tmp_path / "together", "lerobot", scheduler=address)
    assert digests(tmp_path / "together") == digests(tmp_path / "alone")
    assert cli("check", takes, "--json", "--scheduler", address).json == cli("check", takes, "--json").json

    process = bare_desk.run(
        "hex-flow-data", "export", takes, tmp_path / "hit", "--format", "lerobot", "--scheduler", address
    )
    until(lambda: list(tmp_path.glob("hit/INCOMPLETE/*.receipt")))
    workers[0].stop(signal.SIGKILL)
    assert not (tmp_path / "hit/export.json").exists()
    assert process.wait() == 0, process.output
    assert digests(tmp_path / "hit") == digests(tmp_path / "alone")


def test_a_scheduler_that_does_not_answer_is_named(episode_path):
    with closing(socket.socket()) as ours:
        ours.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{ours.getsockname()[1]}"
        assert cli("check", episode_path, "--scheduler", address).is_refusal(address)


@pytest.mark.parametrize(
    "dask, words", [((sys.executable, "-c", DASK_ALONE), "lacks hex_flow_node_data"), (("dask",), "has no workers")]
)
def test_a_scheduler_that_cannot_work_gets_one_line(bare_desk, episode_path, tmp_path, dask, words):
    address = start_scheduler(bare_desk, dask)
    command = ("export", episode_path, tmp_path / "set", "--format", "act", "--scheduler", address)
    process = bare_desk.run("hex-flow-data", *command)
    assert process.wait() == 2, process.output
    (line,) = process.output.splitlines()
    assert address in line and words in line and not (tmp_path / "set").exists()


S3 = """
import hashlib, json, sys, fsspec
system = fsspec.filesystem("s3")
if not system.exists("takes"):
    system.mkdir("takes")
    system.pipe("takes/probe", b"writable")
found = system.find("takes/day", detail=True)
digest = lambda name: hashlib.sha256(system.cat_file(name)).hexdigest()
print("files", json.dumps({n[10:]: [digest(n), str(entry["LastModified"])] for n, entry in found.items()}))
"""


KEYS = {"AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": "test", "AWS_EC2_METADATA_DISABLED": "true"}
KEYS |= {"AWS_ENDPOINT_URL": "http://127.0.0.1:8333", "NO_PROXY": "*", "no_proxy": "*"}


@pytest.fixture
def stored(network, tmp_path):
    """Starts SeaweedFS, which opens many ports and so gets a network of its own. Gives what lists its files."""
    (tmp_path / "store").mkdir()
    weed = (
        peer("seaweedfs") / "bin/weed",
        "server",
        "-s3",
        "-ip=127.0.0.1",
        "-dir=store",
        "-master.volumeSizeLimitMB=64",
    )
    server = network.run(*weed, "-volume.preStopSeconds=0", cwd=tmp_path, **KEYS)
    server.expect("S3 API Server", 120)

    def stored():
        process = network.run(sys.executable, "-c", S3, **KEYS)
        with suppress(ValueError, IndexError):
            return process.wait() == 0 and [json.loads(process.output.split("files ")[1])]

    until(stored, 120)
    return stored


def test_an_upload_survives_an_interruption(network, stored, tmp_path):
    takes = write_takes(tmp_path / "takes", 60)
    command = (BIN / "hex-flow-data", "export", takes, "s3://takes/day", "--format", "mcap", "--jobs", 1)
    first = network.run(*command, terminal=True, **KEYS)
    first.expect(r"exporting.*[1-3]\d/60", 120)
    first.stop(signal.SIGKILL)
    (before,) = stored()
    assert "export.json" not in before and "episode_000060.mcap" not in before

    second = network.run(*command, **KEYS)
    assert second.wait(120) == 0 and "episodes are there from an earlier run" in second.output, second.output
    (after,) = stored()
    assert after["episode_000001.mcap"] == before["episode_000001.mcap"]
    assert after.pop("export.json")[1] >= max(time for _, time in after.values())
    assert {name: digest for name, (digest, _) in after.items()} == digests(takes)
    back = network.run(BIN / "hex-flow-data", "export", "s3://takes/day", tmp_path / "back", "--format", "npz", **KEYS)
    assert back.wait(120) == 0 and len(list(tmp_path.glob("back/*/video.mp4"))) == 60, back.output


PATTERN = """
import sys
from hex_flow_node_data import Dataset, export
monday, tuesday = sys.argv[1:]
export(monday, "s3://takes/day/run1", "mcap", jobs=1)
for form in ("zarr", "mcap"):
    export(monday, "s3://takes/day/run[1]", form, overwrite=True, jobs=1)
    assert export(tuesday, "s3://takes/day/run[1]", append=True, jobs=1)["added"] == 1
print("tasks", [episode.task for episode in Dataset("s3://takes/day/run[1]")])
"""


def test_a_folder_named_like_a_pattern_is_overwritten_and_appended_to(network, stored, tmp_path):
    monday, tuesday = (
        write_episode(tmp_path / name, robot(0.2) + camera(seconds=0.2), task=name) for name in ("monday", "tuesday")
    )
    process = network.run(sys.executable, "-c", PATTERN, monday, tuesday, **KEYS)
    assert process.wait(180) == 0 and "tasks ['monday', 'tuesday']" in process.output, process.output
    (files,) = stored()
    assert sorted(files) == [
        "run1/episode_000001.mcap",
        "run1/export.json",
        "run[1]/episode_000001.mcap",
        "run[1]/export.json",
        "run[1]/tuesday/episode_000001.mcap",
    ]
    assert files["run[1]/tuesday/episode_000001.mcap"][0] == digests(tuesday.parent)[tuesday.name]
