"""Serves the page, until a signal ends the process."""

import asyncio
import errno
import signal
import socket
from collections.abc import Callable
from pathlib import Path

from aiohttp import web
from aiohttp.typedefs import Handler

from ..episodes.labels.edits import ConflictError
from ..episodes.safe_values import safe_text
from ..errors import DataError, explain
from ..settings.nodes import NodeSettings
from .assets import REPORT_SCRIPT, page_files, script_setting
from .guard import add_headers, guard, is_loopback, new_token
from .library.library import Library
from .record.recorder import RecorderLink
from .record.routes import RecordRoutes
from .review.changes import Editor
from .review.routes import ReviewRoutes

_USUAL_PORTS = range(8770, 8780)  # so that the address is the same each day, and for each of a few consoles
_CLOSING_S = 0.3  # for requests that are under way


def listen(host: str, port: int | None) -> socket.socket:
    """Without a port, on the first usual one that is free, or else on any."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    for candidate in (*_USUAL_PORTS, 0) if port is None else (port,):
        try:
            return socket.create_server((host, candidate), family=family)
        except (OSError, TypeError) as error:  # TypeError: a host name that cannot be encoded
            if getattr(error, "errno", None) != errno.EADDRINUSE:
                raise DataError(f"cannot listen on {host}:{candidate} ({explain(error)})") from None
    raise DataError(f"cannot listen on {host}:{port}: the port is in use; choose another `port`")


def address_of(listener: socket.socket, token: str | None) -> str:
    host, port, *_ = listener.getsockname()
    host = socket.gethostname() if host in ("0.0.0.0", "::") else f"[{host}]" if ":" in host else host
    return f"http://{host}:{port}/{f'?token={token}' if token else ''}"


@web.middleware
async def _one_line_errors(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except (DataError, OSError) as error:
        refusal = web.HTTPConflict if isinstance(error, ConflictError) else web.HTTPBadRequest
        raise refusal(text=safe_text(explain(error))) from None


def _page_routes() -> list[web.RouteDef]:
    files = page_files()

    async def send_file(request: web.Request) -> web.StreamResponse:
        name = request.match_info.get("name", "index.html")
        if name == REPORT_SCRIPT:
            return web.Response(body=script_setting("const REPORT", None), content_type="text/javascript")
        if name not in files:
            raise web.HTTPNotFound
        return web.FileResponse(files[name])

    return [web.get("/", send_file), web.get("/{name:.+}", send_file)]


async def serve(
    folder: Path,
    listener: socket.socket,
    settings: NodeSettings,
    announce: Callable[[str], None],
    robot: Path | None = None,
) -> None:
    """`announce` gets the address once the page can be opened."""
    token = None if is_loopback(listener.getsockname()[0]) else new_token()
    library = Library(folder, robot)
    link = RecorderLink(library.folder, settings)
    editor = Editor(library)
    record = RecordRoutes(link, library, editor, settings)
    app = web.Application(middlewares=[guard(token), _one_line_errors])
    app.on_response_prepare.append(add_headers)
    app.add_routes([*ReviewRoutes(library, editor).routes(), *record.routes(), *_page_routes()])
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=_CLOSING_S)
    await runner.setup()
    await web.SockSite(runner, listener).start()
    loop, informing = asyncio.get_running_loop(), asyncio.create_task(record.keep_pages_informed())
    for number in (signal.SIGINT, signal.SIGTERM):
        loop.add_signal_handler(number, informing.cancel)
    announce(address_of(listener, token))
    loop.run_in_executor(None, library.listing)  # checks begin before a page asks
    try:
        await informing
    except asyncio.CancelledError:
        await runner.cleanup()
        link.close()
