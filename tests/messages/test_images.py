import io

import numpy as np
import pytest
from PIL import Image

from hex_flow_node_data.errors import MalformedError
from hex_flow_node_data.messages.images import h264, png
from hex_flow_node_data.messages.images.compression import Codecs, Compressor
from hex_flow_node_data.messages.images.frames import as_jpeg, from_pixels, from_wire, to_pixels, to_wire
from hex_flow_node_data.messages.images.preview import Previewer
from tests.support import wire


@pytest.mark.parametrize("compress", [True, False])
@pytest.mark.parametrize("pixels", [wire.depths(1, 33, 17), wire.picture(1, 33, 17), wire.depths(2, 1, 1)])
def test_our_png_is_standard_and_exact(pixels, compress):
    data = png.encode(pixels, compress=compress)
    Image.open(io.BytesIO(data)).verify()
    assert np.array_equal(np.array(Image.open(io.BytesIO(data))), pixels)
    assert np.array_equal(png.decode(data), pixels)


def test_another_encoders_png_decodes():
    stream = io.BytesIO()
    Image.fromarray(wire.depths(3)).save(stream, "PNG")
    assert np.array_equal(png.decode(stream.getvalue()), wire.depths(3))


def test_raw_pixels_labelled_png_are_read_as_raw():
    data = wire.picture(0)[..., ::-1].tobytes()
    frame = from_wire(wire.message("HexImgSimple", encoding=3, width=64, height=48, data=data))
    assert np.array_equal(to_pixels(frame), wire.picture(0))


@pytest.mark.parametrize("codec", ["jpeg", "png", "raw", "h264"])
def test_a_frame_that_arrives_compressed_is_not_encoded_again(codec):
    jpeg = as_jpeg(from_pixels(1, wire.picture(0)), 50)
    assert Compressor(Codecs(codec))(from_wire(to_wire(jpeg)), 0).data == jpeg.data


@pytest.mark.parametrize(
    ("fields", "complaint"),
    [
        ({"width": 4, "height": 4, "data": bytes(47)}, "needs 48 bytes, not 47"),
        ({"width": 16385, "height": 1, "data": bytes(16385 * 3)}, "1 to 16384"),
        ({"encoding": 9, "width": 1, "height": 1, "data": bytes(3)}, "encoding cannot be 9"),
        ({"encoding": 3, "width": 9, "height": 9, "data": png.encode(wire.depths(0))}, "holds 64×48"),
        ({"encoding": 3, "width": 64, "height": 48, "data": png.encode(wire.depths(0))[:99]}, "cut short"),
    ],
)
def test_an_image_that_disagrees_with_itself_is_malformed(fields, complaint):
    with pytest.raises(MalformedError, match=complaint):
        from_wire(wire.message("HexImgSimple", **fields))


def test_in_a_hurry_png_is_stored_and_still_exact():
    flat = np.full((48, 64), 900, np.uint16)
    frame = Compressor(Codecs())(from_pixels(0, flat), 0, hurry=True)
    assert len(frame.data) > flat.nbytes
    assert np.array_equal(to_pixels(frame), flat)


def test_video_has_a_keyframe_first_each_second_and_at_a_new_size():
    encoder, decoder, keyframes = h264.Encoder(), h264.Decoder(), []
    for number in range(30):
        pixels = wire.picture(number, *((64, 48) if number < 25 else (33, 17)))
        frame = encoder.encode(from_pixels(0, pixels), number * 10**8)
        decoder.advance(frame)
        assert wire.close_to(to_pixels(decoder.colour()), pixels, 6)
        if h264.is_keyframe(frame.data):
            (fresh := h264.Decoder()).advance(frame)
            assert wire.close_to(to_pixels(fresh.colour()), pixels, 6)
            keyframes.append(number)
    assert keyframes == [0, 10, 20, 25]


def test_the_depth_picture_tells_near_from_far_and_leaves_holes_black():
    depth = np.repeat(np.array([[0, 600, 1400]], np.uint16), 32, axis=1).repeat(32, axis=0)
    hole, near, far = to_pixels(Previewer(960)(from_pixels(0, depth)))[16, 16::32].astype(int)
    assert hole.max() < 10
    assert near[0] - near[2] > 80
    assert far[2] - far[0] > 80
