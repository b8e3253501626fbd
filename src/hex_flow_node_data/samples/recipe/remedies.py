"""Messages about rows name `export`'s arguments. A caller that lacks one is told of the recipe's entry instead."""

import logging
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from ...errors import DataError
from ...robot.description import ACTION, STATE
from ...terminal import ARGUMENT, log

_ENTRIES = {"video": "cameras", "sensors": STATE, "actions": ACTION, "action_field": ACTION}
_SAID_AGAIN = re.compile(r" in a recipe(?=(,| and| or) \S+ in a recipe)| or a recipe(?<=in a recipe or a recipe)")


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

    def in_own_words(text: str) -> str:
        return _SAID_AGAIN.sub("", ARGUMENT.sub(reworded, text))

    def reword(record: logging.LogRecord) -> bool:
        record.msg, record.args = in_own_words(record.getMessage()), ()
        return True

    log.addFilter(reword)
    try:
        yield
    except DataError as error:
        error.args = (in_own_words(str(error)),) if len(error.args) == 1 else error.args
        raise
    finally:
        log.removeFilter(reword)
