"""ROS 2 images as frames. Depth becomes millimetres, with 0 for no reading."""

import struct
from typing import Any

import numpy as np

from ..errors import MalformedError
from ..messages.frames import Frame, Pixels, compressed_frame, from_pixels, to_pixels

# Encoding → type of a sample, samples a pixel
_LAYOUTS = {
    **dict.fromkeys(("rgb8", "bgr8", "8UC3"), ("u1", 3)),
    **dict.fromkeys(("rgba8", "bgra8", "8UC4"), ("u1", 4)),
    **dict.fromkeys(("mono8", "8UC1"), ("u1", 1)),
    **dict.fromkeys(("mono16", "16UC1"), ("u2", 1)),
    **dict.fromkeys(("yuv422", "uyvy", "yuv422_yuy2", "yuyv"), ("u1", 2)),
    "32FC1": ("f4", 1),
}
_DEPTH_HEADER = struct.Struct("<iff")


def is_supported(message: Any) -> bool:
    return "rvl" not in message.format if hasattr(message, "format") else message.encoding in _LAYOUTS


def frame_of(message: Any, ts_ns: int) -> Frame:
    return _compressed(message, ts_ns) if hasattr(message, "format") else _raw(message, ts_ns)


def _raw(message: Any, ts_ns: int) -> Frame:
    encoding, width, height = message.encoding, message.width, message.height
    if encoding not in _LAYOUTS:
        raise MalformedError(f"the encoding {encoding!r} is not supported")
    code, samples = _LAYOUTS[encoding]
    dtype = np.dtype((">" if message.is_bigendian else "<") + code)
    row_bytes = width * samples * dtype.itemsize
    step = max(message.step, row_bytes)  # some drivers leave it 0
    if len(message.data) < (needed := step * (height - 1) + row_bytes) or not width * height:
        raise MalformedError(
            f"short buffer: a {width}×{height} {encoding} image needs {needed} bytes, not {len(message.data)}"
        )
    strides = (step, samples * dtype.itemsize, dtype.itemsize)
    pixels: Pixels = np.ndarray((height, width, samples), dtype, message.data, strides=strides)
    if samples == 2:
        return from_pixels(ts_ns, _from_yuv(pixels, luma=int(encoding in ("yuv422", "uyvy"))))
    if samples == 1:
        return from_pixels(ts_ns, _millimetres(pixels[..., 0]) if code == "f4" else pixels[..., 0])
    return from_pixels(ts_ns, pixels[..., :3], "rgb" if encoding.startswith("rgb") else "bgr")


def _millimetres(metres: Pixels) -> Pixels:
    with np.errstate(invalid="ignore"):
        return np.rint(np.where((metres > 0) & (metres < 65.535), metres, 0) * 1000.0).astype(np.uint16)


def _from_yuv(pixels: Pixels, luma: int) -> Pixels:
    """BT.601 with video range, as cv_bridge reads it. Two neighbours share their U and V."""
    if pixels.shape[1] % 2:
        raise MalformedError("a YUV 4:2:2 image needs an even width")
    y = (pixels[..., luma].astype(np.float32) - 16) * 1.164
    u, v = (pixels[:, start::2, 1 - luma].repeat(2, axis=1).astype(np.float32) - 128 for start in (0, 1))
    rgb = np.stack([y + 1.596 * v, y - 0.392 * u - 0.813 * v, y + 2.017 * u], axis=2)
    return np.asarray(np.rint(rgb.clip(0, 255)), np.uint8)


def _compressed(message: Any, ts_ns: int) -> Frame:
    data = message.data.tobytes()
    if frame := compressed_frame(ts_ns, data):
        return frame
    if "compressedDepth" not in message.format or not (frame := compressed_frame(ts_ns, data[_DEPTH_HEADER.size :])):
        raise MalformedError(f"the {message.format!r} image is neither JPEG nor PNG")
    if not message.format.startswith("32FC1"):
        return frame
    _, scale, offset = _DEPTH_HEADER.unpack_from(data)
    inverse = to_pixels(frame).astype(np.float64)  # floating-point depth is stored as quantized inverse depth
    with np.errstate(divide="ignore", invalid="ignore"):
        return from_pixels(ts_ns, _millimetres(np.where(inverse > 0, scale / (inverse - offset), 0)))
