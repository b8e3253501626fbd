"""Wire messages for tests."""

import numpy as np

from hex_flow_node_data.messages.topics import builtin_codec


def message(table, **values):
    return builtin_codec(table).encode(values)


def arm_state(ts_ns, joints=6, **changes):
    values = np.arange(joints) / 7 + ts_ns % 1000 / 3
    full = {
        "jnt_pos": values,
        "jnt_vel": -values,
        "jnt_eff": values * 2,
        "pose_pos": [1, 2, 3],
        "pose_quat": [1, 0, 0, 0],
    }
    return message("HexArmState", ts_ns=ts_ns, **(full | changes))


def arm_ctrl(ts_ns, position=0.5):
    return message("HexArmCtrl", ts_ns=ts_ns, ctrl_mode=2, jnt_pos=[position] * 6, lim_err=0.03)


def keys(letters=""):
    return message("HexTeleopKeyboard", ts_ns=1, **{f"key_{letter}": True for letter in letters})


def picture(number, width=64, height=48):
    """Smooth RGB that differs between frames and between channels."""
    x, y = np.meshgrid(np.linspace(40, 200, width), np.linspace(20, 120, height))
    return np.stack([x, y, np.full_like(x, 30 + number * 7 % 200)], axis=2).astype(np.uint8)


def depths(number, width=64, height=48):
    return np.random.default_rng(number).integers(0, 65536, (height, width), np.uint16)


def image(ts_ns, pixels):
    """RGB pixels go out as bgr8."""
    data = (pixels if pixels.ndim == 2 else pixels[..., ::-1]).tobytes()
    encoding = 2 if pixels.ndim == 2 else 0
    return message(
        "HexImgSimple", ts_ns=ts_ns, encoding=encoding, width=pixels.shape[1], height=pixels.shape[0], data=data
    )


def close_to(a, b, levels=4):
    return a.shape == b.shape and np.abs(a.astype(int) - b).mean() < levels
