"""A console in a process of its own, and its page as a person uses it."""

import json
import time
import urllib.error
import urllib.request
from dataclasses import dataclass
from urllib.parse import urlencode

from . import processes
from .processes import BIN, Process, free_port


def until(condition, timeout_s=30, what=""):
    """Asks less often than for a file, since each question keeps a server or a browser from its work."""
    return processes.until(lambda: condition() or time.sleep(0.1), timeout_s, what)


@dataclass
class Answer:
    status: int
    body: bytes
    headers: dict

    @property
    def json(self):
        assert self.status == 200, self
        return json.loads(self.body)


class Console:
    def __init__(self, folder, *options, prefix=(), **settings):
        """Unless it is told of a router, it looks for one where there is none, and not by multicast."""
        settings.setdefault("ZENOH_CONNECT", f"tcp/127.0.0.1:{free_port()}")
        self.process = Process(*prefix, BIN / "hex-flow-data", "console", folder, "--port", 0, *options, **settings)
        match = self.process.expect(r"Console: http://\S+:(\d+)/(?:\?token=(\S+))?\s", 60)
        self.url, self.token = f"http://127.0.0.1:{match[1]}/", match[2]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.close()
        assert "Traceback" not in self.process.output, self.process.output

    def ask(self, path, body=None, headers=None, **query):
        data = body if isinstance(body, bytes | None) else json.dumps(body).encode()
        url = self.url + path + (f"?{urlencode(query)}" if query else "")
        request = urllib.request.Request(url, data, {"Content-Type": "application/json"} | (headers or {}))
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}), urllib.request.HTTPCookieProcessor())
        try:
            response = opener.open(request, timeout=60)
        except urllib.error.HTTPError as refusal:
            response = refusal
        with response:
            return Answer(response.status, response.read(), dict(response.headers))

    def rows(self):
        return self.ask("api/episodes").json["episodes"]

    def checked_rows(self, timeout_s=100):
        return until(lambda: (rows := self.rows()) and all(row["verdict"] for row in rows) and rows, timeout_s)

    def change(self, row, **change):
        return self.ask("api/change", change, episode=row["id"])
