from ..errors import DataError


def console() -> int:
    """Not built yet."""
    raise DataError("console is not built yet")
