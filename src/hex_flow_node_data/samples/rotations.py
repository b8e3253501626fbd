"""Tells by their values whether four columns that nobody has declared hold a quaternion."""

import numpy as np
from numpy.typing import NDArray

_UNIT_SLACK = 2e-3  # what is left of a unit length in numbers that are rounded to three places
_SMOOTH = 0.9  # the product of two readings in a row, which then lie within 50° of each other
_NEEDED = 4  # without a column that belongs, the length is this many times further off


def length_error(rows: NDArray[np.float64]) -> float:
    return float(np.nanmean(np.abs(np.linalg.norm(rows, axis=1) - 1)))


def is_rotation(rows: NDArray[np.float64]) -> bool:
    """A unit length alone is not enough: a gripper's ±1 beside small steps has one, and so have a D-pad's axes."""
    rows = rows[np.isfinite(rows).all(axis=1)]
    rows = rows[np.cumsum(rows.any(axis=1)) > 0]  # zeros before the first reading
    if len(rows) < 2 or np.abs(np.linalg.norm(rows, axis=1) - 1).max() > _UNIT_SLACK:
        return False
    products = (rows[1:] * rows[:-1]).sum(axis=1)
    if np.abs(products).min() < _SMOOTH:
        return False
    error = max(length_error(rows), float(np.finfo(np.float32).eps))
    needed = sum(length_error(np.delete(rows, column, axis=1)) > _NEEDED * error for column in range(4))
    # Two or three such columns may be a direction. Only a quaternion jumps to its negative.
    return needed == 4 or (needed >= 2 and bool(products.min() < 0))
