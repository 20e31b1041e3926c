"""browser.py PAGE EXPRESSION...: prints each Playwright expression's value as JSON, with `page` open in Chromium.

The expressions can also call the functions below. It fails if the page logs anything, throws, opens a dialog or asks
for anything else.
"""

import json
import pathlib
import shutil
import sys

from playwright.sync_api import sync_playwright


def page_data():
    return json.loads(page.text_content("#data"))


def table(section):
    """The cells of each row that a section's table shows."""
    cells = "rows => rows.map(row => [...row.cells].map(cell => cell.textContent))"
    return page.locator(f"#{section} .scroll tbody tr").evaluate_all(cells)


def view():
    """The page's state, once that has reached the URL."""
    page.evaluate("new Promise(done => setTimeout(done, 150))")
    pairs = (pair.split("=") for pair in page.evaluate("location.hash").lstrip("#").split("&"))
    return {key: int(value) if value.isdigit() else value for key, value in pairs}


def show(start, end):
    page.evaluate(f"location.hash = 'from={start}&to={end}'")
    return view()


def on_timeline(share, lane_name=""):
    """The point at a share of the timeline's width, in the first lane whose name begins so."""
    surface = page.locator("#plots .u-over").last
    page.evaluate("document.getElementById('timeline').scrollIntoView()")
    box = surface.bounding_box()
    names = [lane["name"] for lane in page_data()["timeline"]["lanes"]]
    row = next(row for row, name in enumerate(names) if name.startswith(lane_name))
    return box["x"] + share * box["width"], box["y"] + (row + 0.5) * box["height"] / len(names)


def drag(from_share, to_share):
    page.mouse.move(*on_timeline(from_share))
    page.mouse.down()
    page.mouse.move(*on_timeline(to_share), steps=3)
    page.mouse.up()
    return view()


def swipe(*fingers):
    """Each finger goes from one share of the timeline's width to another."""
    session = page.context.new_cdp_session(page)
    session.send("Emulation.setTouchEmulationEnabled", {"enabled": True})
    for progress in 0, 0.5, 1:
        points = [on_timeline(start + progress * (end - start)) for start, end in fingers]
        touches = [{"x": x, "y": y, "id": finger} for finger, (x, y) in enumerate(points)]
        kind = "touchMove" if progress else "touchStart"
        session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": touches})
    session.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
    return view()


address = pathlib.Path(sys.argv[1]).absolute().as_uri()
complaints = []
chromium = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
assert chromium, "this needs Chromium on the PATH"
with sync_playwright() as playwright:
    page = playwright.chromium.launch(executable_path=chromium).new_page(viewport={"width": 1280, "height": 900})
    page.set_default_timeout(120_000)
    for event in "console", "pageerror", "dialog":
        page.on(event, lambda what: complaints.append(str(what)))
    page.on("request", lambda request: request.url.split("#")[0] == address or complaints.append(request.url))
    page.goto(address)
    for expression in sys.argv[2:]:
        assert not complaints, complaints
        print(json.dumps(eval(expression), default=lambda _: None))
        page.evaluate("new Promise(requestAnimationFrame)")
assert not complaints, complaints
