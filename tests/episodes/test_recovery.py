import io
import shutil
import struct

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from mcap.reader import make_reader
from mcap.writer import Writer

from hex_flow_node_data import DataError, Episode
from tests.fuzz.targets import check_file
from tests.support.desk import File
from tests.support.episodes import desk_messages, write_episode
from tests.support.processes import DATA, cli


def records(data):
    position = 8
    while position < len(data) - 8:
        opcode, length = struct.unpack_from("<BQ", data, position)
        yield opcode, position, position + 9 + length
        position += 9 + length


class Sample:
    """A small file, and by the mcap library's account, which messages lie in which chunk."""

    def __init__(self, path):
        self.data = path.read_bytes()
        reader = make_reader(io.BytesIO(self.data))
        summary = reader.get_summary()
        everything = [(c, (c.topic, m.log_time, m.sequence, m.data)) for _, c, m in reader.iter_messages()]
        self.chunks = {
            (chunk.chunk_start_offset, chunk.chunk_start_offset + chunk.chunk_length): {
                item
                for channel, item in everything
                if channel.id in chunk.message_index_offsets
                and chunk.message_start_time <= item[1] <= chunk.message_end_time
            }
            for chunk in summary.chunk_indexes
        }

    def outside(self, start, end):
        return set().union(*(items for (a, b), items in self.chunks.items() if b <= start or a >= end))


@pytest.fixture(scope="module")
def sample(tmp_path_factory):
    return Sample(write_episode(tmp_path_factory.mktemp("sample"), desk_messages(0.15, jitter_ms=1), flush_s=0.06))


@pytest.mark.slow
def test_a_cut_at_every_kind_of_boundary_keeps_every_whole_chunk(sample):
    by_kind = {}
    for opcode, start, end in records(sample.data):
        by_kind.setdefault(opcode, []).append((start, end))
    assert len(by_kind) >= 12
    ends = [span for spans in by_kind.values() for span in (spans[0], spans[-1])]
    cuts = {0, 4, len(sample.data)} | {cut for a, b in ends for cut in (a, a + 1, a + 9, (a + b) // 2, b - 1)}
    for cut in sorted(cuts):
        assert set(check_file(sample.data[:cut])) == sample.outside(cut, len(sample.data)), cut


@settings(max_examples=60)
@given(st.floats(0, 1), st.sampled_from([b"", bytes(5000), b"\xff" * 300]))
def test_a_cut_anywhere_with_any_tail_keeps_every_whole_chunk(sample, share, tail):
    cut = int(share * len(sample.data))
    found = set(check_file(sample.data[:cut] + tail))
    assert sample.outside(cut, len(sample.data)) <= found <= sample.outside(0, 0)


@settings(max_examples=120)
@given(st.data(), st.binary(min_size=1, max_size=12))
@pytest.mark.slow
def test_damage_costs_only_the_chunks_that_it_touches(sample, data, junk):
    heads = [start + offset for _, start, _ in records(sample.data) for offset in (0, 1, 2)]
    start = data.draw(st.one_of(st.sampled_from(heads), st.integers(0, len(sample.data))))
    found = check_file(sample.data[:start] + junk + sample.data[start + len(junk) :])
    unnamed = [
        {item[1:] for item in items}
        for items in (sample.outside(start, start + len(junk)), found, sample.outside(0, 0))
    ]
    assert unnamed[0] <= unnamed[1] <= unnamed[2]


def test_a_bad_chunk_is_skipped_and_the_loss_is_told(episode_path):
    damaged = bytearray(episode_path.read_bytes())
    start = [start for opcode, start, _ in records(damaged) if opcode == 6][4]
    damaged[start + 200 : start + 210] = bytes(range(10))
    episode_path.write_bytes(damaged)
    with pytest.raises(DataError, match="run hex-flow-data recover"):
        list(Episode(episode_path).messages())
    result = cli("recover", episode_path.parent)
    file = File(episode_path)
    ((topic, lost),) = [(name, counts["dropped"]) for name, counts in file.counts.items() if counts["dropped"]][:1]
    assert (result.code, file.adds_up(), file.manifest["task"]) == (0, True, "stack cups")
    assert f"lost: {lost} of {file.counts[topic]['received']} messages of {topic}" in result.out
    assert (episode_path.parent / "damaged" / episode_path.name).read_bytes() == damaged
    assert "is whole" in cli("recover", episode_path).out


def test_the_published_recorders_cut_files_are_recovered_beside_the_originals(tmp_path):
    source = shutil.copytree(DATA / "legacy", tmp_path / "legacy")
    for _ in range(2):
        result = cli("recover", source, "--out", tmp_path / "out")
    assert (result.code, "cut_before_first_chunk.mcap: holds no whole message" in result.out) == (1, True)
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == [
        "cut_by_sigkill.2.mcap",
        "cut_by_sigkill.mcap",
    ]
    assert len(File(tmp_path / "out/cut_by_sigkill.mcap").messages["left_arm_state"]) == 264
    assert all(path.read_bytes() == (DATA / "legacy" / path.name).read_bytes() for path in source.glob("*.mcap"))


def test_a_file_without_chunks_is_recovered_past_its_damage():
    stream = io.BytesIO()
    writer = Writer(stream, use_chunking=False)
    writer.start()
    channel = writer.register_channel("a", "json", 0)
    for number in range(10):
        writer.add_message(channel, number, b"{}", number)
    data = bytearray(stream.getvalue())
    start = [start for opcode, start, _ in records(data + bytes(8)) if opcode == 5][4]
    data[start : start + 9] = b"\xff" * 9
    assert {time for _, time, _, _ in check_file(bytes(data))} >= {0, 1, 2, 5, 6, 7, 8, 9}


def test_a_file_that_is_not_mcap_is_refused_and_left(tmp_path):
    (tmp_path / "notes.mcap").write_text("hello, this is no recording")
    assert cli("recover", tmp_path / "notes.mcap").is_refusal("not an MCAP file")
    assert [path.name for path in tmp_path.iterdir()] == ["notes.mcap"]


@pytest.mark.parametrize("opcode, offset", [(7, 19), (8, 12)], ids=["message index", "summary"])
def test_a_damaged_index_is_rebuilt(episode_path, opcode, offset):
    before, damaged = Episode(episode_path).arrays("left_arm_state"), bytearray(episode_path.read_bytes())
    damaged[next(start for kind, start, _ in records(damaged) if kind == opcode) + offset] ^= 1
    episode_path.write_bytes(damaged)
    assert "recovered" in cli("recover", episode_path).out
    assert (Episode(episode_path).arrays("left_arm_state")["arrival_ns"] == before["arrival_ns"]).all()


def test_topics_keep_their_names_when_the_first_chunk_of_a_cut_file_is_bad(episode_path):
    damaged = bytearray(episode_path.read_bytes())
    damaged[next(start for kind, start, _ in records(damaged) if kind == 6) + 200] ^= 1
    episode_path.write_bytes(damaged[: len(damaged) * 3 // 4])
    cli("recover", episode_path)
    assert list(Episode(episode_path).topics) == ["head_color", "head_depth", "left_arm_ctrl", "left_arm_state"]
    assert len(Episode(episode_path).arrays("left_arm_state")["jnt_pos"]) > 20
