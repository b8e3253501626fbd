"""Recovery that is killed or overtaken, and files that need more than a copy."""

import io
import itertools
import os
import shutil
import signal
import struct
import subprocess
import sys
import zlib

import numpy as np
import pytest
from mcap.reader import make_reader

from hex_flow_node_data import Dataset, Episode
from hex_flow_node_data.episodes.folder.names import claim_next
from hex_flow_node_data.episodes.labels import edits
from hex_flow_node_data.episodes.manifest import new_manifest
from hex_flow_node_data.episodes.read import frame_index
from hex_flow_node_data.episodes.recovery import repair
from hex_flow_node_data.episodes.writer import EpisodeWriter, Output, all_or_nothing
from hex_flow_node_data.errors import MalformedError
from hex_flow_node_data.messages.images import frames, png
from hex_flow_node_data.messages.images.compression import Codecs
from hex_flow_node_data.messages.spec import Decoding, Role, TopicSpec
from hex_flow_node_data.messages.stored import Stored, json_encoding, store_frame
from tests.support import bags, wire
from tests.support.desk import File
from tests.support.episodes import colour, desk_messages, stream, write_episode
from tests.support.processes import BIN, cli

KILLED_AT_STEP = """
import os, pathlib, signal, sys
from hex_flow_node_data.episodes.recovery.repair import recover
from hex_flow_node_data.episodes.manifest import package_version
package_version()
def watch(event, _):
    global steps
    if event in ("os.rename", "os.link", "os.remove") and (steps := steps - 1) < 0:
        os.kill(os.getpid(), signal.SIGKILL)
for line in sys.stdin:  # forks, since starting Python for each step takes long
    step, path = line.split()
    if not os.fork():
        steps = int(step)
        sys.addaudithook(watch)
        recover(pathlib.Path(path))
        os._exit(0)
    print(os.waitstatus_to_exitcode(os.wait()[1]), flush=True)
"""


def cut(episode, suffix=".partial"):
    data = episode.read_bytes()
    episode.unlink()
    (path := episode.with_name(episode.name + suffix)).write_bytes(data[: len(data) * 3 // 4])
    return path


def damage_chunk(path, topic, number):
    data = bytearray(path.read_bytes())
    summary = make_reader(io.BytesIO(data)).get_summary()
    (channel,) = (channel.id for channel in summary.channels.values() if channel.topic == topic)
    chunk = [chunk for chunk in summary.chunk_indexes if channel in chunk.message_index_offsets][number]
    data[chunk.chunk_start_offset + chunk.chunk_length - 20] ^= 0xFF
    path.write_bytes(data)


@pytest.mark.parametrize("suffix, discarded", [(".partial", False), (".partial", True), ("", False)])
def test_a_kill_at_any_step_neither_hides_nor_doubles_the_take(episode_path, tmp_path, suffix, discarded):
    take = cut(episode_path, suffix)
    mark = {"start_s": 0.2, "end_s": None, "kind": "subtask", "text": "pour"}
    edits.save_take(take, {"outcome": "success", "segments": [mark]}, discarded=discarded)
    with subprocess.Popen([sys.executable, "-c", KILLED_AT_STEP], stdin=-1, stdout=-1, text=True) as killer:
        for step in itertools.count():
            folder = shutil.copytree(take.parent, tmp_path / str(step))
            print(step, folder / take.name, file=killer.stdin, flush=True)
            code = int(killer.stdout.readline())
            home = folder / "discarded" if discarded else folder
            assert any(path.exists() for path in (folder / take.name, home / episode_path.name)), step
            cli("recover", folder)
            (episode,) = Dataset(home)
            assert not list(folder.glob("*.partial")) and len(list(folder.glob("*.mcap"))) == (not discarded)
            assert episode.outcome == "success" and "whatever followed" in episode.manifest["reason"]
            assert episode.labels["segments"] == [mark | {"end_s": episode.duration_s}]
            assert (folder / "damaged" / take.name).read_bytes() == take.read_bytes()
            if code != -signal.SIGKILL:
                break
    assert code == 0 and step >= 3


def test_a_take_that_an_earlier_release_hid_comes_back(episode_path):
    take = cut(episode_path)
    repair.recover(take).path.rename(take.with_name(f".{episode_path.name}.recovering"))
    assert cli("recover", take.parent).code == 0
    assert Episode(episode_path).manifest["ended"] == "recovered"


@pytest.mark.parametrize("moment", ["open", "os.link"])
def test_recover_goes_on_when_a_take_is_moved_meanwhile(episode_path, moment):
    folder = episode_path.parent
    first, second = cut(episode_path, ""), cut(write_episode(folder, desk_messages()))
    program = f"""
import os, sys
from hex_flow_node_data.cli.main import main
def overtake(event, arguments):
    if event == {moment!r} and str(arguments[0]) == {str(first)!r}:
        os.rename({str(first)!r}, {str(folder / "moved")!r})
sys.addaudithook(overtake)
main()
"""
    result = subprocess.run([sys.executable, "-c", program, "recover", folder], capture_output=True, text=True)
    assert (result.returncode, result.stderr, "moved meanwhile" in result.stdout) == (0, "", True)
    assert sorted(os.listdir(folder)) == ["damaged", second.stem, "moved"]


def test_a_recovered_bag_can_be_imported(tmp_path):
    bag = bags.write_bag(tmp_path / "bag", bags.robot_messages(), "MCAP")
    (file,) = bag.glob("*.mcap")
    file.write_bytes(file.read_bytes()[:-100])
    assert "recovered" in cli("recover", bag).out
    assert cli("import", bag, tmp_path / "takes").code == 0
    assert max(topic.count for topic in Dataset(tmp_path / "takes")[0].topics.values()) == 60


def test_video_that_builds_on_a_lost_chunk_is_set_aside_and_the_rest_is_indexed(tmp_path):
    path = write_episode(tmp_path, stream("head_color", colour, 30, 2), codecs=Codecs(color="h264"))
    before = File(path).messages["head_color"]
    pictures = dict(zip(Episode(path).arrays("head_color")["ts_ns"], Episode(path).images("head_color"), strict=True))
    damage_chunk(path, "head_color", 2)
    result = cli("recover", path)
    file, episode = File(path), Episode(path)
    kept, aside = ([m.sequence for m in file.messages[name]] for name in ("head_color", "head_color/raw"))
    assert (kept, aside) == ([*range(1, 9), *range(30, 61)], [*range(16, 30)])
    assert [m.data for m in file.messages["head_color/raw"]] == [m.data for m in before[15:29]]
    assert "14 H.264 frames of head_color" in result.out
    assert file.counts["head_color"] == {"received": 60, "written": 39, "dropped": 7, "malformed": 14}
    for ts_ns, picture in zip(episode.arrays("head_color")["ts_ns"], episode.images("head_color"), strict=True):
        assert np.array_equal(picture, pictures[ts_ns])
    (index,) = make_reader(io.BytesIO(path.read_bytes())).iter_attachments()
    assert frame_index.from_rows(index.data)["sequence"].tolist() == kept


def test_a_trim_stays_on_its_messages_when_the_first_chunk_is_lost(tmp_path):
    path = write_episode(tmp_path, stream("head_color", colour, 10, 2), flush_s=0.45)
    cli("label", path, "--trim", "1:1.5")
    damage_chunk(path, "head_color", 1)
    damage_chunk(path, "head_color", 0)
    cli("recover", path)
    assert Episode(path).labels["trim"] == pytest.approx([0.4, 0.9])


def test_messages_from_before_the_take_are_kept_but_not_counted(tmp_path):
    encoding = json_encoding("value", b'{"type": "object", "properties": {}}')
    arm, grip = (TopicSpec(name, Role.OTHER, Decoding.JSON) for name in ("arm", "grip"))
    with all_or_nothing(Output(*claim_next(tmp_path))) as output:
        writer = EpisodeWriter(output, new_manifest())
        for spec in (arm, grip):
            writer.write_before(spec, encoding, b"{}", 5)
        writer.write(arm, Stored("arm", encoding, 5, 1, b"{}"))
        writer.flush()
    result = repair.recover(output.path)
    file = File(result.path)
    assert (result.messages, len(file.messages["grip/before"])) == (1, 1)
    assert file.counts == {"arm": {"received": 1, "written": 1, "dropped": 0, "malformed": 0}}


def claiming(width, height, kind):
    """A tiny picture whose header says that it is large."""
    small = frames.from_pixels(0, wire.picture(1, 16, 16))
    if kind == "png":
        data = bytearray(png.encode(wire.picture(1, 16, 16)))
        struct.pack_into(">II", data, 16, width, height)
        struct.pack_into(">I", data, 29, zlib.crc32(data[12:29]))
    else:
        data = bytearray(frames.as_jpeg(small, 50).data)
        struct.pack_into(">HH", data, data.index(b"\xff\xc0") + 5, height, width)
    return bytes(data)


@pytest.mark.parametrize("kind", ["jpeg", "png"])
def test_8k_is_the_limit_of_an_image(kind):
    assert frames.compressed_frame(0, claiming(8192, 4320, kind)).width == 8192
    with pytest.raises(MalformedError, match="the limit is 35,389,440 pixels"):
        frames.compressed_frame(0, claiming(8192, 4321, kind))


def test_an_8k_frame_is_stored_and_read(tmp_path):
    pixels = np.full((4320, 7680, 3), 90, np.uint8)
    payload = frames.to_wire(frames.as_jpeg(frames.from_pixels(1, pixels), 90))
    path = write_episode(tmp_path, stream("head_color", lambda *_: payload, 1, 1))
    assert Episode(path).images("head_color")[0][::1080, ::1080].tolist() == pixels[::1080, ::1080].tolist()


def test_huge_headers_are_refused_before_anything_is_decoded(tmp_path):
    with all_or_nothing(Output(*claim_next(tmp_path / "takes"))) as output:
        writer = EpisodeWriter(output, {})
        for number in range(10):
            time_ns = 10**9 + number * 10**8
            encoding, data = store_frame(frames.Frame(time_ns, "jpeg", 0, 0, claiming(16384, 16384, "jpeg")), "")
            writer.add(writer.channel("head_color", encoding, {}), time_ns, number + 1, data)
        writer.finish(new_manifest(task="look", ended="stopped"))
    command = [BIN / "hex-flow-data", "export", output.path, tmp_path / "set", "--format", "hdf5", "--jobs", "1"]
    measure = "import resource as r, subprocess as s, sys; s.run(sys.argv[1:]); print(r.getrusage(-1).ru_maxrss)"
    result = subprocess.run([sys.executable, "-c", measure, *command], capture_output=True, text=True)
    assert "16384×16384; the limit is" in result.stderr and int(result.stdout.split()[-1]) < 500 * 1024
