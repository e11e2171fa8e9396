"""Connecting a person's own account in the console."""

import sys
from pathlib import Path

import httpx2
import pytest
from conftest import free_port
from console import check_page, click, confirm, wait_for_refresh
from playwright.sync_api import expect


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
    check_page(ana, "sign-in")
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
    check_page(ben, "connectors")
    hub.assert_not_stored_or_logged(tokens)

    hub.json("revoke", "ben", "connector_mailbox")
    wait_for_refresh(ben)
    click(ben, "Disconnect")
    confirm(ben)
    expect(ben.locator("#connectors")).not_to_contain_text("mailbox")

    httpx2.post(f"{mailbox_url}/revoke")
    assert "could not be renewed" in call_as_clerk(hub, "ana", "mcp__mailbox__whoami")
    assert "/connect/" in call_as_clerk(hub, "ana", "connect_account", "app=mailbox")
