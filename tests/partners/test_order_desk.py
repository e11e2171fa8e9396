"""The order desk from end to end: PostgreSQL, Prism for the vendor, and Mailpit."""

import base64
import json
import shutil

import httpx2
import pytest
from conftest import eventually, free_port
from mailpit import Mailpit
from postgres import Postgres
from test_webhooks import SECRET, sign


def start_prism(hub, spec):
    """Prism refuses a request that breaks the spec, and otherwise answers with the spec's examples."""
    port = free_port()
    with hub.log.open("a") as log:
        hub.start(["prism", "mock", "--multiprocess=false", "--port", str(port), spec], port, stdout=log)
    return f"http://127.0.0.1:{port}"


@pytest.fixture
def desk(hub, tmp_path):
    shutil.rmtree(hub.root)
    assert hub.run("init", "--template", "order-desk", str(hub.root)).returncode == 0
    hub.database = Postgres(tmp_path, free_port(), fsync="off")
    hub.database.sql((hub.root / "schema.sql").read_text())
    hub.mail = Mailpit(hub)
    vendor = start_prism(hub, hub.root / "vendor.yaml")
    variables = {
        "ORDERS_URL": hub.database.url,
        "VENDOR_URL": vendor,
        "VENDOR_TOKEN_URL": f"{vendor}/token",
        "VENDOR_ID": "desk",
        "VENDOR_SECRET": "the-vendor-secret",
        "VENDOR_WEBHOOK_SECRET": SECRET,
        "SMTP_URL": f"smtp://127.0.0.1:{hub.mail.port}",
        "SMTP_FROM": "orders@shop.example",
    }
    hub.write(".env", "".join(f"{name}={value}\n" for name, value in variables.items()))
    yield hub
    hub.stop()
    hub.database.stop()


def test_an_order_is_refunded_once_and_its_customer_is_told(desk):
    assert desk.run("check").returncode == 0
    assert desk.call("find_order", id="SO-1001")["value"]["cents"] == 4990
    desk.run("grant", "ben", "finance")
    desk.serve()
    for _ in range(2):
        desk.run("flow", "refund", "id=SO-1001", "reason=Broken")
    for approval in desk.json("approvals"):
        desk.run("approve", approval["id"], "--as", "ben")

    def statuses():
        return sorted(run["status"] for run in desk.json("runs", "--flow", "refund"))

    eventually(lambda: statuses() == ["failed", "waiting"], "one run has lost, and the other waits for the vendor")
    desk.wait_for_log("post /payments/pay_1001/refunds")
    assert desk.mail.messages() == []

    body = json.dumps({"type": "refund.updated", "data": {"id": "re_1", "status": "settled"}})
    delivered = httpx2.post(f"{desk.url}/hooks/vendor_events", content=body, headers=sign("standard", body, "msg_1"))
    assert delivered.status_code == 202
    eventually(lambda: statuses() == ["done", "failed"], "the refund is done")

    assert desk.database.sql("select status, refund_id from orders where id = 'SO-1001'") == ["refunded|re_1"]
    [message] = desk.mail.messages()
    assert (message["To"][0]["Address"], message["Subject"]) == ("cafe@customer.example", "Your refund of 49.90 €")
    assert "Hello Café Müller" in message["Text"]
    log = desk.log.read_text()
    assert log.count("post /payments/pay_1001/refunds") == 1 and "did not pass the validation" not in log
    basic = base64.b64encode(b"desk:the-vendor-secret").decode()
    desk.assert_not_stored_or_logged(["the-vendor-secret", basic, "example-access-token", desk.database.url])


def test_the_schedule_mails_what_the_bank_export_does_not_match(desk):
    assert desk.run("schedules", "run", "reconcile").returncode == 0
    [message] = desk.mail.messages()
    assert message["Subject"] == "1 of 4 bank rows match no order"
    assert desk.mail.attachment(message) == b"date,reference,paid,owed\n2027-01-15,SO-1003,1800,1850\n"


def test_prism_accepts_each_style_of_parameter_and_kind_of_body(hub):
    numbers = {"type": "array", "items": {"type": "integer"}, "minItems": 2}
    pair = {"type": "object", "required": ["a"], "properties": {"a": {"type": "integer"}}}
    # Prism crashes on a list in the style `simple` or `matrix` in a path. It looks for "%20" in a
    # `spaceDelimited` value after it has decoded that.
    places = [("header", "simple"), ("query", "form")]
    places += [("path", "label"), ("query", "pipeDelimited")]
    cases = [({"in": place, "style": style, "explode": style == "label"}, numbers, [1, 2]) for place, style in places]
    cases += [({"in": "query", "style": style, "explode": True}, pair, {"a": 1}) for style in ["form", "deepObject"]]
    paths, calls = {}, {}

    def add(operation, args, suffix=""):
        name = f"case{len(paths)}"
        paths[f"/{name}{suffix}"] = {
            "post": operation | {"operationId": name, "responses": {"204": {"description": "d"}}}
        }
        calls[name] = args

    for parameter, schema, value in cases:
        declared = parameter | {"name": "p", "required": True, "schema": schema}
        add({"parameters": [declared]}, {"p": value}, "/{p}" if parameter["in"] == "path" else "")
    fields = {"type": "object", "required": ["a"], "properties": {"a": {"type": "string", "enum": ["x y&é"]}}}
    for media_type in ["application/json", "application/x-www-form-urlencoded", "multipart/form-data"]:
        add({"requestBody": {"required": True, "content": {media_type: {"schema": fields}}}}, {"body": {"a": "x y&é"}})

    hub.remove_scripts()
    hub.write("spec.json", json.dumps({"openapi": "3.0.3", "info": {"title": "t", "version": "1"}, "paths": paths}))
    url = start_prism(hub, hub.root / "spec.json")
    hub.write("connectors/api.lua", f'openapi "api" {{ spec = "spec.json", url = "{url}" }}')
    results = {name: hub.call(f"mcp__api__{name}", **args) for name, args in calls.items()}
    assert {name: result["error"] for name, result in results.items() if result["value"] != {"status": 204}} == {}
