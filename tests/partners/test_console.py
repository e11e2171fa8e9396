"""The console in real Chromium. With SCREENSHOTS=FOLDER, every page is also saved there in each size and scheme."""

import json
import os
import shutil
import sys
from pathlib import Path

import httpx2
import models
import pytest
from conftest import eventually, free_port
from playwright.sync_api import expect, sync_playwright

MARKUP = "<img src=x onerror=alert(1)>"
expect.set_options(timeout=30_000)


@pytest.fixture
def sign_in(desk):
    """Gives a page in a browser context of the person's own. No page may break the content policy or raise."""
    faults = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))

        def open_page(name=None):
            page = browser.new_context(base_url=desk.url, viewport={"width": 1280, "height": 800}).new_page()
            page.on("pageerror", lambda error: faults.append(error))
            page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
            if name:
                page.goto(desk.json("login", name)["url"])
                click(page, "Sign in")
                page.wait_for_url("/")
            return page

        yield open_page
    assert not faults


def look(page, name):
    for size, viewport in {"phone": (390, 800), "desktop": (1280, 800)}.items():
        page.set_viewport_size(dict(zip(["width", "height"], viewport)))
        assert page.evaluate("document.documentElement.scrollWidth") <= viewport[0], f"{name} is too wide for a {size}"
        for scheme in ["dark", "light"] if "SCREENSHOTS" in os.environ else []:
            page.emulate_media(color_scheme=scheme)
            page.screenshot(path=f"{os.environ['SCREENSHOTS']}/{name}-{size}-{scheme}.png")


def click(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def test_an_edit_goes_live_a_mistake_shows_and_a_tool_is_tried_by_keyboard(desk, sign_in):
    desk.url, _ = desk.serve()
    page = sign_in("local")
    version, file = page.inner_text("#version"), desk.root / "tools/greet.lua"
    script = """tool "greet" { description = "Greet.", params = { name = t.string() },
  run = function(args) return "Hello, " .. args.name end }"""
    file.write_text(script)
    expect(page.locator("#version")).not_to_have_text(version)
    file.write_text(script.replace("params", "parms"))
    expect(page.locator(".mistake")).to_contain_text("did you mean `params`?")
    expect(page.locator(".mistake pre")).to_contain_text('tool "greet"')

    page.goto("/tools?q=greet")
    page.get_by_role("link", name="greet").press("Enter")
    page.locator("textarea").focus()
    page.keyboard.type(MARKUP)
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.locator("#result pre")).to_have_text(f"Hello, {MARKUP}")

    page.goto("/tools/stock_level?agent=north-desk")
    page.fill("[name='arg.sku']", "LMP-2041")
    click(page, "Run")
    expect(page.locator("#result")).to_contain_text('"north": 14')
    expect(page.locator("#chain")).to_contain_text("wrapped")
    look(page, "tool")

    page.goto("/tools/flow__reorder")
    click(page, "Run")
    expect(page.locator("h1")).to_contain_text("waiting")
    look(page, "run")
    for path in ["", "tools", "runs", "audit"]:
        page.goto(f"/{path}")
        look(page, path or "overview")
        assert page.locator("main img").count() == 0
    page.goto("/runs")
    page.get_by_role("link", name="reorder").click()
    click(page, "Cancel the run")
    expect(page.locator("h1")).to_contain_text("cancelled")


@pytest.mark.parametrize("pause", [0, 150, 400])
def test_a_double_click_approves_one_card(desk, sign_in, pause):
    desk.url, _ = desk.serve()
    for name in ["ana", "ben"]:
        desk.json("grant", name, "finance")
    ana, ben = map(sign_in, ["ana", "ben"])
    for order in ["A-1041", "A-1042", "A-1043"]:
        ana.goto("/tools/refund")
        for name, value in {"order": order, "amount": "900", "reason": "Broken"}.items():
            ana.fill(f"[name='arg.{name}']", value)
        click(ana, "Run")
        expect(ana.locator("#result .badge")).to_have_text("held")
    ben.goto("/approvals")
    # After a first decision the page has a notice, so the next card takes exactly the place of the last.
    approve = ben.get_by_role("button", name="Approve").first
    approve.click()
    expect(ben.locator("#approvals form")).to_have_count(2)
    approve.click()
    ben.wait_for_timeout(pause)
    ben.mouse.down(click_count=2)
    ben.mouse.up(click_count=2)
    ben.wait_for_timeout(500)
    assert len(desk.json("approvals")) == 1


def test_a_second_person_approves_a_refund(desk, sign_in):
    desk.url, _ = desk.serve()
    owner, ana, ben = map(sign_in, ["local", "ana", "ben"])
    owner.goto("/people")
    for name in ["ana", "ben"]:
        owner.get_by_label("To", exact=True).fill(name)
        owner.locator("input[list]").fill("finance")
        click(owner, "Grant")
    look(owner, "people")
    ben.goto("/approvals")
    ana.goto("/tools/refund")
    for name, value in {"order": "A-1041", "amount": "900", "reason": f"Arrived broken {MARKUP}"}.items():
        ana.fill(f"[name='arg.{name}']", value)
    click(ana, "Run")
    expect(ana.locator("#result .badge")).to_have_text("held")
    expect(ben.locator("#approvals dd")).to_have_text(["900", "A-1041", f"Arrived broken {MARKUP}"])
    look(ben, "approvals")
    click(ben, "Approve")
    expect(ben.get_by_role("status").last).to_contain_text("Approved")
    click(ana, "Run")
    expect(ana.locator("#result .badge")).to_have_text("ok")


def test_chat_streams_calls_and_cards_as_text(desk, sign_in):
    card = {"title": "Brass table lamp", "html": f"<table><tr><th>Store<th>Stock<tr><td>north<td>14</table>{MARKUP}"}
    model = models.start(("card", json.dumps(card)), answer=f"The north store has 14. {MARKUP}")
    (desk.root / ".env").write_text(f"HUBRUN_MODEL=openai/m\nOPENAI_BASE_URL={model.url}/v1")
    desk.url, _ = desk.serve()
    page = sign_in("ana")
    page.goto("/chat")
    page.select_option("[name=to]", "north-desk")
    page.fill("textarea", "How many LMP-2041 lamps are in the north store?")
    page.press("textarea", "Enter")
    expect(page.locator(".answer")).to_contain_text(MARKUP)
    expect(page.locator("details .badge")).to_have_text("ok")
    expect(page.frame_locator("iframe[sandbox='']").locator("td")).to_have_text(["north", "14"])
    look(page, "chat")


def test_two_people_connect_and_each_call_arrives_as_the_right_one(desk, sign_in):
    port = free_port()
    desk.start([sys.executable, Path(__file__).parent / "oauth_server.py", str(port)], port)
    (desk.root / "hub.lua").write_text('hub "ops-desk" { connect = true, notify = "notify_desk" }')
    (desk.root / "connectors/mailbox.lua").write_text(f"""
        mcp "mailbox" {{ url = "http://127.0.0.1:{port}/mcp", transport = "http", per_user = true }}
        agent "clerk" {{ tools = {{ "mcp__mailbox" }} }}""")
    desk.url, _ = desk.serve()
    for name in ["ana", "ben"]:
        desk.json("grant", name, "connector_mailbox")

    def as_clerk(name, *call):
        answer = desk.json("call", *call, "--as", name, "--agent", "clerk")
        return answer["value"] or answer["error"]

    ana, ben, link = sign_in(), sign_in("ben"), as_clerk("ana", "connect_account", "app=mailbox").split()[-1]
    assert link.startswith(f"{desk.url}/connect/")
    ben.goto(link)
    expect(ben.locator("main")).to_contain_text("someone else's")
    assert ana.goto(link).status == 401
    look(ana, "sign-in")
    ana.goto(desk.json("login", "ana")["url"])
    click(ana, "Sign in")
    expect(ana.locator("h1")).to_have_text("Connected")
    ana.goto(link)
    expect(ana.locator("main")).to_contain_text("has been used")
    assert "already connected" in as_clerk("ana", "connect_account", "app=mailbox")
    assert "no account of yours" in as_clerk("ben", "mcp__mailbox__whoami")
    eventually(lambda: "ana connected their account to mailbox" in desk.log.read_text(), "notify is told")

    ben.goto("/connectors")
    click(ben, "Connect")
    expect(ben.locator("h1")).to_have_text("Connected")
    tokens = httpx2.post(f"http://127.0.0.1:{port}/expire").json()
    for page, name, account in [(ana, "ana", "account 1"), (ben, "ben", "account 2")]:
        page.goto("/tools/mcp__mailbox__whoami")
        click(page, "Run")
        expect(page.locator("#result pre")).to_have_text(account)
        assert as_clerk(name, "mcp__mailbox__whoami") == account
    ben.goto("/connectors")
    look(ben, "connectors")
    kept = b"".join(file.read_bytes() for file in (desk.root / ".hubrun").rglob("*") if file.is_file())
    assert tokens and not any(token.encode() in kept + desk.log.read_bytes() for token in tokens)

    httpx2.post(f"http://127.0.0.1:{port}/revoke")
    assert "could not be renewed" in as_clerk("ana", "mcp__mailbox__whoami")
    assert "/connect/" in as_clerk("ana", "connect_account", "app=mailbox")
