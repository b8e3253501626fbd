"""Standard PNG: the Up filter in NumPy, deflate by ISA-L.

A 640x480 depth frame takes about 2 ms this way, and 13.5 ms with OpenCV's libpng at its fastest level.
"""

import io
import struct
import zlib
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from isal import igzip_lib, isal_zlib
from numpy.typing import NDArray

SIGNATURE = b"\x89PNG\r\n\x1a\n"
_HEADER = struct.Struct(">IIBBBBB")  # width, height, bit depth, colour type, compression, filter, interlace
_ZLIB_HEADER = b"\x78\x01"
_NO_FILTER, _UP = 0, 2
_GREY, _RGB = 0, 2  # colour types
_PIXEL_BYTES = {(16, _GREY): 2, (8, _GREY): 1, (8, _RGB): 3}  # by bit depth and colour type
# A chunk is its length, its kind, its data and a CRC. `encode` writes IHDR, one IDAT and an empty IEND.
_CHUNK_HEAD, _CRC = struct.Struct(">I4s"), struct.Struct(">I")
_HEADER_AT = len(SIGNATURE) + _CHUNK_HEAD.size
_IDAT_AT = _HEADER_AT + _HEADER.size + _CRC.size
_PIXELS_AT = _IDAT_AT + _CHUNK_HEAD.size
_TAIL_BYTES = _CRC.size + _CHUNK_HEAD.size + _CRC.size


class Header(NamedTuple):
    width: int
    height: int
    is_depth: bool  # 16-bit grey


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
    header = _HEADER.pack(width, height, 16 if wide else 8, _RGB if pixels.ndim == 3 else _GREY, 0, 0, 0)
    return b"".join([SIGNATURE, *_chunk(b"IHDR", header), *_chunk(b"IDAT", data), *_chunk(b"IEND", b"")])


def _chunk(kind: bytes, data: bytes) -> tuple[bytes, ...]:
    checksum = isal_zlib.crc32(data, isal_zlib.crc32(kind))
    return _CHUNK_HEAD.pack(len(data), kind), data, _CRC.pack(checksum)


def read_header(data: bytes | memoryview) -> Header:
    width, height, bits, color, *_ = _HEADER.unpack_from(data, _HEADER_AT)
    return Header(width, height, (bits, color) == (16, _GREY))


def decode(data: bytes | memoryview) -> NDArray[Any]:
    """uint16 (H, W) for 16-bit grey, else RGB or grey uint8."""
    if (pixels := _decode_simple(memoryview(data))) is not None:
        return pixels
    from PIL import Image  # slow to import, and a recorder seldom needs it

    with Image.open(io.BytesIO(data), formats=["PNG"]) as image:
        width, height, is_depth = read_header(data)
        if image.size != (width, height):  # the limit on pixels was checked against the first header
            raise ValueError("its headers disagree")
        return np.array(image, np.uint16) if is_depth else np.array(image.convert("RGB"))


def _decode_simple(data: memoryview) -> NDArray[Any] | None:
    """The pixels of a file laid out as `encode` does it, else None."""
    width, height, bits, color, _, _, interlaced = _HEADER.unpack_from(data, _HEADER_AT)
    size = _PIXEL_BYTES.get((bits, color))
    length, kind = _CHUNK_HEAD.unpack_from(data, _IDAT_AT)
    if not size or interlaced or kind != b"IDAT" or len(data) != _PIXELS_AT + length + _TAIL_BYTES:
        return None
    expected = height * (width * size + 1)
    inflated = isal_zlib.decompressobj().decompress(data[_PIXELS_AT:-_TAIL_BYTES], expected + 1)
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
