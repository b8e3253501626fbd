"""Standard PNG, several times faster than libpng: the Up filter in NumPy, deflate by ISA-L."""

import io
import struct
import zlib
from itertools import pairwise
from typing import Any

import numpy as np
from isal import igzip_lib, isal_zlib
from numpy.typing import NDArray

SIGNATURE = b"\x89PNG\r\n\x1a\n"
_HEADER = struct.Struct(">IIBBBBB")
_ZLIB_HEADER = b"\x78\x01"
_NO_FILTER, _UP = 0, 2
# (bit depth, colour type) → bytes a pixel
_PIXEL_BYTES = {(16, 0): 2, (8, 0): 1, (8, 2): 3}


def encode(pixels: NDArray[Any], *, compress: bool = True) -> bytes:
    """RGB or grey uint8, or grey uint16."""
    height, width = pixels.shape[:2]
    wide = pixels.dtype.itemsize == 2
    rows = np.ascontiguousarray(pixels, ">u2" if wide else np.uint8).view(np.uint8).reshape(height, -1)
    lines = np.empty((height, rows.shape[1] + 1), np.uint8)
    if compress:
        lines[:, 0] = _UP
        lines[0, 1:] = rows[0]
        np.subtract(rows[1:], rows[:-1], out=lines[1:, 1:])
        # Sensor noise leaves no repeats but runs, so looking back further costs time and bytes.
        data = _ZLIB_HEADER + igzip_lib.compress(lines.data, 1, igzip_lib.COMP_ZLIB_NO_HDR, hist_bits=1)
    else:
        lines[:, 0] = _NO_FILTER
        lines[:, 1:] = rows
        data = zlib.compress(lines.data, 0)
    header = _HEADER.pack(width, height, 16 if wide else 8, 2 if pixels.ndim == 3 else 0, 0, 0, 0)
    return b"".join([SIGNATURE, *_chunk(b"IHDR", header), *_chunk(b"IDAT", data), *_chunk(b"IEND", b"")])


def _chunk(kind: bytes, data: bytes) -> tuple[bytes, ...]:
    checksum = isal_zlib.crc32(data, isal_zlib.crc32(kind))
    return struct.pack(">I", len(data)), kind, data, struct.pack(">I", checksum)


def describe(data: bytes | memoryview) -> tuple[int, int, bool]:
    """Width, height, and whether it is 16-bit grey."""
    width, height, bits, color, *_ = _HEADER.unpack_from(data, 16)
    return width, height, (bits, color) == (16, 0)


def decode(data: bytes | memoryview) -> NDArray[Any]:
    """uint16 (H, W) for 16-bit grey, else RGB or grey uint8."""
    if (pixels := _decode_simple(memoryview(data))) is not None:
        return pixels
    from PIL import Image  # slow to import, and a recorder seldom needs it

    with Image.open(io.BytesIO(data), formats=["PNG"]) as image:
        if image.size != describe(data)[:2]:  # the limit on pixels was checked against the first header
            raise ValueError("its headers disagree")
        return np.array(image, np.uint16) if describe(data)[2] else np.array(image.convert("RGB"))


def _decode_simple(data: memoryview) -> NDArray[Any] | None:
    """The pixels of a file laid out as `encode` does it, else None."""
    width, height, bits, color, _, _, interlaced = _HEADER.unpack_from(data, 16)
    size = _PIXEL_BYTES.get((bits, color))
    length, kind = struct.unpack_from(">I4s", data, 33)
    if not size or interlaced or kind != b"IDAT" or len(data) != length + 57:
        return None
    expected = height * (width * size + 1)
    inflated = isal_zlib.decompressobj().decompress(data[41 : 41 + length], expected + 1)
    lines = np.frombuffer(inflated, np.uint8).reshape(height, width * size + 1)
    if (lines[:, 0] == _UP).all():
        rows = lines[:, 1:].copy()
        for above, row in pairwise(rows):  # faster than cumsum down the columns
            row += above
    elif (lines[:, 0] == _NO_FILTER).all():
        rows = lines[:, 1:].copy()
    else:
        return None
    if size == 2:
        return rows.view(">u2").astype(np.uint16)
    return rows.reshape(height, width, 3) if size == 3 else rows
