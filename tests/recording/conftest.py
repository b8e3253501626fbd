import pytest

from hex_flow_node_data.recording.pipeline.encoder_pool import EncoderPool


@pytest.fixture
def pool():
    pool = EncoderPool(gather_s=0.1)
    yield pool
    pool.shut_down()
