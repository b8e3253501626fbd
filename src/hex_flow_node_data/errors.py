"""Errors that users are meant to read: one line, with the cause and the remedy."""

import errno
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from importlib.util import find_spec

NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class DataError(ValueError):
    """Bad usage or input. Commands print it and exit with code 2."""


class MalformedError(DataError):
    """Bytes that are not what their topic or file says they are."""


class RetryError(DataError):
    """A fault of a worker or a store, and not of the input: the same call may succeed."""


class MissingExtraError(DataError):
    """A fault of the installation, not of the file that was being read."""


class UnknownTopicError(DataError, KeyError):
    def __str__(self) -> str:
        return str(self.args[0])  # KeyError would put it in quotes


def require(extra: str, *modules: str) -> None:
    """Raise with the install line unless the modules of an extra are installed."""
    for module in modules:
        if find_spec(module) is None:
            raise MissingExtraError(
                f"this needs {module}, from the '{extra}' extra: "
                f"run pip install '.[{extra}]' in a checkout of this project"
            )


def nearest(word: str, known: Iterable[str]) -> str | None:
    """The known word that an unknown one is probably meant to be."""
    return next(iter(get_close_matches(word.lower(), list(known), n=1)), None)


def suggest(word: str, known: Iterable[str]) -> str:
    """The end of a message about an unknown word: the nearest known one, or all of them."""
    choices = list(known)
    meant = nearest(word, choices)
    return f"known: {', '.join(choices) or 'none'}" if meant is None else f"did you mean {meant!r}?"


@contextmanager
def writing_to(path: object) -> Iterator[None]:
    """A failed write, as on a full disk, does not say where it went. This adds that."""
    try:
        yield
    except OSError as error:
        is_copy = error.filename2 and error.errno in NO_ROOM  # which names its source first
        if not error.errno or (error.filename and not is_copy):
            raise
        raise OSError(error.errno, os.strerror(error.errno), str(path)) from None


def explain(error: BaseException) -> str:
    """One line for any error."""
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    text = " ".join(str(error).split())
    return text if isinstance(error, DataError) else f"{type(error).__name__}: {text}"
