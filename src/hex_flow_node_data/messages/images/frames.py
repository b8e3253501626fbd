"""Images in any of their forms, and the HexImgSimple messages that carry them."""

import struct
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import simplejpeg

from ...arrays import Pixels
from ...errors import DataError, MalformedError
from ..spec import IMAGE_TABLE
from ..topics import builtin_codec
from . import png

MAX_SIDE = 16_384  # twice the width of 8K
MAX_PIXELS = 8192 * 4320  # the wider kind of 8K. A header of a few bytes must not claim gigabytes.


class RawFormat(NamedTuple):
    dtype: str
    pixel_shape: tuple[int, ...]
    pixel_bytes: int


RAW_FORMATS = {
    "bgr8": RawFormat("u1", (3,), 3),
    "rgb8": RawFormat("u1", (3,), 3),
    "mono8": RawFormat("u1", (), 1),
    "mono16": RawFormat("<u2", (), 2),
}
WIRE_FORMATS = ("bgr8", "jpeg", "mono16", "png")  # in the order of the enum HexImgEncoding
_JPEG_START, _JPEG_END = b"\xff\xd8\xff", b"\xff\xd9"


@dataclass(frozen=True)
class Frame:
    ts_ns: int
    format: str  # a key of RAW_FORMATS, "jpeg", "png" or "h264"
    width: int  # 0 for H.264, whose packets do not say
    height: int
    data: bytes | memoryview

    @property
    def is_depth(self) -> bool:
        return self.format == "mono16" or (self.format == "png" and png.read_header(self.data).is_depth)


def raw_frame(ts_ns: int, kind: str, width: int, height: int, data: bytes | memoryview) -> Frame:
    _check_size(width, height)
    if len(data) != (expected := width * height * RAW_FORMATS[kind].pixel_bytes):
        raise MalformedError(f"a {width}×{height} {kind} image needs {expected} bytes, not {len(data)}")
    return Frame(ts_ns, kind, width, height, data)


def compressed_frame(ts_ns: int, data: bytes | memoryview) -> Frame | None:
    """A JPEG or PNG, told by its magic bytes; None for anything else."""
    data = bytes(data)
    try:
        if data.startswith(_JPEG_START):
            kind, whole = "jpeg", data.rfind(_JPEG_END) > 0
            height, width, *_ = simplejpeg.decode_jpeg_header(data, strict=False)
        elif data.startswith(png.SIGNATURE):
            kind, whole = "png", data.rfind(b"IEND") > 0
            width, height, _ = png.read_header(data)
        else:
            return None
    except (ValueError, KeyError, struct.error):
        raise MalformedError("the image's header is damaged") from None
    if not whole:
        raise MalformedError(f"the {kind} image is cut short")
    _check_size(width, height)
    return Frame(ts_ns, kind, width, height, data)


def _check_size(width: int, height: int) -> None:
    if not (0 < width <= MAX_SIDE and 0 < height <= MAX_SIDE):
        raise MalformedError(f"the image is {width}×{height}; a side must be 1 to {MAX_SIDE} pixels")
    if width * height > MAX_PIXELS:
        raise MalformedError(f"the image is {width}×{height}; the limit is {MAX_PIXELS:,} pixels, as in 8K")


def from_pixels(ts_ns: int, pixels: Pixels, order: str = "rgb") -> Frame:
    """Copies the pixels."""
    for kind in (f"{order}8", "mono8", "mono16"):
        dtype, channels, _ = RAW_FORMATS[kind]
        same_type = pixels.dtype.kind == "u" and pixels.dtype.itemsize == np.dtype(dtype).itemsize
        if same_type and pixels.ndim >= 2 and pixels.shape[2:] == channels:
            data = pixels.astype(dtype, copy=False).tobytes()
            return raw_frame(ts_ns, kind, pixels.shape[1], pixels.shape[0], data)
    raise DataError(
        f"an image is uint8 (H, W, 3) or (H, W), or uint16 (H, W) for depth, not {pixels.dtype} {pixels.shape}"
    )


def from_wire(payload: bytes) -> Frame:
    values = builtin_codec(IMAGE_TABLE).decode(payload)
    ts_ns, width, height, data = values["ts_ns"], values["width"], values["height"], values.get("data", b"")
    if values["encoding"] >= len(WIRE_FORMATS):
        raise MalformedError(f"not a {IMAGE_TABLE}: encoding cannot be {values['encoding']}")
    label = WIRE_FORMATS[values["encoding"]]
    if label in RAW_FORMATS and len(data) == width * height * RAW_FORMATS[label].pixel_bytes:
        return raw_frame(ts_ns, label, width, height, data)
    if frame := compressed_frame(ts_ns, data):
        if (width, height) not in ((frame.width, frame.height), (0, 0)):
            raise MalformedError(f"the image says {width}×{height} but holds {frame.width}×{frame.height}")
        return frame
    if label not in RAW_FORMATS:  # a colour camera that is set to "png" sends raw pixels under that label
        label = "mono16" if len(data) == width * height * 2 else "bgr8"
    return raw_frame(ts_ns, label, width, height, data)


def to_wire(frame: Frame) -> bytes:
    """The frame must be in one of WIRE_FORMATS."""
    return builtin_codec(IMAGE_TABLE).encode(
        {
            "ts_ns": frame.ts_ns,
            "encoding": WIRE_FORMATS.index(frame.format),
            "width": frame.width,
            "height": frame.height,
            "data": frame.data,
        }
    )


def _view(frame: Frame) -> Pixels:
    dtype, channels, _ = RAW_FORMATS[frame.format]
    return np.frombuffer(frame.data, dtype).reshape(frame.height, frame.width, *channels)


def to_pixels(frame: Frame, order: str = "rgb") -> Pixels:
    """A new array: uint8 (H, W, 3) in the order asked for, or uint16 (H, W) for depth."""
    try:
        if frame.format == "jpeg":
            return simplejpeg.decode_jpeg(frame.data, colorspace=order, strict=False)  # type: ignore[no-any-return]
        pixels = png.decode(frame.data) if frame.format == "png" else _view(frame).copy()
    except Exception as error:  # each image library has errors of its own
        raise MalformedError(f"the {frame.format} image cannot be decoded: {error}") from None
    if pixels.ndim == 2:
        return pixels if pixels.dtype.itemsize == 2 else np.repeat(pixels[..., None], 3, axis=2)
    if (frame.format == "bgr8") != (order == "bgr"):
        pixels[..., 0], pixels[..., 2] = pixels[..., 2].copy(), pixels[..., 0].copy()
    return pixels


def as_jpeg(frame: Frame, quality: int) -> Frame:
    if frame.format == "jpeg":
        return frame
    pixels = _view(frame) if frame.format in ("bgr8", "rgb8") else to_pixels(frame)
    return jpeg_of(frame.ts_ns, pixels, "bgr" if frame.format == "bgr8" else "rgb", quality)


def jpeg_of(ts_ns: int, pixels: Pixels, order: str, quality: int) -> Frame:
    """`order` is rgb, bgr or rgbx."""
    data = simplejpeg.encode_jpeg(pixels, quality, colorspace=order, colorsubsampling="420")
    return Frame(ts_ns, "jpeg", pixels.shape[1], pixels.shape[0], data)


def as_png(frame: Frame, *, compress: bool = True) -> Frame:
    if frame.format == "png":
        return frame
    pixels = _view(frame) if frame.format in ("mono16", "mono8", "rgb8") else to_pixels(frame)
    return Frame(frame.ts_ns, "png", frame.width, frame.height, png.encode(pixels, compress=compress))


def as_raw(frame: Frame) -> Frame:
    """bgr8, or mono16 for depth."""
    if frame.format in ("bgr8", "mono16"):
        return frame
    return from_pixels(frame.ts_ns, to_pixels(frame, "bgr"), "bgr")
