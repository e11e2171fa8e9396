"""A real mail server on loopback, and what it has received."""

import json
import urllib.request

from conftest import eventually, free_port, is_listening


class Mailpit:
    def __init__(self, hub, *options):
        self.port, api_port = free_port(), free_port()
        self.api = f"http://127.0.0.1:{api_port}/api/v1"
        addresses = ["--smtp", f"127.0.0.1:{self.port}", "--listen", f"127.0.0.1:{api_port}"]
        hub.start(["mailpit", "--disable-version-check", "--smtp-disable-rdns", *addresses, *options], api_port)
        eventually(lambda: is_listening(self.port), "Mailpit listens")

    def get(self, path):
        return urllib.request.urlopen(f"{self.api}/{path}").read()

    def messages(self):
        """The newest is first."""
        return [
            json.loads(self.get(f"message/{entry['ID']}")) for entry in json.loads(self.get("messages"))["messages"]
        ]

    def attachment(self, message):
        return self.get(f"message/{message['ID']}/part/{message['Attachments'][0]['PartID']}")
