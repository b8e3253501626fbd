import pytest

from hex_flow_node_data.recording.pipeline.encoders import EncoderPool


@pytest.fixture
def pool():
    pool = EncoderPool(gather_s=0.1)
    yield pool
    pool.shut_down()
