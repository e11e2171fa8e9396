"""The hub in Slack and WhatsApp, against stand-ins. They deliver every event twice to every server."""

import base64
import json
import re
import sys
import threading
from pathlib import Path

import httpx2
import models
import pytest
from conftest import eventually, free_port
from models import Call
from playwright.sync_api import expect
from replicas import Replica

from messaging import PEOPLE, Slack, WhatsApp, whatsapp

PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
SCRIPTS = f"""
tool "who" {{ description = "d", run = function(_, ctx) return ctx.caller.name .. " " .. ctx.store.add "who" end }}
tool "slow" {{ description = "d", run = function(_, ctx) ctx.store.add "slow" ctx.sleep(25) end }}
tool "count" {{ description = "d", params = {{ key = t.string() }}, run = function(args, ctx) return ctx.store.get(args.key) or 0 end }}
tool "report" {{ description = "d", run = function()
  return content.list {{ content.image "{PIXEL}", content.resource("file:///out/stock.csv", "sku,n") }}
end }}
tool "confirm" {{ description = "d", approval = {{ within = "1h" }}, run = function() return "confirmed" end }}
tool "hurry" {{ description = "d", approval = {{ by = "finance", within = "4s" }}, run = function() end }}
tool "books" {{ description = "d", restricted = "finance", run = function() return "the private books" end }}
tool "refund" {{ description = "d", params = {{ why = t.string() }}, approval = {{ by = "finance" }},
  run = function(_, ctx) return "refund " .. ctx.store.add "refunds" end }}"""
CLERK = 'agent "clerk" { tools = { "who", "slow", "report", "confirm", "hurry", "books", "refund", "mcp__mailbox" } }'
ANA, BEN, CY = PEOPLE.values()


def reply(request):
    """The model calls the tool that a prompt names after "call", and otherwise says the prompt back."""
    if request.results:
        return f"Result: {request.results[0]}"
    content = request["messages"][-1]["content"]
    prompt = content if isinstance(content, str) else f"{content[0]['text']} and {len(content) - 1} image"
    if "has connected" in prompt:
        return Call("mcp__mailbox__whoami")
    if "history" in prompt:
        return "Earlier: " + " | ".join(one["content"] for one in request["messages"][:-1] if one["role"] == "user")
    found = re.match(r"call (\w+) ?(.*)", prompt)
    return Call(found[1], found[2] or "{}") if found else f"Said: {prompt}"


class Desk:
    def __init__(self, hub, key):
        self.hub = hub
        self.model = models.start(replies=reply)
        hub.log.touch()
        hub.remove_scripts()
        self.service = Slack(hub.json("slack", "manifest")) if key == "slack" else WhatsApp()
        hub.write("tools/all.lua", SCRIPTS)
        hub.write("agents/clerk.lua", CLERK)
        hub.write("identity/access.csv", whatsapp.ROSTER)
        self.write_variables()
        self.configure()

    def write_variables(self, **changes):
        model = {"HUBRUN_MODEL": "openai/m", "OPENAI_BASE_URL": f"{self.model.url}/v1", "OPENAI_API_KEY": models.KEY}
        self.hub.write(
            ".env", "".join(f"{name}={value}\n" for name, value in (model | self.service.env | changes).items())
        )

    def configure(self, fields="approvals = true", surfaces=""):
        key, surface = self.service.key, self.service.surface
        settings = f'{key} = {{ agent = "clerk", {fields} }}, restricted_surfaces = {{ "cli", "web", "{surface}", {surfaces} }}'
        self.hub.write("hub.lua", f'hub "desk" {{ connect = true, limits = {{ lease = "3s" }}, {settings} }}')

    def serve(self, *holders):
        for name in holders:
            self.hub.json("grant", name, "finance")
        self.hub.serve()
        self.service.subscribers = [self.hub.url]

    def hear(self, to, part):
        """Waits for a message that contains `part`, and returns it."""

        def find():
            return next((one for one in self.service.posted if one.to == to and part in one.text), None)

        eventually(find, f"{to} gets {part!r}")
        return find()

    def greet(self, *names):
        """In WhatsApp, the hub can write only to someone who has written."""
        for name in names:
            self.service.say(name, "Hello")
            self.hear(name, "Said: Hello")

    def count(self, key):
        return self.hub.call("count", key=key)["value"]

    def audit(self, tool):
        rows = self.hub.json("audit", "--tool", tool)
        return [(row["caller"], row["surface"], row["outcome"]) for row in reversed(rows)]


def open_desk(hub, key):
    desk = Desk(hub, key)
    yield desk
    hub.stop()
    desk.service.stop()
    print(*desk.service.posted, sep="\n")
    assert desk.model.refusals == [] and desk.service.refusals == [], (
        "a test that expects a refusal takes it from the list"
    )
    hub.assert_not_stored_or_logged(
        [value for name, value in desk.service.env.items() if re.search("TOKEN|SECRET", name)]
    )


@pytest.fixture(params=["slack", "whatsapp"])
def desk(hub, request):
    yield from open_desk(hub, request.param)


@pytest.fixture
def in_slack(hub):
    yield from open_desk(hub, "slack")


@pytest.fixture
def in_whatsapp(hub):
    yield from open_desk(hub, "whatsapp")


def test_a_question_is_answered_with_a_tool_as_its_author_and_in_order(desk):
    desk.serve(ANA)
    thread = desk.service.say("ana", "call who")
    for text in ["call books", "a <b> & c", "history"]:
        desk.service.say("ana", text, thread=thread)
    desk.hear("ana", "Earlier")
    answers = [
        f"Result: {ANA} 1",
        "Result: the private books",
        "Said: a <b> & c",
        "Earlier: call who | call books | a <b> & c",
    ]
    assert desk.service.texts("ana") == answers
    assert thread in desk.service.progress
    assert desk.audit("who") == [(ANA, desk.service.surface, "ok")]
    assert len(desk.hub.json("conversations", "--as", ANA)) == 1


def test_someone_unknown_gets_no_agent(desk):
    desk.serve(BEN)
    for _ in range(2):
        desk.service.say("stranger", "call books")
    desk.greet("ana")
    assert desk.hear("stranger", "You cannot use") and len(desk.service.texts("stranger")) == 1
    assert desk.audit("hubrun:message") == [("anonymous", desk.service.surface, "denied")]
    assert len(desk.model.exchanges) == 1


def test_an_address_that_its_person_has_given_up_inherits_nothing(desk):
    desk.hub.json("grant", BEN, "finance")
    desk.hub.sql(f"INSERT INTO identities VALUES ('{BEN}', 'issuer', '1', 'ben.b@shop.example', '[]', 0)")
    desk.serve()
    desk.service.say("ben", "call books")
    desk.hear("ben", "You cannot use this assistant")
    desk.hub.json("call", "refund", "why=private")
    desk.hub.wait_for_log(f"{BEN} could not be reached: the name {BEN} belongs to an account")
    assert len(desk.service.texts("ben")) == 1 and desk.audit("books") == []


def test_a_long_answer_is_split_and_waits_out_a_rate_limit(desk):
    desk.serve()
    desk.service.rate_limited = 2
    words = [f"**w{number}**" for number in range(1500)]
    desk.service.say("ana", " ".join(words))
    desk.hear("ana", "w1499")
    parts = desk.service.texts("ana")
    assert len(parts) == 3 and " ".join(parts) == "Said: " + " ".join(words).replace("**", "*")
    assert len(desk.service.refusals) == 2
    desk.service.refusals.clear()


def test_images_and_files_go_both_ways(desk):
    desk.serve()
    image = base64.b64decode(PIXEL)
    desk.service.say("ana", "Look", file=("photo.png", image))
    desk.hear("ana", "and 1 image")
    desk.service.say("ben", "Read", file=("orders.csv", "\ufeffcity\r\nKöln".encode("utf-16-le")))
    desk.hear("ben", "city\nKöln")
    desk.service.say("cy", "", file=("scan.pdf", b"%PDF-1.7"))
    desk.hear("cy", 'I cannot read "scan.pdf"')
    desk.service.say("cy", "", file=("huge.txt", b"x" * (11 << 20)))
    desk.hear("cy", "is over 10")

    desk.service.say("ben", "call report")
    eventually(lambda: sum(bool(one.file) for one in desk.service.posted) == 2, "both files are sent")
    assert [one.file for one in desk.service.posted if one.file] == [("image.png", image), ("stock.csv", b"sku,n")]


def test_a_refund_is_approved_by_a_second_person_across_a_kill(desk):
    desk.serve(ANA, BEN)
    service = desk.service
    desk.greet("ben")
    service.say("ana", 'call refund {"why": "<!channel> `broken`\\nwhy: other"}')
    desk.hear("ana", "held")
    request = desk.hear("ben", f"{ANA} asks for approval")
    assert '\nwhy: "<!channel> \\u0060broken\\u0060\\nwhy: other"\n' in request.text
    approve, reject = request.buttons.values()
    desk.hub.restart()

    for name, answer in [("stranger", "You cannot use"), ("cy", "you cannot decide"), ("ana", "must decide it")]:
        service.press(name, approve)
        desk.hear(name, answer)
    assert desk.count("refunds") == 0
    service.press("ben", approve)
    answer = desk.hear("ana", "Result: refund 1")
    assert f"was approved by {BEN}" in answer.text
    outcome = desk.hear("ben", f"Approved by {BEN}")
    assert not outcome.buttons and request.id in [outcome.id, outcome.thread]
    service.press("ben", reject)
    desk.hear("ben", "already approved")

    assert desk.count("refunds") == 1
    refused = [(name, service.surface, "denied") for name in ["anonymous", CY, ANA]]
    assert desk.audit("hubrun:approve") == [*refused, (BEN, service.surface, "ok")]
    assert not any(one.buttons for one in service.posted if one.to != "ben")


def test_a_request_says_what_became_of_it_elsewhere(desk):
    desk.serve(BEN)
    desk.greet("ana", "ben")
    id = desk.hub.json("call", "refund", "why=late", "--as", ANA)["approval"]
    desk.hear("ben", "late")
    desk.hub.json("reject", id, "--as", BEN, "--note", "Too late")
    desk.hear("ben", f"Rejected by {BEN}. Note: Too late")
    desk.hear("ana", f'Your request for "refund": Rejected by {BEN}')
    desk.service.say("ana", "call hurry")
    desk.hear("ben", "Expired.")
    desk.hear("ana", "has expired")

    desk.hub.json("call", "refund", f"why={'x' * 3000}", "--as", ANA)
    assert not desk.hear("ben", "too long to show here").buttons
    desk.service.say("ana", "call confirm")
    desk.service.press("ana", desk.hear("ana", 'asks for approval of "confirm"').buttons["Approve"])
    desk.hear("ana", "Result: confirmed")


def test_a_press_counts_only_with_the_permission_now_and_while_the_hub_opts_in(desk):
    desk.serve(BEN, CY)
    desk.greet("ben", "cy")
    desk.hub.json("call", "refund", "why=first")
    approve = desk.hear("ben", "first").buttons["Approve"]
    desk.hub.json("revoke", BEN, "finance")
    desk.service.press("ben", approve)
    desk.hear("ben", "Nothing was decided")
    desk.configure(fields="")
    desk.hub.wait_for_log("reloaded hub.lua")
    desk.hub.json("call", "refund", "why=second")
    desk.service.press("cy", approve)
    desk.hear("cy", "takes no decisions")
    assert len(desk.hub.json("approvals")) == 2
    assert not any("second" in one.text for one in desk.service.posted)


def test_a_kill_repeats_no_call_and_no_message(desk):
    desk.serve()
    thread = desk.service.say("ana", "call slow")
    desk.service.say("ana", "Next", thread=thread)
    eventually(lambda: desk.count("slow") == 1, "the tool runs")
    desk.hub.restart()
    desk.hear("ana", "Said: Next")
    assert desk.service.texts("ana")[0].startswith("[No answer: the hub was stopped")
    assert desk.count("slow") == 1

    is_killed = threading.Event()
    desk.service.after_posting = lambda: is_killed.wait(60)
    desk.service.say("ana", "Once", thread=thread)
    desk.hear("ana", "Said: Once")
    desk.hub.restart(while_down=is_killed.set)
    desk.service.say("ana", "Last", thread=thread)
    desk.hear("ana", "Said: Last")
    assert desk.service.texts("ana")[1:] == ["Said: Next", "Said: Once", "Said: Last"]


def test_two_replicas_give_one_answer(postgres, desk):
    for name in [ANA, BEN]:
        desk.hub.json("grant", name, "finance")
    service, replicas = desk.service, [Replica(desk.hub), Replica(desk.hub)]
    service.subscribers = [replica.url for replica in replicas]
    eventually(lambda: service.key != "slack" or len(service.sockets) == 2, "both are connected")
    desk.greet("ben")
    thread = service.say("ana", "call who")
    for _ in range(4):
        service.say("ana", "call who", thread=thread)
    service.say("ana", 'call refund {"why": "twice"}', thread=thread)
    service.press("ben", desk.hear("ben", "twice").buttons["Approve"])
    desk.hear("ana", "Result: refund 1")

    replicas[0].process.kill()
    service.subscribers.pop(0)
    service.say("ana", "Last", thread=thread)
    desk.hear("ana", "Said: Last")
    assert service.texts("ana")[:5] == [f"Result: {ANA} {number}" for number in range(1, 6)]
    assert (len(service.texts("ana")), desk.count("who"), desk.count("refunds")) == (8, 5, 1)
    assert sum("asks for approval" in text for text in service.texts("ben")) == 1


def add_mailbox(hub):
    port = free_port()
    hub.start([sys.executable, Path(__file__).parent / "oauth_server.py", str(port)], port)
    connector = f'mcp "mailbox" {{ url = "http://127.0.0.1:{port}/mcp", transport = "http", per_user = true }}'
    hub.write("connectors/mailbox.lua", connector)
    hub.json("grant", ANA, "connector_mailbox")


def test_a_question_goes_on_once_an_account_is_connected(desk, new_page):
    add_mailbox(desk.hub)
    desk.serve()
    desk.service.say("ana", 'call connect_account {"app": "mailbox"}')
    link = desk.hear("ana", "/connect/").text.split()[-1]
    ben = new_page(signed_in_as=BEN)
    ben.goto(link)
    expect(ben.locator("main")).to_contain_text("someone else's")
    desk.hub.restart()
    new_page(signed_in_as=ANA).goto(link)
    desk.hear("ana", "Result: account 1")
    assert len(desk.service.texts("ana")) == 2


def test_a_bad_token_is_named_and_stops_nothing_else(desk, new_page):
    variable = "SLACK_BOT_TOKEN" if desk.service.key == "slack" else "WHATSAPP_TOKEN"
    desk.write_variables(**{variable: "xoxb-no-longer-valid"})
    [finding] = [one for one in desk.hub.json("doctor") if one["check"] == desk.service.key]
    assert finding["status"] == "failed" and f"{variable} is refused" in finding["message"]
    desk.serve()
    page = new_page(signed_in_as="local")
    expect(page.locator(f"#service-{desk.service.key}")).to_contain_text(f"{variable} is refused")
    assert desk.hub.call("who")["outcome"] == "ok"

    desk.write_variables()
    expect(page.locator(f"#service-{desk.service.key} .badge")).to_have_text("up")
    desk.greet("ana")
    desk.service.refusals.clear()


def test_doctor_names_a_missing_scope(desk):
    variable, scope = {
        "slack": ("SLACK_BOT_TOKEN", "users:read.email"),
        "whatsapp": ("WHATSAPP_TOKEN", "whatsapp_business_messaging"),
    }[desk.service.key]
    desk.service.scopes.remove(scope)
    assert f"{variable} lacks the scope {scope}" in desk.hub.run("doctor").stdout


def test_the_console_says_when_slacks_socket_cannot_be_reached(in_slack, new_page):
    in_slack.service.socket_port = free_port()
    in_slack.serve()
    expect(new_page(signed_in_as="local").locator("#service-slack")).to_contain_text("connect to its socket")


def test_the_log_says_when_no_approver_has_an_address(in_slack):
    in_slack.serve("ben")
    id = in_slack.hub.json("call", "refund", "why=unheard")["approval"]
    in_slack.hub.wait_for_log(f"request {id} is sent to nobody")


def test_a_channel_is_public(in_slack):
    desk, slack = in_slack, in_slack.service
    desk.serve(ANA)
    thread = slack.say("ana", "call books", in_channel=True)
    assert "private books" not in desk.hear("ops", "Ask me in a direct message").text
    slack.say("ben", "call who", thread=thread, in_channel=True)
    assert desk.hear("ops", f"{BEN} 1").thread == thread
    slack.say("ana", "<!channel> <@UBEN> <#COPS> @here [all](<!everyone>)", in_channel=True)
    desk.hear("ops", "@here")
    assert slack.pings == []

    desk.configure(surfaces='"slack-channel"')
    desk.hub.wait_for_log("reloaded hub.lua")
    slack.say("ana", "call books", thread=thread, in_channel=True)
    desk.hear("ops", "the private books")
    slack.say("ben", "call books", thread=thread, in_channel=True)
    slack.say("ben", "history", thread=thread, in_channel=True)
    assert desk.hear("ops", "Earlier").text == "Earlier: call who | call books"
    assert [outcome for _, _, outcome in desk.audit("books")] == ["denied", "ok", "denied"]


def test_one_persons_questions_do_not_keep_others_waiting(in_slack):
    in_slack.serve()
    for _ in range(34):
        in_slack.service.say("ana", "call slow")
    in_slack.greet("ben")
    assert in_slack.count("slow") <= 3
    in_slack.hub.server.kill()


def test_a_thread_starts_anew_once_its_conversation_has_gone_on_in_private(in_slack):
    desk = in_slack
    desk.serve(ANA)
    thread = desk.service.say("ana", "Hello", in_channel=True)
    desk.hear("ops", "Said: Hello")
    private = desk.hub.run("ask", "call books", "--as", ANA, "--conversation", f"slack:COPS:{thread}")
    assert "the private books" in private.stdout
    desk.service.say("ana", "history", thread=thread, in_channel=True)
    desk.hear("ops", "Earlier")
    assert desk.service.texts("ops") == ["Said: Hello", "Earlier:"]


def test_a_link_that_is_asked_for_in_a_channel_is_sent_in_private(in_slack):
    add_mailbox(in_slack.hub)
    in_slack.configure(surfaces='"slack-channel"')
    in_slack.serve()
    in_slack.service.say("ana", 'call connect_account {"app": "mailbox"}', in_channel=True)
    in_slack.hear("ana", "/connect/")
    assert "/connect/" not in in_slack.hear("ops", "in private").text


def test_guests_and_bots_get_no_agent_and_a_reconnect_loses_nothing(in_slack):
    desk, slack = in_slack, in_slack.service
    desk.serve()
    slack.say("guest", "call who", in_channel=True)
    slack.say("robot", "call who", in_channel=True, bot_id="B2")
    slack.say("bot", "call who")
    slack.say("ana", "call who", subtype="message_changed")
    desk.hear("guest", "You cannot use")
    slack.ask_to_reconnect()
    desk.greet("ana")
    assert (len(slack.posted), desk.count("who")) == (2, 0)


def test_whatsapps_handshake_and_signature_are_checked(in_whatsapp):
    desk = in_whatsapp
    desk.serve()
    url = f"{desk.hub.url}/webhooks/whatsapp"

    def verify(token):
        return httpx2.get(url, params={"hub.mode": "subscribe", "hub.verify_token": token, "hub.challenge": "42"})

    assert (verify(whatsapp.VERIFY_TOKEN).text, verify("guess").status_code, verify("").status_code) == ("42", 403, 403)
    message = {"from": whatsapp.PHONES["ana"], "id": "wamid.x", "type": "text", "text": {"body": "call who"}}
    body, headers = desk.service.delivery("ana", messages=[message])
    assert httpx2.post(url, content=body).status_code == 401
    assert httpx2.post(url, content=body + b" ", headers=headers).status_code == 401
    desk.service.deliver(*desk.service.delivery("ana", messages=[message], metadata={"phone_number_id": "another"}))
    desk.greet("ana")
    assert desk.count("who") == 0


def test_outside_whatsapps_24_hours_a_request_waits_and_the_console_says_so(in_whatsapp, new_page):
    desk, service = in_whatsapp, in_whatsapp.service
    desk.serve(BEN)
    service.write("ben", "button", {"payload": "Show", "text": "Show"}, seconds_ago=86500)
    id = desk.hub.json("call", "refund", "why=silent")["approval"]
    desk.hub.wait_for_log(f"{BEN} could not be reached")
    page = new_page(signed_in_as="local")
    page.goto(f"/approvals/{id}")
    expect(page.locator("#sent")).to_contain_text("only within 24 hours")
    assert service.posted == []

    desk.configure(fields='approvals = true, template = { name = "desk_waiting", language = "en" }')
    desk.hub.wait_for_log("reloaded hub.lua")
    desk.greet("ana")
    desk.hear("ben", "[template]")
    desk.greet("cy")
    service.write("ben", "button", {"payload": "Show", "text": "Show"})
    request = desk.hear("ben", "silent")
    assert len(service.texts("ben")) == 2
    expect(page.locator("#sent")).to_contain_text("has it in WhatsApp")

    service.fail(request, code=131047)
    expect(page.locator("#sent")).to_contain_text("could not be reached")
    service.write("ben", "button", {"payload": "Show", "text": "Show"})
    eventually(lambda: len(service.texts("ben")) == 3, "the request is sent again")
    expect(page.locator("#sent")).to_contain_text("has it in WhatsApp")
    service.fail(service.posted[-1])
    expect(page.locator("#sent")).to_contain_text("Message undeliverable")


def test_outside_whatsapps_24_hours_what_became_of_a_request_waits(in_whatsapp):
    desk = in_whatsapp
    desk.serve(BEN)
    desk.greet("ben")
    id = desk.hub.json("call", "refund", "why=late", "--as", "dee")["approval"]
    desk.hear("ben", "late")
    desk.hub.sql("DELETE FROM messaging_windows")
    desk.hub.json("grant", "local", "finance")
    desk.hub.json("reject", id)
    desk.hub.wait_for_log(f"{BEN} could not be reached")
    desk.service.say("ben", "Back again")
    desk.hear("ben", "Rejected by local")


def test_an_outcome_that_waits_does_not_hold_back_the_template(in_whatsapp):
    desk = in_whatsapp
    desk.configure(fields='approvals = true, template = { name = "desk_waiting", language = "en" }')
    desk.serve(BEN, "local")
    desk.greet("ben")
    id = desk.hub.json("call", "refund", "why=first", "--as", "dee")["approval"]
    desk.hear("ben", "first")
    desk.hub.sql("DELETE FROM messaging_windows")
    desk.hub.json("reject", id)
    desk.hub.wait_for_log(f"{BEN} could not be reached")
    desk.hub.json("call", "refund", "why=second", "--as", "dee")
    desk.hear("ben", "[template]")
    desk.service.say("ben", "Show it")
    desk.hear("ben", "second")


@pytest.mark.parametrize("change", ["removed", "number given to another"])
def test_an_answer_that_waits_goes_to_nobody_else(in_whatsapp, change):
    desk = in_whatsapp
    desk.serve(ANA)
    desk.service.say("ana", "call books", seconds_ago=86500)
    desk.hub.wait_for_log(f"{ANA} could not be reached")
    if change == "removed":
        desk.hub.json("people", "remove", ANA)
    else:
        desk.hub.write("identity/access.csv", whatsapp.ROSTER.replace(ANA, "new@shop.example"))
    desk.greet("ana")
    assert desk.service.texts("ana") == ["Said: Hello"]


def test_no_script_can_write_the_roster(in_whatsapp):
    write = 'uses = { write = { "." } }, run = function(_, ctx) ctx.files.write("identity/access.csv", "") end'
    in_whatsapp.hub.write("tools/edit.lua", f'tool "edit" {{ description = "d", {write} }}')
    assert in_whatsapp.hub.run("call", "edit").returncode != 0
    assert (in_whatsapp.hub.root / "identity/access.csv").read_text() == whatsapp.ROSTER


@pytest.mark.parametrize("name", ['"anthropic/claude-sonnet-4-5"', '{ name = "openai/m", api = "responses" }'])
def test_each_api_takes_an_image_in_a_prompt(in_whatsapp, name):
    model = models.start(replies=["Seen."])
    in_whatsapp.write_variables(**model.env)
    in_whatsapp.hub.write("agents/clerk.lua", f'agent "clerk" {{ model = {name} }}')
    in_whatsapp.serve()
    in_whatsapp.service.say("ana", "Look", file=("photo.png", base64.b64decode(PIXEL)))
    in_whatsapp.hear("ana", "Seen.")
    assert PIXEL in json.dumps(model.exchanges[0][1]) and model.refusals == []
