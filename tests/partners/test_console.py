"""What holds for every page of the console: it stays current, holds still, and does each action once."""

import pytest
from console import (
    MARKUP,
    argument,
    button,
    check_page,
    click,
    expect_notice,
    grant_finance,
    request_refund,
    wait_for_refresh,
)
from playwright.sync_api import expect

GREET = """tool "greet" { description = "Greet.", params = { name = t.string() },
  run = function(args, ctx) return "Hello " .. ctx.store.add("greetings") .. ", " .. args.name end }"""
PAGES = ["tools", "chat", "approvals", "runs", "schedules", "audit", "connectors", "people", "people/local", "nothing"]


def test_each_page_of_an_empty_hub(hub, new_page):
    hub.remove_scripts()
    hub.serve()
    page = new_page()
    page.goto(hub.json("login", "local")["url"])
    check_page(page, "login")
    click(page, "Sign in")
    check_page(page, "empty-overview")
    for path in PAGES:
        page.goto(f"/{path}")
        expect(button(page, "Sign out")).to_be_visible()
        check_page(page, f"empty-{path.replace('/', '-')}")


def test_a_load_error_is_shown_for_its_own_file_while_the_last_good_version_runs(hub, new_page):
    hub.serve()
    page = new_page(signed_in_as="local")
    version = page.inner_text("#version")
    hub.write("tools/greet.lua", GREET)
    expect(page.locator("#version")).not_to_have_text(version)

    hub.write("tools/greet.lua", GREET.replace("params", "parms"))
    expect(page.locator(".mistake")).to_contain_text("did you mean `params`?")
    hub.write("tools/other.lua", GREET.replace('"greet"', '"other"'))
    expect(page.locator("#reloads li").filter(has_text="other.lua").locator(".badge")).to_have_text("live")
    check_page(page, "load-error")
    page.locator(".mistake a").click()
    expect(page.locator(":target")).to_contain_text('tool "greet"')
    check_page(page, "source")

    page.goto("/tools/greet")
    expect(page.locator("#chain")).to_contain_text("its last good version runs")
    argument(page, "name").fill("Ada")
    click(page, "Run")
    expect(page.locator("#result pre")).to_have_text("Hello 1, Ada")


def test_a_call_is_repeated_only_on_purpose(hub, new_page):
    hub.write("tools/greet.lua", GREET)
    hub.serve()
    page = new_page(signed_in_as="ana")
    page.goto("/tools/greet")
    argument(page, "name").fill("Ada")
    button(page, "Run").dblclick()
    expect(page.locator("#result pre")).to_have_text("Hello 1, Ada")
    wait_for_refresh(page)
    click(page, "Run")
    expect_notice(page, "was not repeated")
    page.reload()
    page.goto("/")
    page.go_back()
    expect(page.locator("#result pre")).to_have_text("Hello 1, Ada")
    click(page, "Run again")
    expect(page.locator("#result pre")).to_have_text("Hello 2, Ada")


def test_a_form_whose_answer_was_lost_can_be_sent_again(hub, new_page):
    hub.write("tools/greet.lua", GREET)
    hub.serve()
    page = new_page(signed_in_as="ana")
    page.goto("/tools/greet")
    argument(page, "name").fill("Ada")

    def lose_answer(route):
        if route.request.method == "POST":
            route.fetch()
        route.fulfill(status=502, body="Bad Gateway")

    page.route("**/tools/greet", lose_answer)
    click(page, "Run")
    expect_notice(page, "it is not known whether this was done")
    expect(page.locator("#connection")).to_contain_text("does not answer")
    page.unroute("**/tools/greet")
    hub.restart()
    click(page, "Run")
    expect_notice(page, "That was already done")
    assert len(hub.json("audit", "--tool", "greet")) == 1


@pytest.mark.parametrize("pause_ms", [0, 400])
def test_a_double_click_approves_only_one_call(hub, new_page, pause_ms):
    grant_finance(hub)
    for order in ["A-1", "A-2", "A-3"]:
        request_refund(hub, order)
    hub.serve()
    ben = new_page(signed_in_as="ben")
    ben.goto("/approvals")
    for waiting in [2, 1]:
        button(ben, "Approve").first.click()
        ben.wait_for_timeout(pause_ms)
        ben.mouse.down()
        ben.mouse.up()
        expect(button(ben, "Approve")).to_have_count(waiting)
        wait_for_refresh(ben)
        assert len(hub.json("approvals")) == waiting


def test_a_list_waits_to_show_rows_that_would_move_the_others(hub, new_page):
    hub.write("tools/greet.lua", GREET)
    hub.call("greet", name=MARKUP)
    hub.serve()
    page = new_page(signed_in_as="local")
    page.goto("/audit?tool=greet")
    rows = page.locator("#audit li")
    place = rows.first.bounding_box()
    hub.call("greet", name="Newer")
    expect(button(page, "Show what is new")).to_be_visible()
    expect(rows).to_contain_text([MARKUP])
    assert rows.first.bounding_box() == place
    click(page, "Show what is new")
    expect(rows).to_contain_text(["Newer", MARKUP])


def test_a_page_says_when_its_session_has_ended_and_keeps_what_was_typed(hub, new_page):
    hub.serve()
    page = new_page(signed_in_as="ana")
    page.goto("/tools/stock_level")
    argument(page, "sku").fill("LMP")
    hub.run("login", "ana", "--revoke")
    expect(page.locator("#connection")).to_contain_text("signed out")
    expect(argument(page, "sku")).to_have_value("LMP")


def tab_to(page, target):
    for _ in range(60):
        if target.evaluate("element => element === document.activeElement"):
            return
        is_before = target.evaluate("element => element.compareDocumentPosition(document.activeElement) === 4")
        page.keyboard.press("Shift+Tab" if is_before else "Tab")
    pytest.fail(f"the keyboard does not reach {target}")


def press(page, role, name):
    tab_to(page, page.get_by_role(role, name=name, exact=True).first)
    page.keyboard.press("Enter")


def type_into(page, field, text):
    tab_to(page, field)
    page.keyboard.type(text)


def test_the_desk_can_be_run_with_only_the_keyboard(hub, new_page):
    grant_finance(hub)
    hub.json("grant", "ben", "admin")
    request_refund(hub, "A-1")
    hub.write("tools/greet.lua", GREET)
    hub.serve()
    page = new_page(signed_in_as="ben", permissions=["clipboard-read", "clipboard-write"])

    press(page, "link", "Tools")
    type_into(page, page.get_by_label("Search"), "greet\n")
    page.wait_for_url("/tools?q=greet*")
    press(page, "link", "greet")
    type_into(page, argument(page, "name"), f"{MARKUP}\n")
    expect(page.locator("#result pre")).to_have_text(f"Hello 1, {MARKUP}")
    expect(argument(page, "name")).to_be_focused()
    assert hub.json("audit", "--tool", "greet")[0]["args"] == {"name": MARKUP}

    page.goto("/approvals")
    type_into(page, page.get_by_label("Note"), "Seen the photo")
    press(page, "button", "Approve")
    expect(page.locator("#approvals article")).to_be_focused()

    page.goto("/tools/flow__reorder")
    press(page, "button", "Run")
    expect(page.locator("h1")).to_contain_text("waiting")
    press(page, "button", "Cancel the run")
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.locator("h1")).to_contain_text("cancelled")

    press(page, "link", "Schedules")
    press(page, "button", "Pause low-stock-report")
    expect(page.locator("#schedules h2 .badge")).to_have_text("paused")

    press(page, "link", "Audit")
    with page.expect_download():
        press(page, "link", "Export CSV")

    press(page, "link", "People")
    press(page, "link", "ana")
    press(page, "button", "Make the token")
    expect(button(page, "Copy")).to_be_focused()
    page.keyboard.press("Enter")
    expect(button(page, "Copied")).to_be_visible()
    assert page.evaluate("navigator.clipboard.readText()") == page.get_by_label("Text to copy").input_value()
    press(page, "button", "Dismiss")
    expect(button(page, "Make the token")).to_be_focused()
