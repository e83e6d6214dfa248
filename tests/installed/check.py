"""Run by `scripts/check-install` on an installed `mailward`, from outside the checkout."""

import json
import os
import re
from urllib.request import ProxyHandler, build_opener

from tests.support.files import write_tree
from tests.support.installation import Installation, read_until
from tests.support.mail import message


def fetch(url):
    with build_opener(ProxyHandler({})).open(url) as response:
        return response.read().decode()


def test_it_imports_detects_queries_and_serves_pages_with_their_files(tmp_path):
    installed = Installation(tmp_path / "data", program=[os.environ["INSTALLED_MAILWARD"]])
    mail = {
        "pat/Posteingang/1.eml": message("Robert Ashdown <robert@northwind.example>"),
        "pat/Posteingang/2.eml": message("Bob Ashdown <x@gmail.com>", body="Buy gift cards"),
    }
    demo = installed.start("demo", write_tree(tmp_path / "mail", mail), "--bind", "127.0.0.1:0")
    try:
        output = read_until(demo, "Password")
        site, tenant = re.search(r"Open (http://[^/]+)/t/([\w-]+)/", output).groups()
        login = fetch(f"{site}/admin/login/")
        assert "Mailward" in login
        files = re.findall(r'"(/static/[^"]+)"', login)
        assert {"/static/mailward/console.css", "/static/admin/css/base.css"} <= set(files)
        assert all(fetch(site + file) for file in files)

        # The folder names, the small model and the confined child are files in the package too.
        worst, *_ = json.loads(installed.run("alerts", tenant, "--format=json"))
        assert ("name_impersonation" in worst["rules"], worst["severity"]) == (True, "high")
        sql = "SELECT folder, len(signals) > 0 AS worded FROM emails WHERE from_name LIKE 'Bob%'"
        assert installed.query(tenant, sql) == [{"folder": "inbox", "worded": True}]
    finally:
        installed.run("stop")
        demo.communicate()
