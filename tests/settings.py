"""The real settings, on a throw-away DATA_DIR and whatever the shell has set ignored."""

import os
import tempfile

from config import data_dir

for name in ("DATABASE_URL", "EVENT_STORE", "SITE_URL", "SECRET_KEY", "ENCRYPTION_KEYS"):
    os.environ.pop(name, None)
os.environ["DATA_DIR"] = tempfile.mkdtemp(prefix="mailward-test-")
data_dir.prepare(data_dir.locate())

from config.settings import *  # noqa: E402, F403
