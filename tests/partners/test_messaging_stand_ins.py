"""The stand-ins speak as their services do, as far as Slack's own SDK and pywa can tell."""

import queue

import httpx
import pytest
from conftest import eventually
from pywa import WhatsApp as Pywa
from pywa import errors, types
from pywa.types.templates import TemplateLanguage
from slack_sdk import WebClient
from slack_sdk.errors import SlackApiError
from slack_sdk.http_retry import RateLimitErrorRetryHandler
from slack_sdk.models.blocks import ActionsBlock, ButtonElement, SectionBlock
from slack_sdk.socket_mode import SocketModeClient
from slack_sdk.socket_mode.response import SocketModeResponse

from messaging import PEOPLE, Slack, WhatsApp, slack, whatsapp


def test_slacks_own_sdk_works_against_the_stand_in(hub):
    service = Slack(hub.json("slack", "manifest"))
    web = WebClient(slack.BOT_TOKEN, base_url=f"{service.url}/api/", retry_handlers=[RateLimitErrorRetryHandler()])
    assert web.auth_test()["user_id"] == "UBOT"
    assert web.users_info(user="UGUEST")["user"]["is_restricted"]
    user = web.users_lookupByEmail(email=PEOPLE["ana"])["user"]["id"]

    service.rate_limited = 1
    button = ButtonElement(text="Yes", action_id="yes", value="1")
    posted = web.chat_postMessage(
        channel=user, text="a", blocks=[SectionBlock(text="<!here>"), ActionsBlock(elements=[button])]
    )
    assert (service.pings, service.refusals) == (["<!here>"], [{"ok": False, "error": "ratelimited"}])
    web.chat_update(channel=posted["channel"], ts=posted["ts"], text="b")
    web.reactions_add(channel=posted["channel"], timestamp=posted["ts"], name="eyes")
    web.files_upload_v2(channel=posted["channel"], filename="a.csv", content="a,b")
    assert [(one.text, one.file) for one in service.posted] == [("b", None), ("", ("a.csv", b"a,b"))]
    with pytest.raises(SlackApiError, match="not_allowed_token_type"):
        web.apps_connections_open(app_token=slack.BOT_TOKEN)

    requests = []

    def acknowledge(client, request):
        requests.append(request)
        client.send_socket_mode_response(SocketModeResponse(envelope_id=request.envelope_id))

    client = SocketModeClient(slack.APP_TOKEN, web_client=web)
    client.socket_mode_request_listeners.append(acknowledge)
    client.connect()
    service.say("ana", "Hello", in_channel=True)
    [first] = service.sockets
    service.ask_to_reconnect()
    eventually(lambda: service.sockets and first not in service.sockets, "the SDK has reconnected")
    service.press("ana", service.posted[0].buttons["Yes"])
    client.close()
    service.stop()
    assert requests[0].payload["event"]["text"] == "<@UBOT> Hello"
    assert (requests[-1].type, requests[-1].payload["actions"][0]["value"]) == ("interactive", "1")


def test_pywa_works_against_the_stand_in():
    service, session, updates = WhatsApp(), httpx.Client(), queue.Queue()
    secrets = {"app_secret": whatsapp.APP_SECRET, "verify_token": whatsapp.VERIFY_TOKEN}
    client = Pywa(whatsapp.PHONE_ID, whatsapp.TOKEN, session=session, **secrets)
    session.base_url = service.env["WHATSAPP_API_URL"]
    for register in [client.on_message, client.on_callback_button, client.on_message_status]:
        register(lambda _, update: updates.put(update))

    def deliver(body, headers):
        assert client.webhook_update_validator(body, headers["x-hub-signature-256"]) is None
        assert client.webhook_update_handler(body)[1] == 200

    service.deliver = deliver
    phone = whatsapp.PHONES["ana"]
    service.say("ana", "Hello", file=("a.txt", b"a,b"))
    message = updates.get(timeout=30)
    assert (message.from_user.wa_id, message.caption, message.document.filename) == (phone, "Hello", "a.txt")
    assert client.get_media_bytes(url=client.get_media_url(message.document.id).url) == b"a,b"
    message.indicate_typing()
    assert service.progress == [message.id]

    client.send_message(f"+{phone}", "Sure?", buttons=[types.Button(title="Yes", callback_data="1")])
    client.send_document(f"+{phone}", b"c,d", filename="b.txt", mime_type="text/plain")
    client.send_template("+" + whatsapp.PHONES["ben"], name="desk_waiting", language=TemplateLanguage.ENGLISH)
    assert [(one.text, one.file) for one in service.posted] == [
        ("Sure?", None),
        ("", ("b.txt", b"c,d")),
        ("[template]", None),
    ]
    service.press("ana", service.posted[0].buttons["Yes"])
    assert updates.get(timeout=30).data == "1"
    service.fail(service.posted[0])
    assert isinstance(updates.get(timeout=30).error, errors.MessageUndeliverable)

    service.rate_limited = 1
    with pytest.raises(errors.TooManyMessages):
        client.send_message(f"+{phone}", "Fast")
    session.headers["Authorization"] = "Bearer other"
    with pytest.raises(errors.ExpiredAccessToken):
        client.send_message(f"+{phone}", "Who?")
    service.stop()
