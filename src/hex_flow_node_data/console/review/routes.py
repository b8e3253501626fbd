"""The requests of Review and Overview. Whatever reads a file runs on a thread, so that the server stays responsive."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import lru_cache
from typing import Any

import orjson
from aiohttp import web

from ...episodes.read.reader import Reader
from ...errors import DataError
from ...messages.images.preview import Previewer
from ...settings.thresholds import Thresholds
from ..assets import to_json
from ..library.entries import Entry
from ..library.library import Library
from ..library.robots import Basis, robot_of
from .changes import Editor
from .pictures import end_pictures, picture, thumbnail
from .playback import playback_of

_OPEN_EPISODES = 4  # for a few people, each with one on the screen
_KEPT_ENDS = 1024  # pairs of pictures, of about 25 kB
_PICTURE_SIDE = 1280
_PICTURE_QUALITY = 85
_PICTURE_THREADS = 4
_FOREVER = {"Cache-Control": "private, max-age=86400, immutable"}  # an episode's id changes if its file does


def json_response(body: bytes) -> web.Response:
    return web.Response(body=body, content_type="application/json")


async def json_object(request: web.Request) -> dict[str, Any]:
    try:
        body = orjson.loads(await request.read())
    except orjson.JSONDecodeError as error:
        raise DataError(f"the request is not JSON ({error})") from None
    if not isinstance(body, dict):
        raise DataError("the request must be a JSON object")
    return body


@lru_cache(_OPEN_EPISODES)
def _reader(entry: Entry) -> Reader:
    """Its file is closed when the last thread lets go of it."""
    return Reader(entry.path, labels={}, quiet=True)


@lru_cache(_OPEN_EPISODES)
def _playback_json(entry: Entry, basis: Basis) -> bytes:
    return to_json(playback_of(_reader(entry), Thresholds(), {}, robot_of(entry.path, basis)))


def _picture(entry: Entry, camera: str, number: int) -> bytes:
    return picture(_reader(entry), camera, number, Previewer(_PICTURE_SIDE, _PICTURE_QUALITY))


def _thumbnail(entry: Entry) -> bytes:
    with closing(Reader(entry.path, labels={}, quiet=True)) as reader:
        return thumbnail(reader)


@lru_cache(_KEPT_ENDS)
def _end_pictures(entry: Entry, camera: str, trim: tuple[float, ...]) -> dict[str, bytes]:
    with closing(Reader(entry.path, labels={}, quiet=True)) as reader:
        return end_pictures(reader, camera, trim)


class ReviewRoutes:
    def __init__(self, library: Library, editor: Editor) -> None:
        self._library = library
        self._editor = editor
        # A camera keeps to one thread, whose H.264 decoder can then go on from the frame before.
        self._picture_threads = [ThreadPoolExecutor(1, "picture") for _ in range(_PICTURE_THREADS)]
        self._thumbnail_thread = ThreadPoolExecutor(1, "thumbnail")

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/api/episodes", self._episodes),
            web.get("/api/playback", self._playback),
            web.get("/api/findings", self._findings),
            web.get("/api/frame", self._frame),
            web.get("/api/thumbnail", self._thumbnail),
            web.get("/api/{end:first|last}", self._end_picture),
            web.post("/api/motions", self._motions),
            web.post("/api/change", self._change),
        ]

    def _entry(self, request: web.Request) -> Entry:
        return self._library.entry(request.query.get("episode", ""))

    async def _episodes(self, request: web.Request) -> web.Response:
        listing = await asyncio.to_thread(self._library.listing, request.query.get("since"))
        return web.Response(status=204) if listing is None else json_response(listing)

    async def _playback(self, request: web.Request) -> web.Response:
        entry = self._entry(request)
        await asyncio.to_thread(self._library.hurry, entry)
        return json_response(await asyncio.to_thread(_playback_json, entry, entry.basis))

    async def _findings(self, request: web.Request) -> web.Response:
        verdict = self._entry(request).compared
        return json_response(to_json(verdict["incidents"] if verdict else []))

    async def _frame(self, request: web.Request) -> web.Response:
        camera, number = request.query.get("camera", ""), request.query.get("number", "")
        if not (number.isascii() and number.isdecimal() and len(number) < 10):
            raise DataError(f"{number!r:.30} is not the number of a frame")
        thread = self._picture_threads[hash(camera) % _PICTURE_THREADS]
        jpeg = await asyncio.wrap_future(thread.submit(_picture, self._entry(request), camera, int(number)))
        return web.Response(body=jpeg, content_type="image/jpeg", headers=_FOREVER)

    async def _thumbnail(self, request: web.Request) -> web.Response:
        jpeg = await asyncio.wrap_future(self._thumbnail_thread.submit(_thumbnail, self._entry(request)))
        return web.Response(body=jpeg, content_type="image/jpeg", headers=_FOREVER)

    async def _end_picture(self, request: web.Request) -> web.Response:
        """The page adds the trim to the address, which is then new whenever the picture is."""
        entry = self._entry(request)
        wanted = (entry, request.query.get("camera", ""), tuple(entry.facts.labels.get("trim") or ()))
        jpegs = await asyncio.wrap_future(self._thumbnail_thread.submit(_end_pictures, *wanted))
        if (end := request.match_info["end"]) not in jpegs:
            raise DataError(f"{entry.path.name} has no {end} picture from this camera")
        return web.Response(body=jpegs[end], content_type="image/jpeg", headers=_FOREVER)

    async def _motions(self, request: web.Request) -> web.Response:
        """A POST, because an address cannot hold so many ids."""
        ids = (await json_object(request)).get("episodes")
        if not isinstance(ids, list):
            raise DataError("episodes must be a list of ids")
        motions = self._library.motions(map(str, ids))
        return json_response(to_json({id: orjson.Fragment(motion) for id, motion in motions.items()}))

    async def _change(self, request: web.Request) -> web.Response:
        reverse = await asyncio.to_thread(
            self._editor.apply, request.query.get("episode", ""), await json_object(request)
        )
        listing = await asyncio.to_thread(self._library.listing)
        return json_response(to_json({"reverse": reverse, "listing": orjson.Fragment(listing or b"null")}))
