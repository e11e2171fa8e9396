"""What the stand-ins share: an HTTP server, and a record of what each person has been sent."""

import itertools
import json
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

PEOPLE = {name: f"{name}@shop.example" for name in ["ana", "ben", "cy"]}


@dataclass
class Posted:
    """A message from the hub. `to` is a person's short name, or a channel."""

    id: str
    to: str
    text: str
    thread: str | None = None
    buttons: dict = field(default_factory=dict)
    file: tuple | None = None


class Refusal(Exception):
    def __init__(self, status, body, headers=None):
        self.response = (status, body, headers or {})


class Handler(BaseHTTPRequestHandler):
    def respond(self):
        service = self.server.service
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        try:
            status, answer, headers = service.handle(self.command, self.path, self.headers, body)
        except Refusal as refusal:
            status, answer, headers = refusal.response
            service.refusals.append(answer)
        data = answer if isinstance(answer, bytes) else json.dumps(answer).encode()
        kind = "application/octet-stream" if isinstance(answer, bytes) else "application/json"
        self.send_response(status)
        for name, value in {"content-type": kind, "content-length": len(data), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data)

    do_GET = do_POST = respond

    def log_message(self, *_):
        pass


class Service:
    def __init__(self):
        self.posted = []
        self.refusals = []
        # The ids of the messages that the hub has shown itself to be working on.
        self.progress = []
        # How many of the next messages are refused as too fast.
        self.rate_limited = 0
        # Is called when a message has been taken, before the hub learns that.
        self.after_posting = lambda: None
        self.files = {}
        self.serials = itertools.count(1)
        self.http = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.http.service = self
        self.url = f"http://127.0.0.1:{self.http.server_port}"
        threading.Thread(target=self.http.serve_forever, args=[0.02], daemon=True).start()

    def post(self, message):
        self.posted.append(message)
        self.after_posting()

    def texts(self, to):
        return [message.text for message in self.posted if message.to == to and not message.file]

    def stop(self):
        self.http.shutdown()
