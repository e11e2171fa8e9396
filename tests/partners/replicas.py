"""Replicas of a hub on one PostgreSQL, and haproxy in front of them."""

import hashlib
import hmac
import json
import shutil

import httpx2
from conftest import HUBRUN, eventually, free_port
from postgres import program

HOOK_SECRET = "the webhook's secret"
HAPROXY = """defaults
  mode http
  option http-server-close
  option redispatch 1
  retries 3
  timeout connect 1s
  timeout client 60s
  timeout server 60s
listen hub
  bind 127.0.0.1:{port}
  balance roundrobin
  option httpchk GET /readyz
"""


class Endpoint:
    def __init__(self, hub):
        self.hub = hub
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.http = httpx2.Client(base_url=self.url, timeout=60)

    def post(self, path, token, **args):
        return self.http.post(path, json=args, headers={"Authorization": f"Bearer {token}"})

    def deliver(self, flow, delivery, **args):
        body = json.dumps(args).encode()
        signature = hmac.new(HOOK_SECRET.encode(), body, hashlib.sha256).hexdigest()
        headers = {"X-Hub-Signature-256": f"sha256={signature}", "X-GitHub-Delivery": delivery}
        return self.http.post(f"/hooks/{flow}", content=body, headers=headers)

    def is_ready(self):
        return self.http.get("/readyz").status_code == 200


class Replica(Endpoint):
    """A server with a copy of the hub's files, as on a machine of its own."""

    def __init__(self, hub, *flags, wait=True):
        super().__init__(hub)
        self.flags = flags
        self.root = hub.root.with_name(f"replica-{self.port}")
        shutil.copytree(hub.root, self.root, ignore=shutil.ignore_patterns(".hubrun"))
        self.start(wait)

    def start(self, wait=True):
        command = [HUBRUN, "--hub", self.root, "serve", "--port", str(self.port), *self.flags]
        self.process = self.hub.start(command, self.port if wait else None)


class Proxy(Endpoint):
    """Sends each request to the next replica, also within one connection."""

    def start(self, replicas):
        servers = [f"  server r{it.port} 127.0.0.1:{it.port} check inter 300ms fall 1 rise 1\n" for it in replicas]
        config = self.hub.root.with_name("haproxy.cfg")
        config.write_text(HAPROXY.format(port=self.port) + "".join(servers))
        self.hub.start([program("haproxy"), "-q", "-db", "-f", config], self.port)
        eventually(self.is_ready, "the proxy has a replica")
        return self
