"""ROS 2 images as frames. Depth becomes millimetres, with 0 for no reading."""

import re
import struct
from itertools import product
from typing import Any

import numpy as np

from ..arrays import Pixels
from ..errors import MalformedError
from ..messages.images.frames import RAW_FORMATS, Frame, compressed_frame, from_pixels, raw_frame, to_pixels
from ..messages.images.h264 import IDR_SLICE, SEQUENCE_PARAMETERS, SLICE, nal_units
from .types import nanoseconds

# Encoding → type of a sample, samples a pixel
_LAYOUTS = {
    **dict.fromkeys(("rgb8", "bgr8", "8UC3"), ("u1", 3)),
    **dict.fromkeys(("rgba8", "bgra8", "8UC4"), ("u1", 4)),
    **dict.fromkeys(("rgb16", "bgr16"), ("u2", 3)),
    **dict.fromkeys(("rgba16", "bgra16"), ("u2", 4)),
    **dict.fromkeys(("mono8", "8UC1"), ("u1", 1)),
    **dict.fromkeys(("mono16", "16UC1"), ("u2", 1)),
    **dict.fromkeys(("yuv422", "uyvy", "yuv422_yuy2", "yuyv"), ("u1", 2)),
    **{
        f"bayer_{cells}{bits}": (f"u{bits // 8}", 1)
        for cells, bits in product(("rggb", "bggr", "gbrg", "grbg"), (8, 16))
    },
    "32FC1": ("f4", 1),
}
# A plane of luma, then one of chroma pairs. Encoding → pixels that share a pair each way, U's place in the pair
_TWO_PLANES = {"nv12": (2, 0), "nv21": (2, 1), "nv24": (1, 0)}
_DEPTH_ENCODINGS = ("16uc1", "mono16", "32fc1")
_DEPTH_HEADER = struct.Struct("<iff")  # of compressedDepth: its codec, and two constants of its quantization
_OTHER_CODECS = re.compile(r"rvl|h\.?265|hevc|vp[89]|av1|theora|tiff|zstd")
_H264 = re.compile(r"[hx]\.?264|avc")


class UnusableImageError(MalformedError):
    """The image is as its publisher meant it, so the topic's other images will be no better."""


class FrameMaker:
    """Turns one topic's messages into frames."""

    def __init__(self) -> None:
        self._parameter_sets = b""

    def __call__(self, message: Any) -> Frame:
        ts_ns = nanoseconds(message.header.stamp if hasattr(message, "header") else message.timestamp)
        if hasattr(message, "step"):
            return _raw(message, ts_ns)
        named = message.format if hasattr(message, "format") else message.encoding  # as an FFMPEGPacket calls it
        label, data = named.lower(), message.data.tobytes()
        if frame := compressed_frame(ts_ns, data):
            return _as_labelled(frame, label)
        if _H264.search(label):
            return Frame(ts_ns, "h264", 0, 0, self._standalone_keyframes(data))
        if _OTHER_CODECS.search(label):
            raise UnusableImageError(f"the image encoding {named!r} is not supported")
        if "compresseddepth" in label and (frame := compressed_frame(ts_ns, data[_DEPTH_HEADER.size :])):
            return _from_inverse_depth(frame, data) if label.startswith("32fc1") else frame
        raise MalformedError(f"the {named!r} image is neither JPEG nor PNG")

    def _standalone_keyframes(self, data: bytes) -> bytes:
        """Some encoders send their parameter sets only once, and a reader must be able to start at any keyframe."""
        starts: dict[int, int] = {}
        for kind, start in nal_units(data):
            starts.setdefault(kind, start)
        picture_start = starts.get(IDR_SLICE, starts.get(SLICE))
        if SEQUENCE_PARAMETERS in starts:
            self._parameter_sets = b"\x00" + data[starts[SEQUENCE_PARAMETERS] : picture_start]
        elif IDR_SLICE in starts:
            return self._parameter_sets + data
        if picture_start is None:
            raise MalformedError("the H.264 message holds no picture in Annex B form")
        return data


def _raw(message: Any, ts_ns: int) -> Frame:
    encoding, width, height = message.encoding, message.width, message.height
    if encoding in _TWO_PLANES:
        return from_pixels(ts_ns, _from_two_planes(message))
    if encoding not in _LAYOUTS:
        raise UnusableImageError(f"the image encoding {encoding!r} is not supported")
    code, samples = _LAYOUTS[encoding]
    is_bigendian = getattr(message, "is_bigendian", False)  # Foxglove's RawImage never is
    dtype = np.dtype((">" if is_bigendian else "<") + code)
    row_bytes = width * samples * dtype.itemsize
    step = max(message.step, row_bytes)  # some drivers leave it 0
    needed = step * (height - 1) + row_bytes
    _check_length(message, needed)
    if encoding in RAW_FORMATS and step == row_bytes and not is_bigendian:  # as it is, without a copy
        return raw_frame(ts_ns, encoding, width, height, message.data[:needed].data)
    strides = (step, samples * dtype.itemsize, dtype.itemsize)
    pixels: Pixels = np.ndarray((height, width, samples), dtype, message.data, strides=strides)
    if encoding.startswith("bayer_"):
        return from_pixels(ts_ns, _from_bayer(pixels[..., 0], encoding))
    if samples == 2:
        return from_pixels(ts_ns, _from_yuv422(pixels, luma=int(encoding in ("yuv422", "uyvy"))))
    if samples == 1:
        return from_pixels(ts_ns, _millimetres(pixels[..., 0]) if code == "f4" else pixels[..., 0])
    return from_pixels(ts_ns, _eight_bits(pixels[..., :3]), "rgb" if encoding.startswith("rgb") else "bgr")


def _check_length(message: Any, needed: int) -> None:
    width, height, length = message.width, message.height, len(message.data)
    if length < needed or not width * height:
        raise MalformedError(
            f"short buffer: a {width}×{height} {message.encoding} image needs {needed} bytes, not {length}"
        )


def _eight_bits(pixels: Pixels) -> Pixels:
    return pixels if pixels.dtype.itemsize == 1 else (pixels >> 8).astype(np.uint8)


def _from_bayer(mosaic: Pixels, encoding: str) -> Pixels:
    """Bilinear. The encoding names the colours of the top left four cells, row by row, as in bayer_rggb8."""
    if min(mosaic.shape) < 2:
        raise MalformedError("a Bayer image needs at least 2×2 pixels")
    padded = np.pad(_eight_bits(mosaic), 1, "reflect").astype(np.uint16)  # which continues the pattern
    cells = encoding.removeprefix("bayer_")[:4]
    rgb = np.empty((*mosaic.shape, 3), np.uint8)
    for top, left, plane in product((0, 1), (0, 1), range(3)):
        target = rgb[top::2, left::2, plane]
        height, width = target.shape
        around = [(top + down, left + right) for down, right in product((-1, 0, 1), repeat=2)]
        alike = [(y, x) for y, x in around if cells[y % 2 * 2 + x % 2] == "rgb"[plane]]
        sources = [(top, left)] if (top, left) in alike else alike
        total = sum(padded[y + 1 :: 2, x + 1 :: 2][:height, :width] for y, x in sources)
        target[:] = (total + len(sources) // 2) // len(sources)
    return rgb


def _millimetres(metres: Pixels) -> Pixels:
    with np.errstate(invalid="ignore"):
        return np.rint(np.where((metres > 0) & (metres < 65.535), metres, 0) * 1000.0).astype(np.uint16)


def _from_yuv422(pixels: Pixels, luma: int) -> Pixels:
    """Two neighbours share their U and V."""
    if pixels.shape[1] % 2:
        raise MalformedError("a YUV 4:2:2 image needs an even width")
    u, v = (pixels[:, start::2, 1 - luma].repeat(2, axis=1) for start in (0, 1))
    return _from_yuv(pixels[..., luma], u, v)


def _from_two_planes(message: Any) -> Pixels:
    """As in V4L2, the chroma follows the last row of luma, and its rows are padded in the same proportion."""
    width, height, data = message.width, message.height, message.data
    side, u_place = _TWO_PLANES[message.encoding]
    if width % side or height % side:
        raise MalformedError(f"an {message.encoding} image needs an even width and height")
    step = max(message.step, width)
    # Some drivers keep ROS's rule that the data is `step` times `height`, so their step counts both planes.
    luma_share, rest = divmod(step * side**2, side**2 + 2)
    if len(data) == step * height and luma_share >= width and not rest:
        step = luma_share
    rows, pairs, chroma_step = height // side, width // side, 2 * step // side
    _check_length(message, step * height + chroma_step * (rows - 1) + 2 * pairs)
    luma: Pixels = np.ndarray((height, width), np.uint8, data, strides=(step, 1))
    chroma: Pixels = np.ndarray((rows, pairs, 2), np.uint8, data, step * height, (chroma_step, 2, 1))
    u, v = (chroma[..., place].repeat(side, axis=1).repeat(side, axis=0) for place in (u_place, 1 - u_place))
    return _from_yuv(luma, u, v)


def _from_yuv(luma: Pixels, blue: Pixels, red: Pixels) -> Pixels:
    """BT.601 with video range, as cv_bridge reads it."""
    y = (luma.astype(np.float32) - 16) * 1.164
    u, v = blue.astype(np.float32) - 128, red.astype(np.float32) - 128
    rgb = np.stack([y + 1.596 * v, y - 0.392 * u - 0.813 * v, y + 2.017 * u], axis=2)
    return np.asarray(np.rint(rgb.clip(0, 255)), np.uint8)


def _as_labelled(frame: Frame, label: str) -> Frame:
    """image_transport's label is "<original encoding>; <codec> compressed <order>".

    The order is that of the pixels which it gave to OpenCV, and OpenCV takes any pixels for BGR.
    """
    original, _, rest = (part.strip() for part in label.partition(";"))
    order = rest.partition("compressed")[2].strip()
    if original in _DEPTH_ENCODINGS and not frame.is_depth:
        raise UnusableImageError(f"its depth was cut to 8 bits by {frame.format.upper()}; record compressedDepth")
    if original.startswith("bayer_") and original in _LAYOUTS and not order.startswith(("bgr", "rgb")):
        pixels = to_pixels(frame)
        return from_pixels(frame.ts_ns, _from_bayer(pixels if frame.is_depth else pixels[..., 0], original))
    return from_pixels(frame.ts_ns, to_pixels(frame, "bgr"), "rgb") if order.startswith("rgb") else frame


def _from_inverse_depth(frame: Frame, data: bytes) -> Frame:
    """compressedDepth stores floating-point depth as its quantized inverse."""
    _, scale, offset = _DEPTH_HEADER.unpack_from(data)
    inverse = to_pixels(frame).astype(np.float64)
    with np.errstate(divide="ignore", invalid="ignore"):
        return from_pixels(frame.ts_ns, _millimetres(np.where(inverse > 0, scale / (inverse - offset), 0)))
