"""Deliveries that the senders' own libraries sign. Shopify and GitLab have no library that does."""

import base64
import hmac
import json
import subprocess
import time
from pathlib import Path
from urllib.parse import urlencode

import httpx2
import pytest
from conftest import eventually
from slack_sdk.signature import SignatureVerifier

SECRET = "whsec_" + base64.b64encode(b"the secret of these tests").decode()
OLD_SECRET = "whsec_" + base64.b64encode(b"the secret before rotation").decode()
SCHEMES = ["github", "stripe", "slack", "standard", "shopify", "gitlab"]
FORM = {"Content-Type": "application/x-www-form-urlencoded"}
ECHO = """flow "SCHEME" { description = "d", callable = false, webhook = { secret = "HOOK", scheme = "SCHEME" },
  run = function(event, job) return { event = event, trigger = job.trigger } end }"""
REFUND = """flow "refund" { description = "d", params = { id = t.string() }, run = function(args, job)
  job.step("request", function(ctx) ctx.store.add("requests") end, { once = true })
  local event = job.wait("settled", { key = "refund:" .. args.id, within = "3d" })
  return job.step("book", function(ctx) return event.data.objekt.amount .. " cents, booking " .. ctx.store.add("bookings") end)
end }
flow "stripe" { description = "d", callable = false, webhook = { secret = "HOOK", scheme = "stripe" },
  uses = { signals = { "refund:*" } }, run = function(event, job)
  job.step("tell", function(ctx) ctx.signal("refund:" .. event.data.object.id, event) end)
end }"""


def sign(scheme, body, id="", secret=SECRET, age=0):
    """Returns the headers that the sender adds."""
    timestamp = int(time.time()) - age

    def signature():
        request = json.dumps({"scheme": scheme, "secret": secret, "body": body, "id": id, "timestamp": timestamp})
        return subprocess.check_output(["node", Path(__file__).with_name("sign.mjs"), request], text=True)

    match scheme:
        case "github":
            return {"X-Hub-Signature-256": signature(), "X-GitHub-Delivery": id, "X-GitHub-Event": "paid"}
        case "stripe":
            return {"Stripe-Signature": signature()}
        case "slack":
            slack_signature = SignatureVerifier(secret).generate_signature(timestamp=str(timestamp), body=body)
            return {"X-Slack-Signature": slack_signature, "X-Slack-Request-Timestamp": str(timestamp)}
        case "standard":
            return {"webhook-signature": signature(), "webhook-id": id, "webhook-timestamp": str(timestamp)}
        case "shopify":
            mac = base64.b64encode(hmac.digest(secret.encode(), body.encode(), "sha256")).decode()
            return {"X-Shopify-Hmac-Sha256": mac, "X-Shopify-Webhook-Id": id, "X-Shopify-Topic": "paid"}
        case "gitlab":
            return {"X-Gitlab-Token": secret, "Idempotency-Key": id, "X-Gitlab-Event": "paid"}


def event(id, **fields):
    """Its spacing and its text would not survive being parsed and written again."""
    return json.dumps({"id": id, "event_id": id, "type": "paid", "name": "Zoë", **fields}, indent=1, ensure_ascii=False)


def post(hub, scheme, body, headers):
    return httpx2.post(f"{hub.url}/hooks/{scheme}", content=body.encode(), headers=headers, timeout=60)


def last_value(hub):
    eventually(lambda: hub.json("runs")[0]["status"] == "done", "the run is done")
    return hub.json("runs")[0]["value"]


@pytest.fixture(autouse=True)
def echo(hub):
    hub.remove_scripts()
    hub.write(".env", f"HOOK={SECRET}")
    hub.write("flows/all.lua", "\n".join(ECHO.replace("SCHEME", scheme) for scheme in SCHEMES))
    hub.serve()


@pytest.mark.parametrize("scheme", SCHEMES)
def test_a_delivery_starts_one_run_and_a_forged_or_old_one_none(hub, scheme):
    body = event("evt_1")
    assert post(hub, scheme, body, {}).status_code == 401
    assert post(hub, scheme, body, sign(scheme, body, "evt_1", OLD_SECRET)).status_code == 401
    hub.wait_for_log(f'a delivery to flow "{scheme}" is refused: its signature is wrong')
    assert hub.json("runs") == []

    first = post(hub, scheme, body, sign(scheme, body, "evt_1"))
    assert (first.status_code, first.json()["duplicate"]) == (202, False)
    value = last_value(hub)
    assert value["event"] == json.loads(body)
    assert (value["trigger"]["event"], value["trigger"]["id"]) == ("paid", "evt_1")
    assert not [name for name in value["trigger"]["headers"] if any(word in name for word in ["sig", "hmac", "token"])]

    retried = event("evt_1", pending_webhooks=2)
    repeat = {"id": first.json()["id"], "duplicate": True}
    assert post(hub, scheme, retried, sign(scheme, retried, "evt_1", age=200)).json() == repeat

    # GitLab signs no body, and only three senders sign a time.
    changed = post(hub, scheme, body.replace("Zoë", "Eve"), sign(scheme, body, "evt_1"))
    assert changed.status_code == (202 if scheme == "gitlab" else 401)
    for age in [400, -400]:
        old = post(hub, scheme, body, sign(scheme, body, "evt_1", age=age))
        assert old.status_code == (401 if scheme in ["stripe", "slack", "standard"] else 202)
    assert len(hub.json("runs")) == 1
    hub.assert_not_stored_or_logged([SECRET])


def test_one_right_signature_is_enough_during_a_rotation(hub):
    body = event("evt_1")
    new, old = (sign("stripe", body, secret=secret)["Stripe-Signature"] for secret in [SECRET, OLD_SECRET])
    time_field, signature = new.split(",")
    header = f"{time_field},{old.split(',')[1]},{signature},v0=00"
    assert post(hub, "stripe", body, {"Stripe-Signature": header}).status_code == 202

    new, old = (sign("standard", body, "evt_1", secret) for secret in [SECRET, OLD_SECRET])
    new["webhook-signature"] = f"{old['webhook-signature']} v1a,AAAA {new['webhook-signature']}"
    assert post(hub, "standard", body, new).status_code == 202


def test_slack_gets_its_challenge_back_and_200_for_a_command(hub):
    body = json.dumps({"type": "url_verification", "challenge": "3eZbrw1a"})
    assert post(hub, "slack", body, {}).status_code == 401
    answer = post(hub, "slack", body, sign("slack", body))
    assert (answer.status_code, answer.json(), hub.json("runs")) == (200, {"challenge": "3eZbrw1a"}, [])

    body = urlencode({"command": "/refund", "text": "order 1 & 2", "trigger_id": "13.7"})
    answer = post(hub, "slack", body, sign("slack", body) | FORM)
    assert (answer.status_code, answer.text) == (200, "")
    assert (last_value(hub)["event"]["text"], last_value(hub)["trigger"]["event"]) == ("order 1 & 2", "/refund")


def test_github_may_send_a_form(hub):
    body = urlencode({"payload": event("1")})
    assert post(hub, "github", body, sign("github", body, "1") | FORM).status_code == 202
    assert last_value(hub)["event"]["name"] == "Zoë"


def test_a_refund_waits_for_stripe_is_killed_has_its_script_fixed_and_ends_once(hub):
    hub.server.kill()
    hub.write("flows/all.lua", REFUND)
    hub.serve()
    headers = {"Authorization": f"Bearer {hub.create_token('ana')}"}
    run = httpx2.post(f"{hub.url}/api/flows/refund", json={"id": "re_1"}, headers=headers, timeout=60).json()
    assert run["status"] == "waiting"
    hub.server.kill()

    body = event("evt_1", data={"object": {"id": "re_1", "amount": 2490}})
    for _ in range(2):
        hub.serve()
        assert post(hub, "stripe", body, sign("stripe", body)).status_code == 202
        hub.server.kill()
    hub.serve()
    eventually(lambda: hub.json("runs", "show", run["id"])["status"] == "failed", "the run meets its bug")

    hub.write("flows/all.lua", REFUND.replace("objekt", "object"))
    hub.run("runs", "resume", run["id"], "--latest")
    eventually(lambda: hub.json("runs", "show", run["id"])["status"] == "done", "the run is done")
    finished = hub.json("runs", "show", run["id"])
    assert (finished["value"], finished["steps"][0]["tries"]) == ("2490 cents, booking 1", 1)
    assert len(hub.json("audit", "--tool", "hubrun:signal")) == 1
