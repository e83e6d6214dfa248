import re
import signal
import socket
from http.client import HTTPConnection
from urllib.parse import urlsplit

from tests.support.files import write_tree
from tests.support.installation import read_until, wait_until
from tests.support.mail import mbox, message, takeout


def status_of(url):
    parts = urlsplit(url)
    connection = HTTPConnection(parts.netloc)
    connection.request("GET", parts.path)
    return connection.getresponse().status


def test_a_command_before_the_first_migration_says_what_to_do(unmigrated):
    assert "mailward migrate" in unmigrated.run("alerts", "acme", succeeds=False)


def test_serve_offers_the_first_operator_s_link_and_stop_ends_everything(installation):
    server = installation.start("serve", "--bind", "127.0.0.1:0")
    link = read_until(server, "one-time link").split()[-1]
    assert status_of(link) == 200
    assert status_of(link.partition("/setup/")[0] + "/static/mailward/console.css") == 200
    wait_until(lambda: installation.sql("SELECT 1 FROM core_heartbeat WHERE job = 'mail watcher'"))
    assert "already serving" in installation.run("serve", succeeds=False)
    assert installation.run("stop") == "Stopped.\n"
    assert server.wait() == 0
    wait_until(lambda: not installation.processes(), seconds=20)


def test_a_busy_port_is_named(installation):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        bind = f"127.0.0.1:{taken.getsockname()[1]}"
        assert "already in use" in installation.run("serve", "--bind", bind, succeeds=False)


def test_the_demo_on_one_s_own_export_says_what_it_assumed_and_ctrl_c_leaves_nothing(
    installation, tmp_path
):
    boss = "Robert Ashdown <robert@northwind.example>"
    mail = mbox(message(boss), message(), message("Bob Ashdown <x@gmail.com>", body="Gift cards"))
    export = write_tree(tmp_path / "export", {"pat/Inbox": mail})
    demo = installation.start("demo", export, "--bind", "127.0.0.1:0")
    output = read_until(demo, "Password")
    assert "Assumed own domain: northwind.example" in output
    assert "Assumed people: 1," in output
    assert "New alerts: 1" in output
    assert status_of(re.search(r"Open (\S+)", output)[1]) == 302
    assert len(installation.processes()) > 5

    demo.send_signal(signal.SIGINT)
    assert demo.wait() == 0
    assert "Traceback" not in demo.stderr.read()
    wait_until(lambda: not installation.processes(), seconds=20)
    assert "stored 0, already stored 3" in installation.run("demo", export, "--no-serve")


def test_free_mail_is_never_assumed_to_be_an_own_domain(installation, tmp_path):
    mail = takeout(("Inbox", message(to="pat@gmail.com", Delivered_To="pat@gmail.com")))
    export = write_tree(tmp_path, {"All mail.mbox": mail})
    assert "Assumed no own domain" in installation.run("demo", export, "--no-serve")


def test_a_directory_in_the_export_is_used(installation, tmp_path):
    export = write_tree(
        tmp_path, {"1.eml": message(), "staff.csv": b"email\npat@northwind.example"}
    )
    assert "People from the directory: 1." in installation.run("demo", export, "--no-serve")


def test_a_terminal_that_lacks_a_letter_gets_an_escape(installation):
    installation.run("create_tenant", "plain", "--domain", "plain.example")
    ascii_only = {"PYTHONIOENCODING": "ascii"}
    assert "Jos\\xe9" in installation.run("query", "plain", "SELECT 'José'", env=ascii_only)
