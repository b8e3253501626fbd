import numpy as np
import pytest

from hex_flow_node_data.recording.loss import Gaps

PERIOD_NS = 2_000_000


def missing(stamps, is_camera=False):
    gaps = Gaps(is_camera=is_camera)
    for part in np.array_split(np.asarray(stamps).astype(np.int64), 7):
        gaps.stamps += part.tolist()
        gaps.update()
    assert len(gaps.stamps) < 1100
    return gaps.missing


@pytest.mark.parametrize("seed", range(5))
def test_lost_messages_of_a_steady_topic_are_counted(seed):
    random = np.random.default_rng(seed)
    stamps = (np.arange(5000) + random.normal(0, 0.03, 5000)) * PERIOD_NS
    lost = {*random.choice(np.arange(1, 4999), 100), *range(2000, 2020)}
    assert missing(np.delete(stamps, list(lost))) == len(lost)


@pytest.mark.parametrize("seed", range(5))
def test_jitter_bursts_and_pauses_are_no_loss(seed):
    random = np.random.default_rng(seed)
    grid = np.arange(5000.0)
    late = grid + (random.random(5000) < 0.03) * random.uniform(0.5, 4, 5000)
    rhythms = {
        "slight jitter": grid + random.normal(0, 0.08, 5000),
        "heavy jitter": np.sort(grid + random.uniform(-0.45, 0.45, 5000)),
        "a loop that sleeps": np.cumsum(random.uniform(1, 1.7, 5000)),
        "late, then catching up": np.maximum.accumulate(late),
        "in pairs": grid // 2 * 2 + grid % 2 * 0.01,
        "at random": np.cumsum(random.exponential(1, 5000)),
        "only while it moves": grid + grid // 100 * 300,
        "a clock that starts again": grid % 1700,
        "one stamp": grid * 0,
        "a change of rate": np.cumsum(np.where(grid < 2900, 1, 2)),
    }
    assert {name: missing(periods * PERIOD_NS) for name, periods in rhythms.items()} == dict.fromkeys(rhythms, 0)


def test_a_camera_has_no_reason_to_pause():
    stamps = np.delete(np.arange(300) * 33_333_333, range(100, 160))
    assert (missing(stamps, is_camera=True), missing(stamps)) == (60, 0)
