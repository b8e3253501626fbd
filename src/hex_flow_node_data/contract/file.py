"""The entry `contract` of a recipe. An export writes it, but a person may have edited it since."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, TypeVar

from ..errors import DataError
from ..settings import entries
from .definition import ActionColumn, Contract, Rotation, Slot, WireTopic

T = TypeVar("T")
Reader = Callable[[Any, str], Any]


def read_contract(value: Any, where: str) -> Contract:
    contract = _record(Contract, _CONTRACT, value, where)
    slots = [slot for feature in contract.observed.values() for slot in feature]
    slots += [slot for column in contract.action.values() for slot in (column.source, column.state) if slot]
    for slot in (*slots, *(slot for rotation in contract.rotations for slot in rotation.slots)):
        topic = contract.topics.get(slot.topic, WireTopic())
        if not 0 <= slot.number < topic.widths.get(slot.field, len(topic.joints)):
            raise DataError(f"{where} names {'.'.join(map(str, slot))}, which its topics do not have")
    for name, column in contract.action.items():
        if column.min > column.max or min(column.speed, column.distance or 0) < 0:
            raise DataError(f"{where}: action: {name} needs a min up to its max, and no speed or distance below 0")
        if (column.state is None) != (column.distance is None):
            raise DataError(f"{where}: action: {name} needs both a state and a distance, or neither")
    sizes = {len(part) for rotation in contract.rotations for part in (rotation.slots, rotation.near)}
    if (sizes | {len(contract.action.keys() & set(names)) for names in contract.action_quaternions}) - {4}:
        raise DataError(f"{where}: a quaternion needs four columns")
    return contract


def _record(kind: Callable[..., T], readers: Mapping[str, Reader], value: Any, where: str) -> T:
    given = {key: readers[key](item, f"{where}: {key}") for key, item in entries.mapping(value, where, readers).items()}
    try:
        return kind(**given)
    except TypeError:
        raise DataError(f"{where} is incomplete; take the recipe.yml of a new export") from None


def _each_named(read: Reader, value: Any, where: str) -> dict[str, Any]:
    return {name: read(item, f"{where}: {name}") for name, item in entries.mapping(value, where).items()}


def _each(read: Reader, value: Any, where: str) -> tuple[Any, ...]:
    return tuple(read(item, where) for item in entries.items(value))


def _whole(value: Any, where: str) -> int:
    return int(entries.number(value, where))


def _slot(value: Any, where: str) -> Slot:
    if len(parts := entries.texts(value, where)) != 3:
        raise DataError(f"{where} must be [topic, field, number], not {value!r:.60}")
    return Slot(parts[0], parts[1], _whole(parts[2], where))


_TOPIC: dict[str, Reader] = {
    "key": entries.text,
    "type": entries.text,
    "hz": entries.positive,
    "size": partial(_each, _whole),
    "joints": entries.names,
    "widths": partial(_each_named, _whole),
    "constants": entries.constants,
}
_COLUMN: dict[str, Reader] = {"source": _slot, "state": _slot, "part": entries.text}
_COLUMN |= dict.fromkeys(("min", "max", "speed", "distance"), entries.number)
_ROTATION: dict[str, Reader] = {"slots": partial(_each, _slot), "near": entries.numbers}
_CONTRACT: dict[str, Reader] = {
    "topics": partial(_each_named, partial(_record, WireTopic, _TOPIC)),
    "observed": partial(_each_named, partial(_each, _slot)),
    "action": partial(_each_named, partial(_record, ActionColumn, _COLUMN)),
    "rotations": partial(_each, partial(_record, Rotation, _ROTATION)),
    "action_quaternions": partial(_each, entries.names),
}
