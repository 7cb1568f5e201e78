import os
import shutil
from pathlib import Path

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect, sync_playwright

DESKTOP, PHONE = {"width": 1200, "height": 760}, {"width": 375, "height": 700}
SHOTS = os.environ.get("PORTAL_SCREENSHOTS")
"""A folder in which to keep a picture of each page that is inspected."""


@pytest.fixture
def visitor(monkeypatch):
    """Makes a tab with cookies of its own. A script error or a breach of the security policy fails the test."""
    if (program := shutil.which("chromium") or shutil.which("chromium-browser")) is None:
        pytest.skip("Chromium is not installed")
    # Playwright's event loop runs in this thread, which Django takes for asynchronous code.
    monkeypatch.setenv("DJANGO_ALLOW_ASYNC_UNSAFE", "1")
    expect.set_options(timeout=90_000)
    faults = []
    with sync_playwright() as playwright:
        arguments = ["--no-sandbox", "--enable-unsafe-swiftshader", "--disable-background-networking"]
        browser = playwright.chromium.launch(executable_path=program, args=arguments)

        def tab():
            page = browser.new_context(viewport=DESKTOP).new_page()
            page.set_default_timeout(90_000)
            page.on("dialog", lambda dialog: dialog.accept())
            page.on("pageerror", lambda error: faults.append(f"{page.url}: {error}"))
            page.on(
                "console", lambda said: "Content Security" in said.text and faults.append(f"{page.url}: {said.text}")
            )
            return page

        yield tab
        browser.close()
    assert not faults


@pytest.fixture
def inspect():
    """Checks a page with axe, and that it fits a phone. The test fails at its end, with all findings."""
    axe, findings = Axe(), []

    def look(page, name):
        for violation in axe.run(page, options={"resultTypes": ["violations"], "preload": False}).response[
            "violations"
        ]:
            if violation["impact"] in ("serious", "critical"):
                findings.append(f"{name}: {violation['id']}: {violation['nodes'][0]['html'][:150]}")
        for label, size in (("phone", PHONE), ("desktop", DESKTOP)):
            page.set_viewport_size(size)
            if page.evaluate("document.documentElement.scrollWidth > innerWidth"):
                findings.append(f"{name} is too wide for a {label}")
            if SHOTS:
                page.screenshot(path=Path(SHOTS) / label / f"{name}.png", full_page=True)

    yield look
    assert not findings
