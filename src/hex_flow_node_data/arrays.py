"""The NumPy arrays that the packages pass to each other."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]
Indexes = NDArray[np.int64]
Times = NDArray[np.int64]  # in nanoseconds
Pixels = NDArray[Any]  # uint8 (H, W, 3), or uint16 (H, W) for depth


def runs(mask: Flags) -> list[tuple[int, int]]:
    """The first and last index of each run of True."""
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False))
    return list(zip(edges[::2].tolist(), (edges[1::2] - 1).tolist(), strict=True))
