"""`Samples`, and that every aligned format holds its rows."""

import json
import multiprocessing
import subprocess
import sys
import zlib
from concurrent.futures import ProcessPoolExecutor

import av
import h5py
import numpy as np
import pyarrow.parquet as pq
import pytest

from hex_flow_node_data import DataError, Dataset, Episode, Samples, evaluate, export
from hex_flow_node_data.jobs.places import Place
from hex_flow_node_data.messages.images.compression import Codecs
from tests.support import wire
from tests.support.datasets import camera, number_in, read_json, robot, video, write_takes
from tests.support.episodes import depth, stream, write_episode
from tests.support.processes import cli

CAMERA = "observation.images.head_color"


@pytest.fixture
def takes(tmp_path):
    """Frames 6 to 23 of one episode, then a whole one with a lost frame."""
    first = write_episode(tmp_path / "takes", robot() + camera(), task="cups", codecs=Codecs("h264"))
    cli("label", first, "--trim", "0.24:0.84", "--subtask", "0:0.41=reach", "--intervention", "0.51:0.61")
    frames = camera(first=100, jitter_ms=3)
    write_episode(tmp_path / "takes", robot(level=5) + frames[:9] + frames[10:], task="plates")
    return tmp_path / "takes"


def read_lerobot(folder):
    table = pq.read_table(sorted(folder.glob("data/*/*.parquet")))
    columns = {key: table[key].to_pylist() for key in ("observation.state", "action", "intervention")}
    return columns | {CAMERA: [pixels for path in sorted(folder.rglob("*.mp4")) for pixels in video(path)]}


def read_act(folder):
    paths = {"observation.state": "observations/qpos", CAMERA: "observations/images/head_color"}
    files = [h5py.File(folder / f"episode_{number}.hdf5") for number in range(2)]
    return {
        key: np.concatenate([file[paths.get(key, key)] for file in files]) for key in (*paths, "action", "intervention")
    }


def read_zarr(folder):
    def array(path):
        layout = read_json(path / ".zarray")
        chunks = sorted(path.glob("[0-9]*"), key=lambda chunk: int(chunk.name.split(".")[0]))
        data = b"".join(zlib.decompress(chunk.read_bytes()) for chunk in chunks)
        return np.frombuffer(data, layout["dtype"]).reshape(layout["shape"])

    assert array(folder / "meta/episode_ends").tolist() == [18, 48]
    return {key: array(folder / "data" / key) for key in ("observation.state", "action", "intervention", CAMERA)}


@pytest.mark.parametrize(
    "form, read, options",
    [
        ("lerobot", read_lerobot, {}),
        ("lerobot", read_lerobot, {"video_codec": "copy"}),
        ("lerobot-v2", read_lerobot, {}),
        ("act", read_act, {}),
        ("zarr", read_zarr, {}),
    ],
)
def test_every_format_holds_the_rows_of_samples_with_their_trim_and_segments(takes, tmp_path, form, read, options):
    items = list(Samples(takes))
    numbers = [*range(6, 24), *range(100, 109), 108, *range(110, 130)]
    assert [number_in(item[CAMERA]) for item in items] == numbers
    assert [row for row, item in enumerate(items) if item["intervention"]] == [8, 9, 10]
    assert [item["subtask"] for item in items] == ["reach"] * 5 + [""] * 43
    export(takes, tmp_path / "set", form, jobs=1, **options)
    columns = read(tmp_path / "set")
    assert [number_in(pixels) for pixels in columns.pop(CAMERA)] == numbers
    for key, column in columns.items():
        assert np.array_equal(column, [item[key] for item in items]), key


def test_subtasks_are_in_each_trainers_own_convention(takes, tmp_path):
    for form in ("lerobot", "lerobot-v2"):
        export(takes, tmp_path / form, form, jobs=1)
    (entries,) = pq.read_table(tmp_path / "lerobot/data/chunk-000/file-000.parquet")["language_persistent"][
        :1
    ].to_pylist()
    assert [(e["style"], e["content"], round(e["timestamp"] * 30)) for e in entries] == [
        ("subtask", "reach", 0),
        ("subtask", "", 5),
    ]
    tasks = [json.loads(line)["task"] for line in (tmp_path / "lerobot-v2/meta/tasks.jsonl").read_text().splitlines()]
    modality = read_json(tmp_path / "lerobot-v2/meta/modality.json")
    column = pq.read_table(tmp_path / "lerobot-v2/data")[modality["annotation"]["human.subtask"]["original_key"]]
    assert [tasks[number] for number in column.to_pylist()] == ["reach"] * 5 + [""] * 43
    assert modality["state"] == {"left_arm_state_jnt_pos": {"start": 0, "end": 6}}
    assert modality["video"] == {"head_color": {"original_key": CAMERA}}


def test_an_item_has_a_chunk_that_stops_at_its_episodes_end(takes):
    plain, chunked = Samples(takes), Samples(takes, action_horizon=4)
    item = chunked[16]
    assert np.array_equal(item["action"], [plain[row]["action"] for row in (16, 17, 17, 17)])
    assert item["action_is_pad"].tolist() == [False, False, True, True]
    assert (item["task"], item[CAMERA].dtype, item[CAMERA].shape) == ("cups", np.uint8, (48, 96, 3))
    assert (chunked[-1]["episode_index"], chunked[-1]["frame_index"], chunked[-1]["task"]) == (1, 29, "plates")
    assert len(Samples(Dataset(takes)[1:])) == len(Samples([takes], task="plates")) == 30


@pytest.mark.parametrize("codec", ["h264", "copy"])
def test_pictures_keep_their_levels_and_their_statistics_are_those_of_the_pixels(tmp_path, codec):
    pixels = np.zeros((48, 64, 3), np.uint8)
    pixels[:16], pixels[16:] = (250, 4, 128), (10, 204, 128)
    source = write_episode(tmp_path, robot() + stream("head_color", lambda _, t: wire.image(t, pixels), 30, 1))
    export(source, tmp_path / "set", "lerobot", video_codec=codec)
    path = next(tmp_path.rglob("*.mp4"))
    assert np.abs(video(path)[3][[4, 40], 9].astype(int) - pixels[[4, 40], 9]).max() <= 3
    for stats in (read_json(tmp_path / "set/meta/stats.json"), Samples(source).stats):
        for name, expected in (("mean", pixels.mean((0, 1))), ("std", pixels.std((0, 1))), ("q50", pixels[-1, 0])):
            assert np.array(stats[CAMERA][name]) == pytest.approx(expected.reshape(3, 1, 1) / 255, abs=0.015)
        assert np.array(stats["action"]["mean"]) == pytest.approx([100.51] * 6, abs=0.01)
    if codec == "copy":
        with av.open(str(path)) as container:
            assert bytes(next(container.demux())) == Episode(source).images("head_color").frame(0).data


def test_act_has_the_recorded_velocity_and_depth_is_warned_of_or_refused_for_lerobot(tmp_path):
    source = write_episode(tmp_path, robot() + camera() + stream("head_depth", depth, 30, 1), task="cups")
    export(source, tmp_path / "act", "act", depth=True)
    with h5py.File(tmp_path / "act/episode_0.hdf5") as file:
        assert file["observations/qvel"][3] == pytest.approx(-np.arange(6) / 7)
        assert np.array_equal(file["observations/images/head_depth"], Episode(source).images("head_depth"))
    assert "default ACT stops on" in cli("export", source, tmp_path / "v3", "--format", "lerobot", "--depth").err
    assert cli("export", source, tmp_path / "v2", "--format", "lerobot-v2", "--video", "head_depth").is_refusal("depth")


SHARED = {}


def number_at(row):
    return number_in(SHARED["samples"][row][CAMERA])


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_workers_share_samples(takes, method):
    SHARED["samples"] = samples = Samples(takes)
    expected = [number_at(row) for row in range(48)]
    with ProcessPoolExecutor(2, multiprocessing.get_context(method)) as pool:
        if method == "fork":
            assert list(pool.map(number_at, range(48))) == expected
        else:
            assert [
                number_in(item[CAMERA]) for item in pool.map(samples.__getitem__, range(48), chunksize=24)
            ] == expected


FEW_FILES = """
import resource, sys
resource.setrlimit(resource.RLIMIT_NOFILE, (48, 48))
from hex_flow_node_data import Dataset, Samples
samples = Samples(sys.argv[1], jobs=1)
assert [samples[int(end) - 1]["episode_index"] for end in samples.episode_ends] == list(range(60))
episodes = list(Dataset(sys.argv[1]))
assert all(episode.images("head_color")[0].shape == (48, 96, 3) for episode in episodes)
assert "torch" not in sys.modules and resource.getrlimit(resource.RLIMIT_NOFILE) == (48, 48)
"""


def test_more_episodes_than_may_be_open_at_once(tmp_path):
    assert subprocess.run([sys.executable, "-c", FEW_FILES, write_takes(tmp_path, 60, seconds=0.1)]).returncode == 0


def test_evaluate_takes_folders_datasets_and_chunks_and_passes_the_task(takes):
    samples, tasks = Samples(takes, action_horizon=3), []

    def policy(observation):
        item = samples[len(tasks) % 48]
        tasks.append(observation["task"])
        assert np.array_equal(observation["observation.state"], item["observation.state"])
        return item["action"] + [[0], [1], [2]]

    for source in (takes, Dataset(takes)):
        result = evaluate(source, policy)
        assert result.mae_by_step[:, 0] == pytest.approx([0, 1, 2], abs=1e-4) and result.mae.max() < 1e-4
    assert tasks[:48] == ["cups"] * 18 + ["plates"] * 30 and result.episode_index.tolist() == [0] * 18 + [1] * 30
    assert np.isnan(result.chunk_error[17, 1:]).all()


@pytest.mark.parametrize("has_read", [False, True])
def test_a_file_that_is_moved_or_replaced_under_samples_is_named_as_that(tmp_path, has_read):
    first, second, third = Dataset(write_takes(tmp_path, 3)).paths
    samples = Samples(tmp_path)
    if has_read:
        assert [number_in(samples[row][CAMERA]) for row in (0, 15)] == [0, 64]
    first.write_bytes(third.read_bytes())
    with pytest.raises(DataError, match=f"{first} has been replaced or changed since these Samples were made"):
        samples[14]
    cli("label", second, "--discard")
    if not has_read:  # an open file is followed
        with pytest.raises(DataError, match=f"{second} has been moved, discarded or deleted since"):
            samples[29]
        cli("label", second, "--restore")
    assert number_in(samples[29][CAMERA]) == 78


def test_a_file_that_is_replaced_or_deleted_behind_a_url_is_named_as_that(tmp_path):
    export(write_takes(tmp_path, 3), url := f"memory://{tmp_path.name}/up", "mcap")
    samples, (first, second, third) = Samples(url), (Place(f"{url}/episode_00000{n}.mcap") for n in (1, 2, 3))
    first.write(third.read())
    second.remove()
    for row, cause in ((0, f"{first} has been replaced"), (15, f"{second} has been moved")):
        with pytest.raises(DataError, match=cause):
            samples[row]


@pytest.mark.parametrize("horizon", [0, 2.5, 10_001, 10**9])
def test_a_horizon_past_the_limit_is_refused_before_anything_is_read(tmp_path, horizon):
    with pytest.raises(DataError, match="from 1 to 10000"):
        Samples(tmp_path / "nowhere", action_horizon=horizon)
