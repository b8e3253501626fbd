"""Names for the NumPy arrays that the packages pass to each other."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]
Indexes = NDArray[np.int64]
Times = NDArray[np.int64]  # in nanoseconds
Pixels = NDArray[Any]  # uint8 (H, W, 3), or uint16 (H, W) for depth
