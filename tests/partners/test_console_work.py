"""The everyday work of a clerk, an approver, an operator, an auditor and an admin, each across a `kill -9`."""

import csv
import json
import threading
from datetime import datetime
from zoneinfo import ZoneInfo

import httpx2
from conftest import Hub, eventually
from console import (
    MARKUP,
    argument,
    button,
    check_page,
    click,
    confirm,
    expect_notice,
    follow,
    grant_finance,
    request_refund,
    restart,
    use_model,
    wait_for_refresh,
)
from models import Call, Reply
from playwright.sync_api import expect

PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
SHIP = f"""
tool "ship" {{
  description = "Ship an order to a customer.",
  params = {{
    lines = t.list(t.object {{ sku = t.string "The article", kilos = t.number():min(0) }}, "What to send"),
    to = t.object {{ city = t.string(), door_code = t.string():secret() }},
    speed = t.enum({{ "slow", "fast" }}):optional("slow"),
    remark = t.string():optional(),
  }},
  run = function(args) return args.lines end,
}}
tool "label" {{ description = "A label.", run = function() return content.image "{PIXEL}" end }}"""
FLOWS = """
flow "deliver" {
  description = "Pack an order, and wait for its payment.",
  params = { order = t.string() },
  uses = { flows = { "invoice" } },
  run = function(args, job)
    job.step("pick", function(ctx) ctx.sleep "100ms" return { { sku = "LMP-2041", shelf = 4 } } end)
    job.step("pack", function() error "no box fits" end)
    return job.flow("invoice", { order = args.order })
  end,
}
flow "invoice" {
  description = "Wait for a payment.",
  params = { order = t.string() },
  run = function(args, job) return job.wait("paid", { key = "paid:" .. args.order }) end,
}"""


def test_a_clerk_fills_in_a_form_that_follows_its_file(hub, new_page):
    hub.write("tools/ship.lua", SHIP)
    hub.serve()
    page = new_page(signed_in_as="ana")
    follow(page, "Tools")
    check_page(page, "tools")
    page.get_by_label("Search").fill("customer order tool")
    click(page, "Search")
    follow(page, "ship")
    for _ in range(2):
        click(page, "Add to lines")
    page.get_by_role("button", name="Remove this item").nth(1).click()
    typed = {"lines/0/sku": MARKUP, "lines/0/kilos": ".5", "lines/2/sku": "CHR-7", "lines/2/kilos": "heavy"}
    typed |= {"to/door_code": "4711-secret", "remark": "Ring twice"}
    for path, text in typed.items():
        argument(page, path).fill(text)
    restart(hub, page)
    click(page, "Run")
    expect(page.locator("[aria-invalid]")).to_have_count(2)
    expect(argument(page, "lines/2/kilos")).to_be_focused()
    expect(argument(page, "to/city")).to_have_accessible_description("This is required")
    check_page(page, "tool-mistakes")

    argument(page, "lines/2/kilos").fill("12")
    argument(page, "to/city").fill("Köln")
    click(page, "Add to lines")
    argument(page, "lines/3/sku").fill("Not wanted")
    click(page, "Run")
    expect(argument(page, "lines/3/kilos")).to_be_focused()
    page.get_by_role("button", name="Remove this item").last.click()
    hub.write("tools/ship.lua", SHIP.replace("remark", "note").replace("The article", "Its number"))
    expect(page.locator("[data-gone]")).to_contain_text("remark")
    click(page, "Run")
    expect(page.locator("#result")).to_contain_text("no longer takes `remark`")
    argument(page, "note").fill(argument(page, "remark").input_value())
    argument(page, "remark").fill("")
    click(page, "Run")
    expect(page.locator("#result td")).to_have_text(["0.5", MARKUP, "12", "CHR-7"])
    check_page(page, "tool-result")
    follow(page, "This call in the audit log")
    expect(page.locator("main")).to_contain_text("Ring twice")
    hub.assert_not_stored_or_logged(["4711-secret"])

    page.goto("/tools/label")
    click(page, "Run")
    expect(page.locator("#result img")).to_have_js_property("naturalWidth", 1)


def test_a_clerk_follows_one_request_and_withdraws_another(hub, new_page):
    grant_finance(hub)
    hub.serve()
    page = new_page(signed_in_as="ana")

    def ask(order):
        page.goto("/tools/refund")
        argument(page, "order").fill(order)
        argument(page, "amount").fill("900")
        click(page, "Run")
        follow(page, "Follow the request")

    ask("A-1")
    click(page, "Withdraw")
    confirm(page)
    expect(page.locator(".outcome")).to_contain_text("Withdrawn by ana")
    ask("A-2")
    restart(hub, page)
    [request] = hub.json("approvals")
    hub.json("approve", request["id"], "--as", "ben", "--note", "Go ahead")
    expect(page.locator(".outcome")).to_contain_text("Go ahead")
    check_page(page, "approval")
    click(page, "Run it now")
    expect(page.locator("#result .badge")).to_have_text("ok")
    follow(page, "This call in the audit log")
    expect(page.locator("main")).to_contain_text("A-2")


def say(page, text):
    page.get_by_label("Your message").fill(text)
    page.keyboard.press("Enter")


def test_a_clerk_chats_and_approves_in_line(hub, new_page):
    table = "<table><tr><th>Store<th>Stock<tr><td>north<td>14</table>"
    markdown = f"**Paid.** {MARKUP} ![x](https://example.com/x)\n\n| Order | Sum |\n|---|---|\n| A-1 | 5 |"
    replies = [Call("card", {"title": "Lamps", "html": table + MARKUP}), "There are 14."]
    use_model(hub, replies=[*replies, Call("pay", {"id": 9007199254740993}), "It needs approval.", markdown])
    hub.remove_scripts()
    pay = 'tool "pay" { description = "Pay.", params = { id = t.integer() }, approval = true, run = function() end }'
    hub.write("tools/pay.lua", pay)
    hub.serve()
    page = new_page(signed_in_as="ana")
    follow(page, "Chat")
    say(page, f"How many lamps? {MARKUP}")
    expect(page.locator("div.answer")).to_have_text("There are 14.")
    expect(page.frame_locator("iframe[sandbox='']").locator("td")).to_have_text(["north", "14"])
    say(page, "Pay it")
    expect(button(page, "Approve")).to_be_visible()
    page.locator("details[data-tool=pay] summary").click()
    expect(page.locator("details[open] pre").first).to_contain_text("9007199254740993")
    check_page(page, "chat-waiting")

    restart(hub, page)
    click(page, "Approve")
    expect(page.locator(".answer strong")).to_have_text("Paid.")
    expect(page.locator("#messages details[open]")).to_have_count(1)
    page.reload()
    expect(page.locator("details .badge")).to_have_text(["ok", "held", "ok"])
    expect(page.locator(".answer td")).to_have_text(["A-1", "5"])
    expect(page.locator("#messages img")).to_have_count(0)

    page.get_by_text("Rename or delete").click()
    page.get_by_label("Title").fill("Lamps")
    click(page, "Rename")
    expect(page.locator("h1")).to_have_text("Lamps")
    check_page(page, "chat")
    click(page, "Delete")
    confirm(page)
    expect(page.locator("#conversations")).to_contain_text("There are none yet.")


def test_a_clerk_scrolls_up_and_stops_a_turn_and_the_agent_remembers_it(hub, new_page):
    has_scrolled = threading.Event()

    def reply(request):
        if b"Go on" in request.body:
            return "Remembered." if b"Count the stock" in request.body else "Forgotten."
        if not request.results:
            return Reply("A line.\n\n" * 80, [Call("count", {"seconds": 0})])
        has_scrolled.wait(60)
        return Reply("More.\n\n" * 20, [Call("count", {"seconds": 25})])

    use_model(hub, replies=reply)
    hub.remove_scripts()
    count = """tool "count" { description = "Count.", params = { seconds = t.integer() },
      run = function(args, ctx) ctx.sleep(args.seconds) end }"""
    hub.write("tools/count.lua", count)
    hub.serve()
    page = new_page(signed_in_as="ana")
    page.goto("/chat")
    say(page, "Count the stock")
    badges, messages = page.locator("details .badge"), page.locator("#messages")
    expect(badges).to_be_in_viewport()
    expect(badges).to_have_text(["ok"])
    messages.evaluate("log => log.scrollTo(0, 100)")
    has_scrolled.set()
    expect(badges).to_have_text(["ok", "running"])
    expect(messages).to_have_js_property("scrollTop", 100)
    page.wait_for_timeout(700)
    click(page, "Stop")
    expect(badges).to_have_text(["ok", "unknown"])
    say(page, "Go on")
    expect(page.locator("div.answer").last).to_have_text("Remembered.")


def test_a_message_is_not_offered_again_once_a_tool_has_been_called(hub, new_page):
    use_model(hub, replies=[Call("pay", {})])
    hub.remove_scripts()
    hub.write("tools/pay.lua", 'tool "pay" { description = "Pay.", run = function(_, ctx) ctx.sleep(25) end }')
    hub.serve()
    page = new_page(signed_in_as="ana")
    page.goto("/chat")
    say(page, "Pay it")
    expect(page.locator("details .badge")).to_have_text("running")
    hub.server.kill()
    expect(button(page, "Send")).to_be_visible()
    expect(page.get_by_label("Your message")).to_have_value("")

    say(page, "Are you there?")
    expect(page.get_by_label("Your message")).to_have_value("Are you there?")


def test_an_approver_decides_on_a_phone(hub, new_page):
    grant_finance(hub)
    first, second = [request_refund(hub, order, f"Arrived broken {MARKUP}") for order in ["A-1", "A-2"]]
    hub.serve()
    page = new_page(signed_in_as="ben", device="phone", has_touch=True)
    follow(page, "Approvals")
    third = request_refund(hub, "A-3")
    cards = {id: page.locator(f"#approval-{id}") for id in [first, second, third]}
    expect(cards[first].locator("dd")).to_have_text(["900", "A-1", f"Arrived broken {MARKUP}"])
    cards[third].get_by_label("Note").fill("Sold as seen")
    check_page(page, "approvals")

    cards[second].get_by_label("Note").fill("The photo shows it")
    button(cards[second], "Approve").scroll_into_view_if_needed()
    place = button(cards[second], "Approve").bounding_box()
    restart(hub, page)
    hub.json("approve", first, "--as", "cy")
    expect(cards[first]).to_contain_text("Approved by cy")
    assert button(cards[second], "Approve").bounding_box() == place
    button(cards[second], "Approve").tap()
    expect(cards[second].locator("blockquote")).to_have_text("The photo shows it")
    button(cards[third], "Reject").tap()
    expect(cards[third].locator("blockquote")).to_have_text("Sold as seen")

    follow(page, "Past")
    expect(page.locator("article")).to_have_count(3)
    check_page(page, "approvals-past")
    page.goto("/approvals?show=past&all=1")
    wait_for_refresh(page)
    expect(page.locator("article")).to_have_count(3)
    assert "<article" not in page.request.get(page.url, headers={"x-hubrun-poll": "1"}).text(), "it is searched once"
    page.get_by_label("Decision").select_option("rejected")
    click(page, "Filter")
    expect(page.locator("article")).to_contain_text(["A-3"])
    follow(page, "refund")
    follow(page, "The decision in the audit log")
    expect(page.locator("#audit li")).to_contain_text(["Sold as seen"])


def test_an_operator_repairs_a_run_and_sends_its_signal(hub, new_page):
    hub.write("flows/deliver.lua", FLOWS)
    for order in ["A-1", "B-77", "C-3"]:
        hub.json("flow", "deliver", f"order={order}")
    hub.json("flow", "reorder", "--dry-run")
    hub.json("flow", "reorder", "--as", "ana")
    hub.serve()
    page = new_page(signed_in_as="local")
    check_page(page, "overview")
    expect(page.locator(".errors rect").first).to_be_visible()
    follow(page, "Runs")
    expect(page.locator("#runs")).to_contain_text("dry run")
    check_page(page, "runs")
    page.get_by_label("Status").select_option("failed")
    page.get_by_label("Text").fill("b-77")
    click(page, "Filter")
    expect(page.locator("#runs li")).to_have_count(1)
    follow(page, "deliver")
    expect(page.locator("main .notice")).to_contain_text("no box fits")
    page.locator(".timeline summary").first.click()
    check_page(page, "run-failed")

    hub.write("flows/deliver.lua", FLOWS.replace('error "no box fits"', "return 'crate'"))
    restart(hub, page)
    click(page, "Resume with today's scripts")
    follow(page, "Open that run")
    page.get_by_label("Value").fill("{ sum: ")
    click(page, "Send the signal")
    wait_for_refresh(page)
    expect(page.locator(".field .error")).to_contain_text("This is not JSON")
    check_page(page, "run-signal")
    page.get_by_label("Value").fill('{"sum": 12}')
    click(page, "Send the signal")
    expect(page.locator("h1")).to_contain_text("done")
    page.locator("dt:text('Parent') + dd a").click()
    expect(page.locator("h1")).to_have_text("deliver done")
    check_page(page, "run-done")

    follow(page, "Start it again")
    expect(argument(page, "order")).to_have_value("B-77")
    click(page, "Run")
    click(page, "Cancel the run")
    check_page(page, "confirm")
    click(page, "Go back")
    wait_for_refresh(page)
    expect(page.locator("h1")).to_contain_text("waiting")
    click(page, "Cancel the run")
    confirm(page)
    expect(page.locator("h1")).to_contain_text("cancelled")

    follow(page, "Schedules")
    expect(page.locator("#schedules time")).to_have_count(3)
    click(page, "Pause low-stock-report")
    expect_notice(page, "is paused")
    check_page(page, "schedules")
    assert hub.json("schedules")[0]["paused"]


def test_an_operator_adds_checks_and_changes_a_server(hub, new_page, tmp_path):
    (tmp_path / "remote").mkdir()
    remote = Hub(tmp_path / "remote")
    remote.processes = hub.processes
    remote.remove_scripts()
    remote.write("tools/who.lua", 'tool "who" { description = "Who.", run = function(_, c) return c.caller.name end }')
    remote.serve()
    hub.serve()
    page = new_page(signed_in_as="local")
    follow(page, "Connectors")
    page.get_by_label("Name").fill("head office")
    page.get_by_label("URL").fill(f"{remote.url}/mcp")
    page.get_by_label("API key").fill(remote.create_token("old"))
    click(page, "Add")
    expect(page.get_by_label("Name")).to_be_focused()
    check_page(page, "connectors-mistake")
    page.get_by_label("Name").fill("office")
    click(page, "Add")
    follow(page, "office")
    expect(page.locator("h1")).to_have_text("office up")
    expect(page.get_by_label("URL")).to_have_value(f"{remote.url}/mcp")

    page.get_by_label("New API key").fill(remote.create_token("new"))
    page.get_by_label("Relay").check()
    restart(hub, page)
    click(page, "Save")
    expect_notice(page, "saved")
    check_page(page, "connector")
    assert hub.call("mcp__office__who")["value"] == "new"
    token = {"Authorization": f"Bearer {hub.create_token('ana')}"}
    assert httpx2.post(f"{hub.url}/api/tools/mcp__office__who", json={}, headers=token).json()["value"] == "new"

    remote.server.kill()
    click(page, "Check now")
    expect_notice(page, "The check failed")
    expect(page.locator("h1")).not_to_have_text("office up")
    click(page, "Delete")
    confirm(page)
    expect_notice(page, "deleted")


def test_an_auditor_counts_and_exports_a_day(hub, new_page):
    grant_finance(hub)
    hub.json("grant", "dee", "admin")
    request_refund(hub, "A-1", reason=MARKUP)
    hub.json("call", "order_quote", "unit_cost=2", "quantity=3", "--as", "=1+1", "--agent", "north-desk")
    run = hub.json("flow", "reorder", "--as", "ana")["id"]
    hub.serve()
    zone = "Pacific/Auckland"
    page = new_page(signed_in_as="dee", timezone_id=zone)
    follow(page, "Audit")
    expect(page.locator("footer")).to_contain_text(zone)
    check_page(page, "audit")
    [row] = hub.json("audit", "--caller", "=1+1")
    day = datetime.fromisoformat(row["time"]).astimezone(ZoneInfo(zone)).date().isoformat()
    page.get_by_label("From", exact=True).fill(day)
    page.get_by_label("Through").fill("31.12.")
    page.get_by_text("More columns").click()
    page.get_by_label("Agent").fill("north")
    restart(hub, page)
    click(page, "Filter")
    expect(page.get_by_label("Through")).to_have_attribute("aria-invalid", "true")
    check_page(page, "audit-mistake")
    page.get_by_label("Through").fill(day)
    click(page, "Filter")
    expect(page.locator("#count")).to_have_text("1 row.")
    expect(page.locator("#audit time")).to_contain_text(day)

    def export(format):
        with page.expect_download() as download:
            follow(page, f"Export {format}")
        return download.value.path().read_text()

    assert [line["caller"] for line in csv.DictReader(export("CSV").splitlines())] == ["'=1+1"]
    assert json.loads(export("JSON")) == [row]

    page.goto("/audit?tool=flow__reorder")
    follow(page, "flow__reorder")
    expect(page.locator("main")).to_contain_text("low_stock")
    check_page(page, "audit-row")
    follow(page, "The run of reorder")
    expect(page).to_have_url(f"/runs/{run}")
    check_page(page, "run-waiting")
    follow(page, "Open the request")
    follow(page, "ana")
    expect(page.locator("h1")).to_have_text("ana")


def test_an_admin_brings_a_person_on_and_takes_them_off(hub, new_page):
    hub.json("grant", "dee", "admin")
    hub.serve()
    page = new_page(signed_in_as="dee")
    follow(page, "People")
    page.get_by_label("Name", exact=True).fill("Dee")
    click(page, "Add")
    expect(page.locator(".error")).to_contain_text("already has dee")
    check_page(page, "people")
    page.get_by_label("Name", exact=True).fill("eli")
    click(page, "Add")
    eli = new_page()
    eli.goto(page.get_by_label("Text to copy").input_value())
    click(eli, "Sign in")
    click(page, "Dismiss")

    page.get_by_label("Permission", exact=True).fill("finance")
    restart(hub, page)
    click(page, "Grant")
    expect(page.locator("#permissions")).to_contain_text("Granted by dee")
    eli.goto("/tools/refund")
    expect(eli.locator("h1")).to_have_text("refund")
    page.get_by_label("Lasts").fill("90")
    click(page, "Make the token")
    expect(page.locator(".error")).to_contain_text("with a unit")
    page.get_by_label("Lasts").fill("1s")
    button(page, "Make the token").dblclick()
    expect(page.locator("#tokens .badge")).to_have_text(["expired"])
    check_page(page, "person")
    click(page, "Dismiss")

    for _ in range(2):
        eli.goto(hub.json("login", "eli")["url"])
        click(eli, "Sign in")
        eli.wait_for_url("/")
        click(page, "Sign them out")
        confirm(page)
        expect(eli.locator("#connection")).to_contain_text("signed out")
    eli.goto(hub.json("login", "eli")["url"])
    click(eli, "Sign in")
    eli.wait_for_url("/")
    click(page, "Remove")
    confirm(page)
    expect_notice(page, "eli is removed")
    expect(eli.locator("#connection")).to_contain_text("signed out")
    eventually(lambda: hub.json("token", "list") == [], "the token is gone")

    page.goto("/people/dee")
    click(page, "Revoke admin")
    confirm(page)
    expect_notice(page, "You are the only admin")


def test_an_admin_tries_a_tool_as_an_agent(hub, new_page):
    hub.serve()
    page = new_page(signed_in_as="local")
    page.goto("/tools/stock_level?agent=north-desk")
    argument(page, "sku").fill("LMP-2041")
    click(page, "Run")
    expect(page.locator("#result")).to_contain_text('"north": 14')
    wait_for_refresh(page)
    expect(page.locator("#chain li").first).to_contain_text("wins")
    expect(page.locator("#chain")).to_contain_text("wrapped")
    check_page(page, "tool")
