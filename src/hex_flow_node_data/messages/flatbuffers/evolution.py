"""Grades the schema that a file was written under against this build's."""

from dataclasses import dataclass, field

from .reflection import Field, Table


@dataclass(frozen=True)
class Grade:
    notices: list[str] = field(default_factory=list)  # safe differences
    breaks: list[str] = field(default_factory=list)  # differences that would misread a recorded field


def grade(recorded: Table, current: Table) -> Grade:
    result = Grade()
    for name, table in recorded.objects.items():
        ours = current.objects.get(current.full_name if name == recorded.full_name else name)
        if ours is None:
            continue  # the field that held it has changed type, and is reported
        title = name.rpartition(".")[2]
        slots = {item.name: item.slot for item in ours.fields}
        if table.is_struct and table != ours:
            result.breaks.append(f"the struct {title} has changed")
            continue
        for old in table.fields:
            where = f"{title}.{old.name}"
            if slots.get(old.name, old.slot) != old.slot:
                result.breaks.append(f"{where} was in slot {old.slot} and is now in slot {slots[old.name]}")
            elif old.slot >= len(ours.fields):
                result.notices.append(f"{where} is newer than this build, and is kept as recorded")
            else:
                _grade_field(where, old, ours.fields[old.slot], result)
        recorded_names = {item.name for item in table.fields}
        for new in ours.fields[len(table.fields) :]:
            if new.name not in recorded_names:
                result.notices.append(f"{title}.{new.name} was added after this recording, and is absent")
    return result


def _grade_field(where: str, old: Field, new: Field, result: Grade) -> None:
    if old.name != new.name:
        result.breaks.append(f"{where} was in slot {old.slot}, which now holds {new.name}")
    elif _type(old) != _type(new):
        result.breaks.append(f"{where} was {_type(old)} and is now {_type(new)}")
    elif repr(old.default) != repr(new.default):
        result.breaks.append(f"{where} had the default {old.default} and now has {new.default}")
    elif old.deprecated != new.deprecated:
        result.notices.append(f"{where} is deprecated in {'this build' if new.deprecated else 'the recording'}")
    names = {value: name for name, value in new.enum.items()}
    for name, value in old.enum.items():
        if new.enum.get(name, value) != value:
            result.breaks.append(f"{where}: {name} was {value} and is now {new.enum[name]}")
        elif names.get(value, name) != name:
            result.breaks.append(f"{where}: {value} meant {name} and now means {names[value]}")
        elif name not in new.enum:
            result.notices.append(f"{where}: the value {name} is newer than this build")


def _type(item: Field) -> str:
    return f"[{item.type}]" if item.vector else item.type
