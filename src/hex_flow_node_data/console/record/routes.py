"""The requests of the Record screen. Each page has a WebSocket, which carries the news and the live pictures."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from aiohttp import ClientError, web

from ...episodes.folder.names import number_of
from ...errors import MalformedError
from ...messages.spec import Role
from ...settings.nodes import NodeSettings
from ..assets import to_json
from ..library.library import Library
from ..review.changes import Editor, Request
from ..review.routes import json_object, json_response
from .previews import LiveCamera, from_live_view, from_zenoh, local_port
from .recorder import CAMERA_ROLES, News, RecorderLink

_NEWS_S = 0.5  # at least this often, so that a page can tell when the console is gone
_HEARTBEAT_S = 10.0  # finds a tablet that has left without a word


@dataclass(eq=False)
class _Page:
    """Holds only the newest of everything, so a slow page skips pictures and delays nobody."""

    socket: web.WebSocketResponse
    is_watching: bool = False
    news: str | None = None
    pictures: dict[str, bytes] = field(default_factory=dict)
    has_mail: asyncio.Event = field(default_factory=asyncio.Event)

    async def deliver(self) -> None:
        with suppress(ConnectionError):
            while await self.has_mail.wait():
                self.has_mail.clear()
                news, pictures, self.news, self.pictures = self.news, self.pictures, None, {}
                if news:
                    await self.socket.send_str(news)
                for camera, jpeg in pictures.items():
                    await self.socket.send_bytes(b"%s\0%s" % (camera.encode(), jpeg))


@dataclass(frozen=True)
class Obeyed:
    """The answer to a command."""

    news: News
    episode: int | None  # the one that it started, ended or changed
    undo: Request | None


class _Feed(NamedTuple):
    port: int | None  # of the recorder's live view
    cameras: tuple[LiveCamera, ...]


class RecordRoutes:
    def __init__(self, link: RecorderLink, library: Library, editor: Editor, settings: NodeSettings) -> None:
        self._link = link
        self._library = library
        self._editor = editor
        self._settings = settings
        self._pages: set[_Page] = set()
        self._feed: _Feed | None = None
        self._feeding: asyncio.Task[None] | None = None

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/api/recorder", self._news),
            web.get("/api/live", self._live),
            web.post("/api/command", self._command),
        ]

    async def keep_pages_informed(self) -> None:
        last_take = None
        while True:
            with suppress(asyncio.TimeoutError):
                await asyncio.wait_for(self._link.changed.wait(), _NEWS_S)
            if (status := self._link.status) and status["last"] != last_take:
                last_take = status["last"]
                self._library.note_files()
            self._tell_news()
            self._adjust_feed()

    async def _news(self, _: web.Request) -> web.Response:
        return json_response(to_json(self._link.news()))

    async def _command(self, request: web.Request) -> web.Response:
        command, undo = await json_object(request), None
        path = await self._link.command(command)
        if path and command["op"] in ("label", "discard"):
            undo = await asyncio.to_thread(self._editor.undoing, path)
        self._library.note_files()
        return json_response(to_json(Obeyed(self._link.news(), number_of(path.name) if path else None, undo)))

    async def _live(self, request: web.Request) -> web.WebSocketResponse:
        page = _Page(web.WebSocketResponse(heartbeat=_HEARTBEAT_S, compress=False))
        await page.socket.prepare(request)
        self._pages.add(page)
        delivery = asyncio.create_task(page.deliver())
        try:
            self._tell_news()
            async for message in page.socket:
                page.is_watching = message.data == "watch"
                self._adjust_feed()
        finally:
            self._pages.remove(page)
            delivery.cancel()
        return page.socket

    def _tell_news(self) -> None:
        news = to_json(self._link.news()).decode()
        for page in self._pages:
            page.news = news
            page.has_mail.set()

    def _show(self, camera: str, jpeg: bytes) -> None:
        for page in self._pages:
            if page.is_watching:
                page.pictures[camera] = jpeg
                page.has_mail.set()

    def _adjust_feed(self) -> None:
        """Pictures are fetched only while a page watches, and once for all pages."""
        wanted, status = None, self._link.status
        if status and any(page.is_watching for page in self._pages):
            cameras = tuple(
                LiveCamera(name, topic["role"] == Role.DEPTH.value, topic["key"])
                for name, topic in status["topics"].items()
                if topic["role"] in CAMERA_ROLES
            )
            wanted = _Feed(local_port(status["live_url"]), cameras) if cameras else None
        if self._feeding and (wanted != self._feed or self._feeding.done()):
            self._feeding.cancel()
            self._feeding = None
        if wanted and not self._feeding:
            self._feed, self._feeding = wanted, asyncio.create_task(self._run_feed(wanted))

    async def _run_feed(self, feed: _Feed) -> None:
        if feed.port is None:
            await from_zenoh(self._settings, feed.cameras, self._show)
        else:
            with suppress(ClientError, OSError, MalformedError):  # tried again with the next status
                await from_live_view(feed.port, feed.cameras, self._show)
