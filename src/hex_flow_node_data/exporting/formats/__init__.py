"""The table of formats."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any

from ...errors import DataError, require, suggest
from .act import Act
from .base import Format
from .hdf5 import Hdf5
from .lerobot.v2 import LeRobotV2
from .lerobot.v3 import LeRobotV3
from .mcap import Mcap
from .npz import Npz
from .zarr import Zarr

FORMATS: dict[str, type[Format]] = {
    "lerobot": LeRobotV3,
    "lerobot-v2": LeRobotV2,
    "act": Act,
    "zarr": Zarr,
    "hdf5": Hdf5,
    "npz": Npz,
    "mcap": Mcap,
}


def make_format(name: str, given: Mapping[str, Any]) -> Format:
    """`given` are the arguments of an export that only some formats take."""
    if name not in FORMATS:
        raise DataError(f"the format {name!r} is not valid; {suggest(name, FORMATS)}")
    chosen = FORMATS[name]
    for argument in given:
        takers = [other for other, kind in FORMATS.items() if argument in (*kind.takes, *_options_of(kind))]
        if name not in takers:
            raise DataError(f"`{argument}` applies to `format` {', '.join(takers)} only")
    require("export", *chosen.needs)
    return chosen(**{option: given[option] for option in _options_of(chosen) if option in given})


def _options_of(kind: type[Format]) -> list[str]:
    return [item.name for item in fields(kind)]
