"""A policy's answer, in any of its forms, as a chunk of actions."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..arrays import Floats
from ..errors import DataError
from ..robot.description import ACTION


def answered_columns(answer: Any, owners: Sequence[str]) -> dict[str, list[int]]:
    """The action's columns for each key of an answer. `owners` has the command topic of each column."""
    if not isinstance(answer, Mapping) or ACTION in answer:
        return {ACTION: list(range(len(owners)))}
    commands = list(dict.fromkeys(owners))
    if not answer or answer.keys() - set(commands):
        raise DataError(
            f"the policy answered for {', '.join(map(str, answer))}; the commands are {', '.join(commands)}"
        )
    return {name: [n for n, owner in enumerate(owners) if owner == name] for name in commands if name in answer}


def as_chunk(answer: Any, columns: Mapping[str, list[int]]) -> Floats:
    """(steps, columns). It is a copy, since a policy may answer in the same array each time."""
    parts = []
    for key, own in columns.items():
        if isinstance(answer, Mapping) and key not in answer:
            raise DataError(f"the policy answered for {key} at first, but not every time")
        values = _numbers(answer[key] if isinstance(answer, Mapping) else answer)
        if values.size != len(own) and (values.ndim < 2 or values.shape[-1] != len(own) or not values.size):
            raise DataError(
                f"the policy returned {values.size} values, shaped {values.shape}, but {key} has {len(own)}"
            )
        parts.append(values.reshape(-1, len(own)))
    if len({len(part) for part in parts}) > 1:
        raise DataError("the policy's chunks for its commands differ in length")
    return np.hstack(parts)


def whole_chunk(answer: Any, owners: Sequence[str]) -> Floats:
    """For a robot, which needs a finite number in every column."""
    columns = answered_columns(answer, owners)
    order = [column for part in columns.values() for column in part]
    if missing := [owner for column, owner in enumerate(owners) if column not in order]:
        raise DataError(f"the policy did not answer for {missing[0]}")
    chunk = as_chunk(answer, columns)[:, np.argsort(order)]
    if not np.isfinite(chunk).all():
        raise DataError("the policy's answer is not finite")
    return chunk


def _numbers(value: Any) -> Floats:
    try:
        if value is not None:
            return np.array(value, float)
    except (TypeError, ValueError):
        pass
    raise DataError(f"the policy returned {' '.join(repr(value).split()):.60}, which is no array of numbers")
