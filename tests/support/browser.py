import os
import shutil
from pathlib import Path

from axe_playwright_python.sync_playwright import Axe

MAC_CHROME = "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome"
USUAL_NAMES = ("chromium", "chromium-browser", "google-chrome", MAC_CHROME)


def find_chromium():
    names = [os.environ["CHROMIUM"]] if "CHROMIUM" in os.environ else USUAL_NAMES
    program = next(filter(None, map(shutil.which, names)), None)
    assert program, "Install Chromium, or name it in CHROMIUM."
    return program


def launch(playwright):
    """The machine's own Chromium, which can look up no name and so reach only loopback."""
    rules = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
    return playwright.chromium.launch(
        executable_path=find_chromium(), args=[rules, "--no-proxy-server"]
    )


def serious_faults(page):
    """What axe-core finds that would keep someone from using the page."""
    # Its preloading of stylesheets would itself break the CSP.
    found = Axe().run(page, options={"preload": False, "resultTypes": ["violations"]})
    return [
        (fault["id"], node["html"])
        for fault in found.response["violations"]
        if fault["impact"] in ("serious", "critical")
        for node in fault["nodes"]
    ]


def look_at(page, name):
    photograph(page, name)
    faults = serious_faults(page)
    assert not faults, (name, faults)


def photograph(page, name):
    """With SCREENSHOTS set to a folder, saves the page there."""
    page.wait_for_load_state()
    if folder := os.environ.get("SCREENSHOTS"):
        page.screenshot(path=Path(folder, f"{name}.png"))
