"""The console in real Chromium. With SCREENSHOTS=FOLDER, every page is also saved there in each size and scheme."""

import json
import os
import shutil
import sys
from pathlib import Path

import httpx2
import models
import pytest
from conftest import free_port
from playwright.sync_api import expect, sync_playwright

MARKUP = "<img src=x onerror=alert(1)>"
VIEWPORTS = {"phone": {"width": 390, "height": 800}, "desktop": {"width": 1280, "height": 800}}
GREET = """tool "greet" { description = "Greet.", params = { name = t.string() },
  run = function(args) return "Hello, " .. args.name end }"""
expect.set_options(timeout=30_000)


@pytest.fixture
def new_page(hub):
    """Opens a page in a new browser context. The test fails if a page raises or violates the content policy."""
    errors = []

    def record_policy_violation(message):
        if "Content Security Policy" in message.text:
            errors.append(message.text)

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))

        def open_page(signed_in_as=None):
            page = browser.new_context(base_url=hub.url, viewport=VIEWPORTS["desktop"]).new_page()
            page.on("pageerror", lambda error: errors.append(error))
            page.on("console", record_policy_violation)
            if signed_in_as:
                page.goto(hub.json("login", signed_in_as)["url"])
                click(page, "Sign in")
                page.wait_for_url("/")
            return page

        yield open_page
    assert errors == []


def check_layout(page, name):
    """Checks that the page fits each viewport, and saves screenshots if they are wanted."""
    for device, viewport in VIEWPORTS.items():
        page.set_viewport_size(viewport)
        width = page.evaluate("document.documentElement.scrollWidth")
        assert width <= viewport["width"], f"{name} is too wide for a {device}"
        if "SCREENSHOTS" in os.environ:
            for scheme in ["dark", "light"]:
                page.emulate_media(color_scheme=scheme)
                page.screenshot(path=f"{os.environ['SCREENSHOTS']}/{name}-{device}-{scheme}.png")


def click(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def request_refund(page, order, reason):
    page.goto("/tools/refund")
    page.fill("[name='arg.order']", order)
    page.fill("[name='arg.amount']", "900")
    page.fill("[name='arg.reason']", reason)
    click(page, "Run")
    expect(page.locator("#result .badge")).to_have_text("held")


def test_the_overview_shows_a_reload_and_a_load_error_while_the_last_good_version_runs(hub, new_page):
    hub.serve()
    page = new_page(signed_in_as="local")
    version = page.inner_text("#version")
    hub.write("tools/greet.lua", GREET)
    expect(page.locator("#version")).not_to_have_text(version)

    hub.write("tools/greet.lua", GREET.replace("params", "parms"))
    expect(page.locator(".mistake")).to_contain_text("did you mean `params`?")
    expect(page.locator(".mistake pre")).to_contain_text('tool "greet"')
    check_layout(page, "load-error")

    page.goto("/tools/greet")
    page.fill("textarea", "Ada")
    click(page, "Run")
    expect(page.locator("#result pre")).to_have_text("Hello, Ada")


def test_a_tool_can_be_run_with_only_the_keyboard(hub, new_page):
    hub.write("tools/greet.lua", GREET)
    hub.serve()
    page = new_page(signed_in_as="local")
    page.goto("/tools?q=greet")
    page.get_by_role("link", name="greet").press("Enter")
    page.locator("textarea").focus()
    page.keyboard.type(MARKUP)
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.locator("#result pre")).to_have_text(f"Hello, {MARKUP}")


def test_a_tool_run_as_an_agent_shows_its_result_and_overrides(hub, new_page):
    hub.serve()
    page = new_page(signed_in_as="local")
    page.goto("/tools/stock_level?agent=north-desk")
    page.fill("[name='arg.sku']", "LMP-2041")
    click(page, "Run")
    expect(page.locator("#result")).to_contain_text('"north": 14')
    expect(page.locator("#chain")).to_contain_text("wrapped")
    check_layout(page, "tool")


def test_a_run_can_be_started_and_cancelled(hub, new_page):
    hub.serve()
    page = new_page(signed_in_as="local")
    page.goto("/tools/flow__reorder")
    click(page, "Run")
    expect(page.locator("h1")).to_contain_text("waiting")
    check_layout(page, "run")

    page.goto("/runs")
    page.get_by_role("link", name="reorder").click()
    click(page, "Cancel the run")
    expect(page.locator("h1")).to_contain_text("cancelled")


def test_the_list_pages_fit_the_screen_and_do_not_render_markup(hub, new_page):
    hub.write("tools/greet.lua", GREET)
    assert hub.call("greet", name=MARKUP)["outcome"] == "ok"
    assert hub.json("call", "stock_level", "sku=LMP-2041", "--agent", "north-desk")["outcome"] == "ok"
    assert hub.json("flow", "reorder")["status"] == "waiting"
    hub.serve()
    page = new_page(signed_in_as="local")
    for name, path in {"overview": "/", "tools": "/tools", "runs": "/runs", "audit": "/audit"}.items():
        page.goto(path)
        check_layout(page, name)
        assert page.locator("main img").count() == 0, name


@pytest.mark.parametrize("pause_ms", [0, 150, 400])
def test_a_double_click_approves_only_one_call(hub, new_page, pause_ms):
    hub.serve()
    hub.json("grant", "ana", "finance")
    hub.json("grant", "ben", "finance")
    ana = new_page(signed_in_as="ana")
    ben = new_page(signed_in_as="ben")
    for order in ["A-1041", "A-1042", "A-1043"]:
        request_refund(ana, order, "Broken")
    ben.goto("/approvals")
    # After a first decision the page has a notice, so the next card takes exactly the place of the last.
    approve = ben.get_by_role("button", name="Approve").first
    approve.click()
    expect(ben.locator("#approvals form")).to_have_count(2)

    approve.click()
    ben.wait_for_timeout(pause_ms)
    ben.mouse.down(click_count=2)
    ben.mouse.up(click_count=2)
    ben.wait_for_timeout(500)
    assert len(hub.json("approvals")) == 1


def test_a_second_person_approves_a_refund(hub, new_page):
    hub.serve()
    owner = new_page(signed_in_as="local")
    ana = new_page(signed_in_as="ana")
    ben = new_page(signed_in_as="ben")
    owner.goto("/people")
    for name in ["ana", "ben"]:
        owner.get_by_label("To", exact=True).fill(name)
        owner.locator("input[list]").fill("finance")
        click(owner, "Grant")
    check_layout(owner, "people")

    # The page is opened first, so it must update by itself.
    ben.goto("/approvals")
    request_refund(ana, "A-1041", f"Arrived broken {MARKUP}")
    expect(ben.locator("#approvals dd")).to_have_text(["900", "A-1041", f"Arrived broken {MARKUP}"])
    check_layout(ben, "approvals")
    click(ben, "Approve")
    expect(ben.get_by_role("status").last).to_contain_text("Approved")

    click(ana, "Run")
    expect(ana.locator("#result .badge")).to_have_text("ok")


def test_chat_shows_the_answer_as_text_and_a_card_in_a_sandbox(hub, new_page):
    card = {"title": "Brass table lamp", "html": f"<table><tr><th>Store<th>Stock<tr><td>north<td>14</table>{MARKUP}"}
    model = models.start(call=("card", json.dumps(card)), answer=f"The north store has 14. {MARKUP}")
    hub.write(".env", f"HUBRUN_MODEL=openai/m\nOPENAI_BASE_URL={model.url}/v1\nOPENAI_API_KEY={models.KEY}")
    hub.serve()
    page = new_page(signed_in_as="ana")
    page.goto("/chat")
    page.select_option("[name=to]", "north-desk")
    page.fill("textarea", "How many LMP-2041 lamps are in the north store?")
    page.press("textarea", "Enter")
    expect(page.locator(".answer")).to_contain_text(MARKUP)
    expect(page.locator("details .badge")).to_have_text("ok")
    expect(page.frame_locator("iframe[sandbox='']").locator("td")).to_have_text(["north", "14"])
    check_layout(page, "chat")


@pytest.fixture
def mailbox_url(hub):
    """Serves the hub with a connector to which ana and ben may each connect an account. Returns the provider's URL."""
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    hub.start([sys.executable, Path(__file__).parent / "oauth_server.py", str(port)], port)
    hub.write("hub.lua", 'hub "ops-desk" { connect = true, notify = "notify_desk" }')
    connector = f"""
        mcp "mailbox" {{ url = "{url}/mcp", transport = "http", per_user = true }}
        agent "clerk" {{ tools = {{ "mcp__mailbox" }} }}"""
    hub.write("connectors/mailbox.lua", connector)
    hub.serve()
    hub.json("grant", "ana", "connector_mailbox")
    hub.json("grant", "ben", "connector_mailbox")
    return url


def call_as_clerk(hub, person, *call):
    """Returns the call's value or error."""
    result = hub.json("call", *call, "--as", person, "--agent", "clerk")
    return result["value"] or result["error"]


def connect_account(page):
    page.goto("/connectors")
    click(page, "Connect")
    expect(page.locator("h1")).to_have_text("Connected")


def test_a_link_to_connect_an_account_works_once_and_only_for_its_owner(hub, mailbox_url, new_page):
    link = call_as_clerk(hub, "ana", "connect_account", "app=mailbox").split()[-1]
    assert link.startswith(f"{hub.url}/connect/")

    ben = new_page(signed_in_as="ben")
    ben.goto(link)
    expect(ben.locator("main")).to_contain_text("link is someone else's")

    ana = new_page()
    assert ana.goto(link).status == 401
    check_layout(ana, "sign-in")
    ana.goto(hub.json("login", "ana")["url"])
    click(ana, "Sign in")
    expect(ana.locator("h1")).to_have_text("Connected")

    ana.goto(link)
    expect(ana.locator("main")).to_contain_text("link has been used")
    assert "already connected" in call_as_clerk(hub, "ana", "connect_account", "app=mailbox")
    assert "you have not connected an account" in call_as_clerk(hub, "ben", "mcp__mailbox__whoami")
    hub.wait_for_log("ana connected their account to mailbox")

    # The call arrives as the account that the link connected, and its tokens are never in plain text.
    tokens = httpx2.post(f"{mailbox_url}/expire").json()
    assert call_as_clerk(hub, "ana", "mcp__mailbox__whoami") == "account 1"
    hub.assert_not_stored_or_logged(tokens)


def test_each_person_calls_with_their_own_account_until_it_is_revoked(hub, mailbox_url, new_page):
    ana = new_page(signed_in_as="ana")
    ben = new_page(signed_in_as="ben")
    connect_account(ana)
    connect_account(ben)

    tokens = httpx2.post(f"{mailbox_url}/expire").json()
    for page, name, account in [(ana, "ana", "account 1"), (ben, "ben", "account 2")]:
        page.goto("/tools/mcp__mailbox__whoami")
        click(page, "Run")
        expect(page.locator("#result pre")).to_have_text(account)
        assert call_as_clerk(hub, name, "mcp__mailbox__whoami") == account
    ben.goto("/connectors")
    check_layout(ben, "connectors")
    hub.assert_not_stored_or_logged(tokens)

    httpx2.post(f"{mailbox_url}/revoke")
    assert "could not be renewed" in call_as_clerk(hub, "ana", "mcp__mailbox__whoami")
    assert "/connect/" in call_as_clerk(hub, "ana", "connect_account", "app=mailbox")


def test_chat_is_stored_and_shows_the_answer_after_an_approval(hub, new_page):
    model = models.start(call=("refund", "{}"))
    hub.write(".env", f"HUBRUN_MODEL=openai/m\nOPENAI_BASE_URL={model.url}/v1\nOPENAI_API_KEY={models.KEY}")
    hub.remove_scripts()
    hub.write("tools/refund.lua", 'tool "refund" { description = "d", approval = true, run = function() return 5 end }')
    hub.serve()
    page = new_page(signed_in_as="ana")
    page.goto("/chat")
    page.fill("textarea", f"Refund this {MARKUP}")
    page.press("textarea", "Enter")
    expect(page.locator("details .badge")).to_have_text("held")
    hub.json("approve", hub.json("approvals")[0]["id"], "--as", "ana")
    expect(page.locator(".answer").last).to_have_text("Stock: 5", timeout=30000)
    page.reload()
    expect(page.locator("details .badge")).to_have_text(["held", "ok"])
    expect(page.locator(".said")).to_contain_text(MARKUP)
    check_layout(page, "stored chat")

    page.get_by_role("link", name="New").click()
    expect(page.get_by_role("link", name="Refund this")).to_be_visible()
    check_layout(page, "conversations")
    page.get_by_role("button", name="Delete").click()
    expect(page.get_by_role("link", name="Refund this")).to_have_count(0)
