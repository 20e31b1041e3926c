"""browser.py PAGE EXPRESSION...: prints each Playwright expression's value as JSON, with `page` open in Chromium.

It fails if the page logs anything, throws, opens a dialog or asks for anything else.
"""

import json
import pathlib
import shutil
import sys

from playwright.sync_api import sync_playwright

address, complaints = pathlib.Path(sys.argv[1]).absolute().as_uri(), []
chromium = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
assert chromium, "this needs Chromium on the PATH"
with sync_playwright() as playwright:
    page = playwright.chromium.launch(executable_path=chromium).new_page(viewport={"width": 1280, "height": 900})
    page.set_default_timeout(120_000)
    for event in "console", "pageerror", "dialog":
        page.on(event, lambda what: complaints.append(str(what)))
    page.on("request", lambda request: request.url == address or complaints.append(request.url))
    page.goto(address)
    for expression in sys.argv[2:]:
        assert not complaints, complaints
        print(json.dumps(eval(expression), default=lambda _: None))
        page.evaluate("new Promise(requestAnimationFrame)")
assert not complaints, complaints
