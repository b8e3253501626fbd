"""Live pictures of the recorder's cameras, a few a second. Each function runs until it is cancelled.

The recorder's own live view is preferred: it has the frames already, ROS ones too, and sends them as small JPEGs.
A second subscriber would make the router send every raw frame twice.
"""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import NamedTuple
from urllib.parse import urlsplit

import aiohttp

from ...bus.session import Bus, Sample
from ...errors import MalformedError
from ...live.protocol import SUBPROTOCOLS, parse_message_data
from ...messages.images.frames import from_wire
from ...messages.images.preview import Previewer
from ...messages.stored import COMPRESSED_IMAGE, load_frame
from ...settings.nodes import NodeSettings
from ..guard import is_loopback

Show = Callable[[str, bytes], None]  # takes a camera's name and a JPEG

_COLOUR_PAUSE_S = 0.06
_DEPTH_PAUSE_S = 0.3  # colouring depth costs several times as much
_SIDE = 960


class LiveCamera(NamedTuple):
    name: str
    is_depth: bool
    key: str | None  # Zenoh's

    @property
    def pause_s(self) -> float:
        return _DEPTH_PAUSE_S if self.is_depth else _COLOUR_PAUSE_S


def local_port(live_url: str | None) -> int | None:
    """The live view's port, if loopback reaches it. A status comes from the network, so no other host is called."""
    with suppress(ValueError):
        address = urlsplit(live_url or "")
        if (is_loopback(address.hostname) and address.hostname != "::1") or address.hostname == "0.0.0.0":
            return address.port
    return None


async def from_live_view(port: int, cameras: tuple[LiveCamera, ...], show: Show) -> None:
    """Subscribes for one frame at a time, so that the recorder encodes few more than are shown."""
    by_topic = {f"{camera.name}_cmap" if camera.is_depth else camera.name: camera for camera in cameras}
    by_channel: dict[int, LiveCamera] = {}
    pauses: dict[int, asyncio.Task[None]] = {}
    async with (
        aiohttp.ClientSession() as session,
        session.ws_connect(f"ws://127.0.0.1:{port}", protocols=SUBPROTOCOLS) as socket,
    ):

        async def subscribe(channel: int, after_s: float = 0) -> None:
            await asyncio.sleep(after_s)
            with suppress(ConnectionError):
                await socket.send_json({"op": "subscribe", "subscriptions": [{"id": channel, "channelId": channel}]})

        try:
            async for message in socket:
                if message.type is aiohttp.WSMsgType.TEXT:
                    for channel in message.json().get("channels", []):
                        if channel["topic"] in by_topic:
                            by_channel[channel["id"]] = by_topic[channel["topic"]]
                            await subscribe(channel["id"])
                elif message.type is aiohttp.WSMsgType.BINARY and (parsed := parse_message_data(message.data)):
                    channel, data = parsed
                    camera = by_channel[channel]
                    show(camera.name, bytes(load_frame(COMPRESSED_IMAGE, data).data))
                    if channel not in pauses or pauses[channel].done():
                        await socket.send_json({"op": "unsubscribe", "subscriptionIds": [channel]})
                        pauses[channel] = asyncio.create_task(subscribe(channel, camera.pause_s))
        finally:
            for pause in pauses.values():
                pause.cancel()


async def from_zenoh(settings: NodeSettings, cameras: tuple[LiveCamera, ...], show: Show) -> None:
    """For a recorder without a live view. The session exists only while this runs."""
    newest: dict[str, Sample] = {}

    async def follow(camera: LiveCamera) -> None:
        preview = Previewer(_SIDE)
        while True:
            await asyncio.sleep(camera.pause_s)
            if (sample := newest.pop(camera.name, None)) is not None:
                with suppress(MalformedError):  # the recorder reports these
                    frame = await asyncio.to_thread(preview, from_wire(sample.payload.to_bytes()))
                    show(camera.name, bytes(frame.data))

    bus = Bus("console_cameras", settings.zenoh_connect, settings.zenoh_config, quiet=True)
    for camera in cameras:
        if camera.key:
            bus.subscribe(camera.key, partial(newest.__setitem__, camera.name), bulk=True)
    bus.start()
    try:
        await asyncio.gather(*map(follow, cameras))
    finally:
        bus.close(0)
