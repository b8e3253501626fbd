"""Messages about rows name `export`'s arguments. A caller that lacks one is told of the recipe's entry instead."""

import logging
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from ...errors import DataError
from ...robot.description import ACTION, STATE
from ...terminal import ARGUMENT, log

_ENTRIES = {"video": "cameras", "sensors": STATE, "actions": ACTION, "action_field": ACTION}


@contextmanager
def in_words_of(own: Mapping[str, str]) -> Iterator[None]:
    """Rewords errors and warnings. `own` are the caller's names for those arguments that it has."""

    def reworded(match: re.Match[str]) -> str:
        name, value = match[1], match[3] or match[2]
        if name in own or name == "events":
            return match[0].replace(name, own.get(name, name), 1)
        if value is None:
            return f"{_ENTRIES.get(name, name)} in a recipe"
        if name in _ENTRIES:
            listed = f"{_ENTRIES[name]}: {'{}' if name == 'video' else '[' + value.replace('=', '.') + ']'}"
            return f"{listed if name == 'video' else f'features: {{{listed}}}'} in a recipe"
        return f"{name}: {value} in a recipe"

    def reword(record: logging.LogRecord) -> bool:
        record.msg, record.args = ARGUMENT.sub(reworded, record.getMessage()), ()
        return True

    log.addFilter(reword)
    try:
        yield
    except DataError as error:
        error.args = (ARGUMENT.sub(reworded, str(error)),) if len(error.args) == 1 else error.args
        raise
    finally:
        log.removeFilter(reword)
