import os
import shutil
from pathlib import Path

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


def photograph(page, name):
    """With SCREENSHOTS set to a folder, saves the page there."""
    if folder := os.environ.get("SCREENSHOTS"):
        page.screenshot(path=Path(folder, f"{name}.png"))
