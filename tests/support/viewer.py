"""A client of Foxglove's WebSocket protocol."""

import json
import socket
import struct

from websockets.sync.client import connect


class Viewer:
    def __init__(self, url, subprotocol="foxglove.sdk.v1", **options):
        self._context = connect(
            url, subprotocols=[subprotocol], max_size=None, proxy=None, close_timeout=0.1, **options
        )
        self.socket = self._context.__enter__()
        self.times = []  # as the server has told them; viewers stamp each message with the last
        self.channels, self.info, self.problems, self._names = {}, None, [], []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.socket.socket.shutdown(socket.SHUT_RDWR)
        self.socket.close()

    def receive(self):
        """A binary frame, or None after a text frame."""
        frame = self.socket.recv(20)
        if isinstance(frame, bytes):
            self.times += struct.unpack_from("<Q", frame, 1) if frame[0] == 2 else ()
            return frame
        event = json.loads(frame)
        if event["op"] == "advertise":
            self.channels |= {channel["topic"]: channel for channel in event["channels"]}
        elif event["op"] == "serverInfo":
            self.info = event
        elif event["op"] == "status":
            self.problems.append(event["message"])
        return None

    def subscribe(self, *topics):
        for _ in range(2000):
            if set(topics) <= self.channels.keys():
                break
            self.receive()
        wanted = [{"id": len(self._names) + n, "channelId": self.channels[t]["id"]} for n, t in enumerate(topics)]
        self._names += topics
        self.socket.send(json.dumps({"op": "subscribe", "subscriptions": wanted}))

    def next(self, topic):
        """Its next log time and data."""
        for _ in range(5000):
            if (frame := self.receive()) and frame[0] == 1:
                number, time_ns = struct.unpack_from("<IQ", frame, 1)
                if self._names[number] == topic:
                    return time_ns, frame[13:]
        raise AssertionError(f"no message on {topic}")

    def control(self, playing, speed=1.0, seek_ns=None):
        request = struct.pack("<BBfBQI", 3, 0 if playing else 1, speed, seek_ns is not None, seek_ns or 0, 2)
        self.socket.send(request + b"id")
