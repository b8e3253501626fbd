"""Looking at the top of a picture first gives the answer that decoding all of it would."""

import numpy as np
import pytest

from hex_flow_node_data.errors import MalformedError
from hex_flow_node_data.messages.images.frames import as_jpeg, as_png, compressed_frame, from_pixels, to_pixels
from hex_flow_node_data.quality.checks.pictures import is_black

FORMS = {"raw": lambda frame: frame, "jpeg": lambda frame: as_jpeg(frame, 95), "png": as_png}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(("lit", "black"), [(np.s_[:0], True), (np.s_[:40], False), (np.s_[200:, 100:140], False)])
def test_a_picture_is_black_only_if_no_part_is_lit(form, lit, black):
    pixels = np.random.default_rng(0).integers(0, 6, (240, 320, 3), np.uint8)
    pixels[lit] = 200
    assert is_black(FORMS[form](from_pixels(0, pixels)), 10) is black


def fails(function, *arguments):
    try:
        function(*arguments)
    except MalformedError:
        return True
    return False


def test_damage_anywhere_in_a_jpeg_is_found_if_it_stops_a_decoder():
    random = np.random.default_rng(0)
    whole = as_jpeg(from_pixels(0, random.integers(90, 160, (120, 160, 3), np.uint8)), 90).data
    failures = 0
    for number in range(600):
        at = random.integers(4, 700 if number % 3 == 0 else len(whole) - 40)
        data = whole[:at] + (b"\xff" if number % 2 else b"") + random.bytes(8) + whole[at + 9 :]
        if not fails(compressed_frame, 0, data) and fails(to_pixels, frame := compressed_frame(0, data)):
            failures += 1
            assert fails(is_black, frame, 10), at
    assert failures > 20
