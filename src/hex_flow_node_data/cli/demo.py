from pathlib import Path
from typing import Annotated

import typer

from .record import check_seconds


def demo(
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where episodes go.")] = Path("hex_record_data"),
    seconds: Annotated[
        float | None, typer.Option(metavar="N", help="Record one episode of this length, then exit.")
    ] = None,
    port: Annotated[int, typer.Option(min=0, max=65535, help="Foxglove's port; if busy, a free one.")] = 8765,
) -> int:
    """Record a synthetic robot: no hardware, and a router of its own."""
    from ..nodes.demo import run_demo

    check_seconds(seconds)
    return run_demo(out.expanduser().absolute(), seconds, port)
