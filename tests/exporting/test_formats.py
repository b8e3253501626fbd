import av
import h5py
import numpy as np
import pyarrow.parquet as pq
import pytest

from hex_flow_node_data import DataError, Episode, export, lineage
from tests.support import wire
from tests.support.datasets import camera, digests, number_in, read_json, robot, video, write_takes
from tests.support.episodes import START_NS, depth, stream, write_episode
from tests.support.processes import DATA, cli


def changing():
    states = stream("right_arm_state", lambda n, t: wire.arm_state(t, 6 + n // 5), 10, 1)
    return states + camera("side_color", seconds=0.5) + camera("side_color", seconds=0.5, start_s=0.5, size=(48, 48))


def test_hdf5_holds_every_field_at_its_own_rate_and_exact_depth(tmp_path):
    messages = robot() + camera(size=(97, 49)) + stream("head_depth", depth, 5, 1) + changing()
    source = Episode(write_episode(tmp_path, [*messages, ("notes", START_NS, b"\0hi")], task="é cups"))
    summary = export(source.path, tmp_path / "set", "hdf5")
    with h5py.File(tmp_path / "set/episode_000001.hdf5") as file:
        for name, column in source.arrays("left_arm_state").items():
            assert np.array_equal(file["left_arm_state"][name], column)
        assert [number_in(pixels) for pixels in file["head_color/images"]] == list(range(30))
        assert np.array_equal(file["head_depth/images"], source.images("head_depth"))
        assert file["notes/data"][0].tobytes() == b"\0hi"
        assert (file.attrs["task"], file.attrs["format_version"], file.attrs["ended"]) == ("é cups", 1, "stopped")
        assert "side_color" not in file and "side_color" in file.attrs["skipped_topics"]
    assert summary["episodes"][0]["skipped_topics"].keys() == {"right_arm_state", "side_color"}


def test_npz_puts_the_cameras_side_by_side_at_the_rate_of_the_one_with_most_frames(tmp_path):
    cameras = camera("z_color", 25, size=(96, 61)) + camera("a_color", 12.5, 1.04, first=100, size=(121, 30))
    source = Episode(write_episode(tmp_path, robot() + cameras + changing()[:-8] + stream("head_depth", depth, 5, 1)))
    export(source.path, tmp_path / "set", "npz", max_hold_s=1)
    folder = tmp_path / "set/episode_000001"
    sensors, actions = (np.load(folder / name, allow_pickle=False) for name in ("sensors.npz", "actions.npz"))
    assert np.array_equal(sensors["left_arm_state/_t_ns"], source.arrays("left_arm_state")["ts_ns"])
    assert np.array_equal(actions["left_arm_ctrl/jnt_pos"], source.arrays("left_arm_ctrl")["jnt_pos"])
    assert read_json(folder / "metadata.json")["skipped_topics"].keys() == {
        "right_arm_state",
        "side_color",
        "head_depth",
    }
    frames = video(folder / "video.mp4")
    assert frames[0].shape == (62, 218, 3) and frames[0][40:, :112].max() < 20
    assert [number_in(pixels[:, 121:217]) for pixels in frames] == list(range(25))
    assert [number_in(pixels[:, :121]) for pixels in frames] == [100 + number // 2 for number in range(25)]
    with av.open(str(folder / "video.mp4")) as container:
        assert container.streams.video[0].average_rate == 25


def test_npz_of_one_frame_has_10_fps_and_says_so(tmp_path):
    path = write_episode(tmp_path, robot() + camera()[:1] + camera("b_color"))
    result = cli("export", path, tmp_path / "set", "--format", "npz", "--camera", "head_color")
    assert "10 fps" in result.err and len(video(tmp_path / "set/episode_000001/video.mp4")) == 1


@pytest.mark.parametrize("form", ["hdf5", "npz", "mcap"])
def test_statistics_come_from_the_training_part(tmp_path, form):
    summary = export(write_takes(tmp_path / "takes", 4), tmp_path / "set", form, val_fraction=0.25, jobs=1)
    training = [Episode(row["source"]) for row in summary["episodes"] if row["split"] == "train"]
    values = np.concatenate([episode.arrays("left_arm_state")["jnt_pos"] for episode in training])
    stats = read_json(tmp_path / "set/stats.json")["left_arm_state/jnt_pos"]
    assert len(training) == 3
    for name in ("mean", "std", "min", "max"):
        assert stats[name] == pytest.approx(getattr(values, name)(axis=0))


def test_mcap_is_an_exact_copy_with_its_labels_and_a_damaged_source_is_named(tmp_path, episode_path):
    cli("label", episode_path, "--outcome", "success")
    export(episode_path.parent, tmp_path / "set", "mcap")
    assert (tmp_path / "set" / episode_path.name).read_bytes() == episode_path.read_bytes()
    assert Episode(tmp_path / "set" / episode_path.name).outcome == "success"
    data = bytearray(episode_path.read_bytes())
    data[len(data) // 2] ^= 0xFF
    episode_path.write_bytes(data)
    assert cli("export", episode_path, tmp_path / "other", "--format", "mcap").is_refusal(str(episode_path), "damaged")


@pytest.mark.parametrize("codec", ["h264", "png", "raw"])
def test_mcap_is_reencoded_there_and_back_without_changing_a_value(tmp_path, codec):
    odd = ("left_arm_ctrl", START_NS + 2 * 10**9, wire.arm_ctrl(7), lineage("head_color", START_NS, 4))
    source = Episode(write_episode(tmp_path, [*robot(), *camera(), odd], task="cups"))
    export(source.path, tmp_path / "a", "mcap", color_codec=codec, state_format="flatbuffer")
    export(tmp_path / "a", tmp_path / "b", "mcap", color_codec="jpeg", state_format="json")
    assert len(set(digests(tmp_path).values())) == 5
    for folder in "ab":
        copy = Episode(tmp_path / folder / source.path.name)
        assert copy.manifest == source.manifest
        assert [number_in(pixels) for pixels in copy.images("head_color")] == list(range(30))
        for topic in source.topics:
            np.testing.assert_equal(copy.arrays(topic), source.arrays(topic))
        assert list(copy.messages("left_arm_ctrl"))[-1].lineage.command_id == 4


@pytest.mark.parametrize("form, options", [("hdf5", {}), ("npz", {}), ("mcap", {"state_format": "flatbuffer"})])
def test_the_published_recorders_files_export(tmp_path, form, options):
    assert len(export(DATA / "legacy", tmp_path / "set", form, jobs=1, **options)["episodes"]) == 2


def test_shared_events_correct_a_camera_in_every_format_that_aligns(tmp_path):
    source = write_episode(tmp_path, robot() + camera(seconds=0.5))
    (tmp_path / "events.json").write_text(f'{{"head_color": [[{START_NS}, {START_NS + 200_000_000}]]}}')
    for format in ("lerobot", "hdf5", "npz"):
        result = cli("export", source, tmp_path / format, "--format", format, "--events", tmp_path / "events.json")
        assert result.code == 0
    with h5py.File(tmp_path / "hdf5/episode_000001.hdf5") as file:
        first_ns = file["head_color/aligned_ns"][0]
        assert (first_ns - file["left_arm_state/aligned_ns"][0], file["head_color/ts_ns"][0]) == (25e7, START_NS)
    assert read_json(tmp_path / "npz/episode_000001/metadata.json")["video"]["frame_aligned_ns"][0] == first_ns
    (rows,) = (tmp_path / "lerobot/data").rglob("*.parquet")
    assert pq.read_table(rows)["observation.state"][0][0].as_py() == pytest.approx(0.2, abs=0.006)
    with pytest.raises(DataError, match="did you mean 'head_color'"):
        export(source, tmp_path / "other", "npz", events={"head_colour": [(1, 2)]})


def test_a_depth_range_without_depth_is_refused(tmp_path):
    source = write_episode(tmp_path, robot())
    assert cli("export", source, tmp_path / "set", "--format", "lerobot", "--depth-max-m", 8).is_refusal(
        "needs --depth"
    )
