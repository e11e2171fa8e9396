"""WhatsApp's Cloud API and its webhook."""

import email
import hashlib
import hmac
import json
import time
from urllib.parse import urlsplit

import httpx2

from .service import PEOPLE, Posted, Refusal, Service

TOKEN, APP_SECRET, VERIFY_TOKEN, PHONE_ID = "EAA-of-the-stand-in", "the-apps-own-secret", "the-verify-token", "1055"
PHONES = {"ana": "491510000001", "ben": "491510000002", "cy": "491510000003", "stranger": "491510000009"}
ROSTER = "phone,email\n" + "".join(f"+{PHONES[name]},{address}\n" for name, address in PEOPLE.items())
MEDIA_TYPES = ["image/png", "image/jpeg", "text/plain", "application/pdf", "application/vnd.ms-excel"]
TEMPLATE = {"name": "desk_waiting", "language": {"code": "en"}}


def refuse(code, message, status=400):
    raise Refusal(status, {"error": {"message": message, "type": "OAuthException", "code": code, "fbtrace_id": "A1"}})


def refuse_if(condition, parameter):
    if condition:
        refuse(100, f"(#100) Invalid parameter: {parameter}")


class WhatsApp(Service):
    key = surface = "whatsapp"

    def __init__(self):
        super().__init__()
        self.env = {
            "WHATSAPP_TOKEN": TOKEN,
            "WHATSAPP_PHONE_NUMBER_ID": PHONE_ID,
            "WHATSAPP_APP_SECRET": APP_SECRET,
            "WHATSAPP_VERIFY_TOKEN": VERIFY_TOKEN,
            "WHATSAPP_API_URL": f"{self.url}/v26.0",
        }
        # The origins that get each delivery.
        self.subscribers = []
        self.last_written = {}
        self.scopes = {"whatsapp_business_management", "whatsapp_business_messaging"}

    def handle(self, verb, path, headers, body):
        if headers.get("authorization") != f"Bearer {TOKEN}":
            refuse(190, "Invalid OAuth access token - Cannot parse access token", 401)
        match verb, urlsplit(path).path.split("/")[1:]:
            case "GET", ["download", id]:
                answer = self.files[id][1]
            case "GET", [_, "me", "permissions"]:
                answer = {"data": [{"permission": scope, "status": "granted"} for scope in self.scopes]}
            case "POST", _ if "whatsapp_business_messaging" not in self.scopes:
                refuse(10, "(#10) Application does not have permission for this action", 403)
            case "GET", [_, id] if id == PHONE_ID:
                answer = {"id": id, "verified_name": "Shop", "display_phone_number": "+1 555-0100"}
            case "GET", [_, id] if id in self.files:
                answer = self.describe_media(id) | {
                    "url": f"{self.url}/download/{id}",
                    "file_size": len(self.files[id][1]),
                }
            case "POST", [_, id, "media"] if id == PHONE_ID:
                answer = self.upload(headers["content-type"], body)
            case "POST", [_, id, "messages"] if id == PHONE_ID:
                answer = self.accept(json.loads(body))
            case _:
                refuse(100, f"Unsupported {verb.lower()} request. The object does not exist")
        return 200, answer, {}

    def describe_media(self, id):
        _, data, mime_type = self.files[id]
        return {"id": id, "mime_type": mime_type, "sha256": hashlib.sha256(data).hexdigest()}

    def upload(self, content_type, body):
        form = email.message_from_bytes(f"Content-Type: {content_type}\r\n\r\n".encode() + body)
        parts = {part.get_param("name", header="content-disposition"): part for part in form.get_payload()}
        refuse_if("messaging_product" not in parts, "messaging_product")
        file, id = parts["file"], str(9000 + next(self.serials))
        refuse_if(file.get_content_type() not in MEDIA_TYPES, "file")
        self.files[id] = (file.get_filename(), file.get_payload(decode=True), file.get_content_type())
        return {"id": id}

    def accept(self, message):
        refuse_if(message.get("messaging_product") != "whatsapp", "messaging_product")
        if message.get("status") == "read":
            self.progress.append(message["message_id"])
            return {"success": True}
        if self.rate_limited:
            self.rate_limited -= 1
            refuse(131056, "(#131056) (Business Account, Consumer Account) pair rate limit hit")
        # Without a plus sign, the business's own country code may be put before it.
        refuse_if(not message["to"].startswith("+"), "to")
        phone, kind = message["to"][1:], message["type"]
        name = next(name for name in PHONES if PHONES[name] == phone)
        posted = Posted(f"wamid.{next(self.serials)}", name, "", message.get("context", {}).get("message_id"))
        self.read_content(posted, kind, message[kind])
        # The real service accepts it too, and reports the failure later.
        if kind != "template" and time.time() - self.last_written.get(name, 0) > 86400:
            self.refusals.append(f"{name} has not written for 24 hours")
        else:
            self.post(posted)
        contact = {"input": message["to"], "wa_id": phone}
        return {"messaging_product": "whatsapp", "contacts": [contact], "messages": [{"id": posted.id}]}

    def read_content(self, posted, kind, content):
        if kind == "text":
            posted.text = content["body"]
            refuse_if(not 0 < len(posted.text) <= 4096, "text.body")
        elif kind == "interactive":
            posted.text, replies = content["body"]["text"], [one["reply"] for one in content["action"]["buttons"]]
            refuse_if(content["type"] != "button" or not 0 < len(posted.text) <= 1024, "interactive.body")
            refuse_if(
                len(replies) > 3 or any(len(one["title"]) > 20 or len(one["id"]) > 256 for one in replies), "buttons"
            )
            posted.buttons = {one["title"]: one for one in replies}
        elif kind == "template":
            if {key: content[key] for key in TEMPLATE} != TEMPLATE:
                refuse(132001, "(#132001) Template name does not exist in the translation", 404)
            posted.text = "[template]"
        else:
            refuse_if(kind not in ["image", "document"] or content["id"] not in self.files, "type")
            name, data, mime_type = self.files[content["id"]]
            refuse_if(kind == "image" and not mime_type.startswith("image/"), "image")
            posted.file = (content.get("filename", name), data)

    def delivery(self, name, **value):
        """Returns a body and its headers."""
        contact = {"profile": {"name": name}, "wa_id": PHONES[name], "user_id": f"DE.{PHONES[name][::-1]}"}
        metadata = {"display_phone_number": "15550100", "phone_number_id": PHONE_ID}
        value = {"messaging_product": "whatsapp", "metadata": metadata, "contacts": [contact]} | value
        entry = {"id": "77", "changes": [{"field": "messages", "value": value}]}
        body = json.dumps({"object": "whatsapp_business_account", "entry": [entry]}).encode()
        signature = hmac.new(APP_SECRET.encode(), body, hashlib.sha256).hexdigest()
        return body, {"content-type": "application/json", "x-hub-signature-256": f"sha256={signature}"}

    def deliver(self, body, headers):
        """Sends it twice to each subscriber."""
        for origin in self.subscribers * 2:
            assert (
                httpx2.post(f"{origin}/webhooks/whatsapp", content=body, headers=headers, timeout=60).status_code == 200
            )

    def write(self, name, kind, content, seconds_ago=0, **more):
        self.last_written[name] = int(time.time()) - seconds_ago
        message = {"from": PHONES[name], "id": f"wamid.{next(self.serials)}", "timestamp": str(self.last_written[name])}
        self.deliver(*self.delivery(name, messages=[message | {"type": kind, kind: content} | more]))
        return message["id"]

    def say(self, name, text, file=None, thread=None, seconds_ago=0):
        """A chat has no threads."""
        if not file:
            return self.write(name, "text", {"body": text}, seconds_ago)
        id, is_image = str(9000 + next(self.serials)), file[0].endswith(".png")
        self.files[id] = (*file, "image/png" if is_image else "text/plain")
        content = self.describe_media(id) | {"caption": text, "url": f"{self.url}/download/{id}"}
        return (
            self.write(name, "image", content)
            if is_image
            else self.write(name, "document", content | {"filename": file[0]})
        )

    def press(self, name, button):
        context = {"from": "15550100", "id": "wamid.0"}
        self.write(name, "interactive", {"type": "button_reply", "button_reply": button}, context=context)

    def fail(self, message, code=131026):
        error = {"code": code, "title": "Message undeliverable", "message": "Message undeliverable"}
        status = {"id": message.id, "status": "failed", "timestamp": str(int(time.time())), "errors": [error]}
        self.deliver(*self.delivery(message.to, statuses=[status | {"recipient_id": PHONES[message.to]}]))
