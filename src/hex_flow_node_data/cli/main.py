"""Builds the command. Each subcommand imports its heavy parts only when it runs."""

import gc
import logging
import os
import sys
from typing import Annotated

import typer

from ..errors import DataError, explain
from ..terminal import LineFormatter, log
from .check import check
from .common import complain, show
from .console import console
from .demo import demo
from .export import export
from .import_ import import_
from .info import info
from .label import label
from .launch import launch
from .recipe import recipe
from .record import record
from .recover import recover
from .report import report
from .robot import robot
from .run import run_
from .view import view

app = typer.Typer(
    help="Record, inspect, check and export robot demonstrations.",
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
_COLLECTING = (demo, record, run_, console, launch, info, recover, view, label)
for _command in (*_COLLECTING, robot, check, report, recipe, export, import_):
    app.command(_command.__name__.rstrip("_"))(_command)


def _show_version(wanted: bool) -> None:
    if wanted:
        from ..episodes.manifest import package_version

        show([package_version()])
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", help="Print the version.", callback=_show_version)] = False,
) -> None:
    pass


def run(arguments: list[str]) -> int:
    handler = logging.StreamHandler()
    handler.setFormatter(LineFormatter())
    log.handlers = [handler]
    log.setLevel(logging.INFO)
    try:
        return int(app(arguments or ["--help"], prog_name="hex-flow-data", standalone_mode=False) or 0)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except (DataError, OSError) as error:
        complain(explain(error))
    except (typer.Abort, KeyboardInterrupt):
        return 130
    except Exception as error:
        if not hasattr(error, "format_message"):  # a usage error, whose class typer does not export
            raise
        complain(f"{error.format_message()} (see --help)")
    return 2


def main() -> None:
    gc.set_threshold(10_000)  # imports and parsed messages make many objects and few cycles
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(errors="backslashreplace")
    code = run(sys.argv[1:])
    gc.freeze()  # or the exit would search every object for cycles
    sys.exit(code)
