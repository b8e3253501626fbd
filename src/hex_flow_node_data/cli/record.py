from ..errors import DataError


def record() -> int:
    """Not built yet."""
    raise DataError("record is not built yet")
