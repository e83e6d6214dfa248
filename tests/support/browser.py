import os
import shutil

MAC_CHROME = "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome"


def launch(playwright):
    """The machine's own Chromium, which can look up no name and so reach only loopback."""
    names = (
        os.environ.get("CHROMIUM", "chromium"),
        "chromium-browser",
        "google-chrome",
        MAC_CHROME,
    )
    program = next(filter(None, map(shutil.which, names)), None)
    assert program, "Install Chromium, or name it in CHROMIUM."
    rules = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
    return playwright.chromium.launch(executable_path=program, args=[rules, "--no-proxy-server"])
