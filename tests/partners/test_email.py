"""`ctx.email.send` over TLS, as Mailpit reads it."""

import subprocess

import pytest
from mailpit import Mailpit

PASSWORD = "p@ss:word/of-the-desk"
SCRIPT = r"""
tool "send" { description = "d", uses = { email = { "*@customer.example" } }, run = function(_, ctx)
  return ctx.email.send {
    to = "Zoë Müller <zoe@customer.example>",
    bcc = "audit@customer.example",
    subject = ("Grüße, 注文 🎉 "):rep(9) .. "end",
    text = "Schön\n.\nFrom here",
    html = "<p>Schön</p>",
    attachments = { { filename = "Größe \"1\".bin", content = "\0\255\n\r" } },
  }
end }
"""


@pytest.fixture
def certificate(tmp_path):
    """Returns the authority's certificate, and Mailpit's options for one that it signed."""

    def create(name, *options):
        files = ["-keyout", tmp_path / f"{name}.key", "-out", tmp_path / f"{name}.pem"]
        subprocess.run(["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", *files, *options], check=True)

    create("ca", "-subj", "/CN=authority")
    extensions = ["-addext", "subjectAltName=DNS:localhost", "-addext", "basicConstraints=CA:FALSE"]
    create("mail", "-subj", "/CN=localhost", "-CA", tmp_path / "ca.pem", "-CAkey", tmp_path / "ca.key", *extensions)
    return tmp_path / "ca.pem", ["--smtp-tls-cert", tmp_path / "mail.pem", "--smtp-tls-key", tmp_path / "mail.key"]


@pytest.mark.parametrize(
    ("mode", "url"), [("--smtp-require-starttls", "smtp://{}?tls=required"), ("--smtp-require-tls", "smtps://{}")]
)
def test_a_message_arrives_whole_over_tls_with_a_password(hub, certificate, monkeypatch, mode, url):
    authority, options = certificate
    monkeypatch.setenv("MP_SMTP_AUTH", "desk@shop.example:" + PASSWORD)
    mail = Mailpit(hub, mode, *options)
    hub.remove_scripts()
    hub.write("tools/send.lua", SCRIPT)
    monkeypatch.setenv("SMTP_FROM", "Büro <desk@shop.example>")
    monkeypatch.setenv("SMTP_URL", url.format(f"desk%40shop.example:p%40ss%3Aword%2Fof-the-desk@localhost:{mail.port}"))

    def doctor():
        return [finding["status"] for finding in hub.json("doctor") if finding["check"] == "mail"]

    assert "certificate" in hub.call("send")["error"] and doctor() == ["failed"]
    monkeypatch.setenv("SSL_CERT_FILE", str(authority))
    assert doctor() == ["ok"]
    sent = hub.call("send")["value"]

    [message] = mail.messages()
    assert sent["id"] == f"<{message['MessageID']}>"
    assert message["From"] == {"Name": "Büro", "Address": "desk@shop.example"}
    assert message["To"] == [{"Name": "Zoë Müller", "Address": "zoe@customer.example"}]
    assert [recipient["Address"] for recipient in message["Bcc"]] == ["audit@customer.example"]
    assert message["Subject"] == "Grüße, 注文 🎉 " * 9 + "end"
    assert message["Text"].splitlines() == ["Schön", ".", "From here"] and "<p>Schön</p>" in message["HTML"]
    assert message["Attachments"][0]["FileName"] == 'Größe "1".bin' and mail.attachment(message) == b"\0\xff\n\r"
    hub.assert_not_stored_or_logged([PASSWORD])
