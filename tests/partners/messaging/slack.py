"""Slack's Web API and Socket Mode."""

import json
import re
import threading
import time
import uuid
from contextlib import suppress
from urllib.parse import parse_qsl, urlsplit

from websockets.exceptions import ConnectionClosed
from websockets.sync.server import serve

from .service import PEOPLE, Posted, Refusal, Service

BOT_TOKEN, APP_TOKEN = "xoxb-1-of-the-stand-in", "xapp-1-of-the-stand-in"
METHOD_SCOPES = {
    "auth.test": None,
    "apps.connections.open": None,
    "users.info": "users:read",
    "users.lookupByEmail": "users:read.email",
    "chat.postMessage": "chat:write",
    "chat.update": "chat:write",
    "reactions.add": "reactions:write",
    "reactions.remove": "reactions:write",
    "files.getUploadURLExternal": "files:write",
    "files.completeUploadExternal": "files:write",
}
EVENT_SCOPES = {"app_mention": "app_mentions:read", "message.im": "im:history"}
USERS = {name: {"profile": {"email": email.capitalize()}} for name, email in PEOPLE.items()} | {
    "guest": {"profile": {"email": "guest@shop.example"}, "is_restricted": True},
    "stranger": {"profile": {"email": PEOPLE["ben"]}, "team_id": "T2", "is_stranger": True},
    "robot": {"profile": {}, "is_bot": True},
}


def refuse(error, **more):
    raise Refusal(200, {"ok": False, "error": error, **more})


class Slack(Service):
    key, surface = "slack", "slack-dm"

    def __init__(self, manifest):
        """The app has only the scopes and the events that its manifest asks for."""
        super().__init__()
        assert manifest["settings"]["socket_mode_enabled"] and manifest["settings"]["interactivity"]["is_enabled"]
        assert len(manifest["display_information"]["name"]) <= 35
        assert re.fullmatch(r"[a-z0-9._-]{1,80}", manifest["features"]["bot_user"]["display_name"])
        self.scopes = set(manifest["oauth_config"]["scopes"]["bot"])
        self.events = manifest["settings"]["event_subscriptions"]["bot_events"]
        assert all(EVENT_SCOPES[event] in self.scopes for event in self.events)
        self.env = {"SLACK_BOT_TOKEN": BOT_TOKEN, "SLACK_APP_TOKEN": APP_TOKEN, "SLACK_API_URL": f"{self.url}/api"}
        self.pings, self.sockets, self.acknowledged, self.tickets, self.retry_at = [], [], set(), set(), 0
        self.socket_server = serve(self.serve_socket, "127.0.0.1", 0)
        self.socket_port = self.socket_server.socket.getsockname()[1]
        threading.Thread(target=self.socket_server.serve_forever, daemon=True).start()

    def stop(self):
        super().stop()
        self.socket_server.shutdown()

    def next_ts(self):
        return f"{int(time.time())}.{next(self.serials):06}"

    def handle(self, verb, path, headers, body):
        address, token = urlsplit(path), headers.get("authorization", "").removeprefix("Bearer ")
        _, area, name = address.path.split("/", 2)
        if area == "upload":
            self.files[name] = (*self.files[name], body)
            return 200, b"OK", {}
        if area == "files":
            if token != BOT_TOKEN or "files:read" not in self.scopes:
                raise Refusal(302, b"", {"location": "/signin"})
            return 200, self.files[name], {}
        is_json = headers.get("content-type", "").startswith("application/json")
        fields = dict(parse_qsl(address.query)) | (
            json.loads(body or "{}") if is_json else dict(parse_qsl(body.decode()))
        )
        self.check_token(name, token)
        answer = getattr(self, name.replace(".", "_"))(fields) or {}
        return 200, {"ok": True, **answer}, {"x-oauth-scopes": ",".join(sorted(self.scopes))}

    def check_token(self, method, token):
        if method not in METHOD_SCOPES:
            refuse("unknown_method")
        if token not in [BOT_TOKEN, APP_TOKEN]:
            refuse("invalid_auth" if token else "not_authed")
        if (token == APP_TOKEN) != (method == "apps.connections.open"):
            refuse("not_allowed_token_type")
        if METHOD_SCOPES[method] not in [None, *self.scopes]:
            refuse("missing_scope", needed=METHOD_SCOPES[method])

    def auth_test(self, _):
        return {"team": "Shop", "user": "desk", "team_id": "T1", "user_id": "UBOT", "bot_id": "B1"}

    def apps_connections_open(self, _):
        path = f"/link/?ticket={uuid.uuid4()}"
        self.tickets.add(path)
        return {"url": f"ws://127.0.0.1:{self.socket_port}{path}"}

    def users_info(self, fields):
        user = USERS.get(fields["user"][1:].lower()) or refuse("user_not_found")
        user = {"id": fields["user"], "team_id": "T1", "deleted": False, "is_bot": False, "is_restricted": False} | user
        return {"user": user if "users:read.email" in self.scopes else user | {"profile": {}}}

    def users_lookupByEmail(self, fields):
        names = [name for name, email in PEOPLE.items() if email == fields["email"].lower()] or refuse(
            "users_not_found"
        )
        return self.users_info({"user": f"U{names[0].upper()}"})

    def recipient(self, channel):
        name = channel[1:].lower()
        if not (channel == "COPS" or (channel[0] in "UD" and name in USERS)):
            refuse("channel_not_found")
        return name if name != "robot" else refuse("cannot_dm_bot")

    def read_message(self, fields):
        """Returns what people see: the text and the buttons."""
        blocks = fields.get("blocks") or []
        blocks = json.loads(blocks) if isinstance(blocks, str) else blocks
        sections = [block["text"] for block in blocks if block["type"] == "section"]
        buttons = [one for block in blocks if block["type"] == "actions" for one in block["elements"]]
        if len(blocks) > 50 or any(not 0 < len(section["text"]) <= 3000 for section in sections):
            refuse("invalid_blocks")
        if len({one["action_id"] for one in buttons}) < len(buttons) or any(
            len(one["value"]) > 2000 for one in buttons
        ):
            refuse("invalid_blocks")
        text = fields.get("text") or ("" if blocks else refuse("no_text"))
        if len(text) > 4000:
            refuse("msg_too_long")
        finds_names = fields.get("link_names") or fields.get("parse") == "full"
        for one in [text, *(section["text"] for section in sections)]:
            self.pings += re.findall(r"<[!@#][^>]*>" + (r"|@\w+" if finds_names else ""), one)
        shown = "\n".join(section["text"] for section in sections) or text
        shown = shown.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")
        return shown, {one["text"]["text"]: one for one in buttons}

    def chat_postMessage(self, fields):
        if time.monotonic() < self.retry_at:
            self.refusals.append("Retry-After was not waited for")
        if self.rate_limited:
            self.rate_limited, self.retry_at = self.rate_limited - 1, time.monotonic() + 2
            raise Refusal(429, {"ok": False, "error": "ratelimited"}, {"retry-after": "2"})
        to, (text, buttons) = self.recipient(fields["channel"]), self.read_message(fields)
        message = Posted(self.next_ts(), to, text, fields.get("thread_ts"), buttons)
        self.post(message)
        return {"channel": self.channel_of(to), "ts": message.id}

    def chat_update(self, fields):
        is_it = lambda one: (self.channel_of(one.to), one.id) == (fields["channel"], fields["ts"])
        message = next(filter(is_it, self.posted), None) or refuse("message_not_found")
        message.text, buttons = self.read_message(fields)
        message.buttons = buttons if "blocks" in fields else message.buttons

    def reactions_add(self, fields):
        self.progress.append(fields["timestamp"])

    def reactions_remove(self, fields):
        if fields["timestamp"] not in self.progress:
            refuse("no_reaction")

    def files_getUploadURLExternal(self, fields):
        id = f"F{next(self.serials)}"
        self.files[id] = (fields["filename"], int(fields["length"]) or refuse("invalid_arguments"))
        return {"file_id": id, "upload_url": f"{self.url}/upload/{id}"}

    def files_completeUploadExternal(self, fields):
        [file] = json.loads(fields["files"])
        name, length, data = self.files[file["id"]]
        if length != len(data) or not re.fullmatch("[CGDZ][A-Z0-9]+", fields["channel_id"]):
            refuse("invalid_arguments")
        self.post(
            Posted(file["id"], self.recipient(fields["channel_id"]), "", fields.get("thread_ts"), file=(name, data))
        )
        return {"files": [file]}

    @staticmethod
    def channel_of(name):
        return f"{'C' if name == 'ops' else 'D'}{name.upper()}"

    def serve_socket(self, socket):
        self.tickets.remove(socket.request.path)
        socket.send(json.dumps({"type": "hello", "num_connections": len(self.sockets) + 1}))
        self.sockets.append(socket)
        with suppress(ConnectionClosed):
            for frame in socket:
                self.acknowledged.add(json.loads(frame)["envelope_id"])
        self.sockets.remove(socket)

    def ask_to_reconnect(self):
        for socket in list(self.sockets):
            socket.send(json.dumps({"type": "disconnect", "reason": "refresh_requested"}))

    def emit(self, kind, payload):
        """Sends an envelope twice to each connection. One that is not acknowledged in 3 s is sent again."""
        for attempt in range(20):
            ids = set()
            for socket in list(self.sockets) * 2:
                envelope = {
                    "envelope_id": str(uuid.uuid4()),
                    "type": kind,
                    "payload": payload,
                    "retry_attempt": attempt,
                }
                ids.add(envelope["envelope_id"])
                with suppress(ConnectionClosed):
                    socket.send(json.dumps(envelope | {"accepts_response_payload": False}))
            deadline = time.monotonic() + 3
            while time.monotonic() < deadline:
                if ids and ids <= self.acknowledged:
                    return
                time.sleep(0.02)
        raise TimeoutError("the hub does not acknowledge an envelope")

    def emit_event(self, event):
        self.emit(
            "events_api",
            {"type": "event_callback", "team_id": "T1", "event_id": f"Ev{uuid.uuid4().hex}", "event": event},
        )

    def say(self, name, text, file=None, thread=None, in_channel=False, **more):
        """Returns the message's id. A mention in a direct message comes as two events."""
        text = text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
        event = {"user": f"U{name.upper()}", "text": f"<@UBOT> {text}", "ts": self.next_ts(), **more}
        event |= {"channel": self.channel_of("ops" if in_channel else name)} | ({"thread_ts": thread} if thread else {})
        if file:
            id = f"F{next(self.serials)}"
            self.files[id] = file[1]
            event["files"] = [{"id": id, "name": file[0], "url_private_download": f"{self.url}/files/{id}"}]
        if not in_channel and "message.im" in self.events:
            self.emit_event(
                {"type": "message", "channel_type": "im"} | ({"subtype": "file_share"} if file else {}) | event
            )
        if "app_mention" in self.events:
            self.emit_event({"type": "app_mention"} | event)
        return event["ts"]

    def press(self, name, button):
        user = {"id": f"U{name.upper()}", "team_id": USERS[name].get("team_id", "T1")}
        self.emit(
            "interactive", {"type": "block_actions", "user": user, "actions": [button | {"action_ts": self.next_ts()}]}
        )
