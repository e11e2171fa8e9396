"""The console in real Chromium. With SCREENSHOTS=FOLDER, every page is also saved there in each size and scheme."""

import os
import shutil
from pathlib import Path

import models
from playwright.sync_api import expect, sync_playwright

MARKUP = "<img src=x onerror=alert(1)>"
VIEWPORTS = {
    "phone": {"width": 390, "height": 800},
    "landscape": {"width": 800, "height": 360},
    "desktop": {"width": 1280, "height": 800},
}
AXE = Path(os.environ.get("NODE_PATH", "")) / "axe-core/axe.min.js"
# A card's frame runs no scripts, and the content policy lets axe fetch nothing.
RUN_AXE = """axe.run({ iframes: false, preload: false }).then(({ violations }) => violations
  .filter(({ impact }) => ["serious", "critical"].includes(impact))
  .map(({ id, nodes }) => `${id}: ${nodes[0].html} ${nodes[0].failureSummary}`))"""
expect.set_options(timeout=30_000)


def page_opener(hub):
    """Yields what opens a page in a new browser context. It fails if a page raises or violates the content policy."""
    errors = []

    def record_policy_violation(message):
        if "Content Security Policy" in message.text:
            errors.append(message.text)

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))

        def open_page(signed_in_as=None, device="desktop", **options):
            page = browser.new_context(base_url=hub.url, viewport=VIEWPORTS[device], **options).new_page()
            page.on("pageerror", lambda error: errors.append(error))
            page.on("console", record_policy_violation)
            if signed_in_as:
                page.goto(hub.json("login", signed_in_as)["url"])
                click(page, "Sign in")
                page.wait_for_url("/")
            return page

        yield open_page
    assert errors == []


def check_page(page, name):
    """Checks that the page fits each viewport, and that axe-core finds nothing serious in either color scheme."""
    page.evaluate(AXE.read_text())
    own_viewport = page.viewport_size
    for device, viewport in VIEWPORTS.items():
        page.set_viewport_size(viewport)
        width = page.evaluate("document.documentElement.scrollWidth")
        assert width <= viewport["width"], f"{name} is too wide for a {device}"
        for scheme in ["dark", "light"]:
            page.emulate_media(color_scheme=scheme)
            if "SCREENSHOTS" in os.environ:
                page.screenshot(path=f"{os.environ['SCREENSHOTS']}/{name}-{device}-{scheme}.png", full_page=True)
            if (device, scheme) in [("phone", "dark"), ("desktop", "light")]:
                assert page.evaluate(RUN_AXE) == [], f"{name} on a {device}"
    page.set_viewport_size(own_viewport)


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def click(within, name):
    button(within, name).click()


def follow(within, name):
    within.get_by_role("link", name=name).first.click()


def confirm(page):
    page.get_by_role("dialog").locator("[value=yes]").click()


def expect_notice(page, text):
    expect(page.locator("#notices")).to_contain_text(text)


def argument(page, path):
    return page.locator(f"[name='arg.{path}']")


def wait_for_refresh(page):
    """Returns once the page has shown an answer that it asked for after this call."""
    for _ in range(2):
        with page.expect_request(lambda request: "x-hubrun-poll" in request.headers):
            pass


def restart(hub, page):
    """Kills the server and starts it again. The page says so, and goes on by itself."""
    page.wait_for_load_state()
    banner = page.locator("#connection")
    hub.restart(while_down=lambda: expect(banner).to_contain_text("does not answer"))
    expect(banner).to_be_empty()


def use_model(hub, **options):
    model = models.start(**options)
    hub.write(".env", f"HUBRUN_MODEL=openai/m\nOPENAI_BASE_URL={model.url}/v1\nOPENAI_API_KEY={models.KEY}")
    return model


def request_refund(hub, order, reason="Broken"):
    """Returns the id of ana's request."""
    return hub.json("call", "refund", f"order={order}", "amount=900", f"reason={reason}", "--as", "ana")["approval"]


def grant_finance(hub):
    for name in ["ana", "ben", "cy"]:
        hub.json("grant", name, "finance")
