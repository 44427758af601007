"""A page in Chromium, offline. It must ask for nothing else, and complain of nothing."""

import os
import shutil
from contextlib import contextmanager

import pytest


@contextmanager
def opened(path, width=1280):
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    complaints, requests = [], []
    is_root = hasattr(os, "geteuid") and os.geteuid() == 0  # then its sandbox cannot start
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(
            executable_path=chromium, args=["--disable-quic"], chromium_sandbox=not is_root
        )
        page = browser.new_page(offline=True, viewport={"width": width, "height": 800})
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda found: complaints.append(found))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(path.as_uri())
        yield page
    assert not complaints and requests == [path.as_uri()]
