"""The demo in a real browser."""

import re

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.browser import launch, photograph
from tests.support.installation import read_until

SUPPLIER = "tarnwick-components.example"


@pytest.fixture
def demo(installation):
    process = installation.start("demo", "--bind", "127.0.0.1:0")
    yield re.search(
        r"Open (\S+)\s+Email: +(\S+)\s+Password: (\S+)", read_until(process, "Password")
    ).groups()
    process.terminate()
    process.communicate()


@pytest.fixture
def page():
    with sync_playwright() as playwright:
        yield launch(playwright).new_page(viewport={"width": 1400, "height": 860})


def test_an_analyst_logs_in_searches_and_opens_an_alert(installation, demo, page):
    address, email, password = demo
    complaints = []
    page.on("console", lambda entry: complaints.append(entry.text))  # CSP violations land here
    page.on("pageerror", lambda error: complaints.append(error))

    def log_in():
        page.get_by_label("Email").fill(email)
        page.get_by_label("Password").fill(password)
        page.get_by_role("button", name="Log in").click()

    page.goto(address)
    log_in()
    expect(page.get_by_role("heading", name="Overview")).to_be_visible()
    expect(page.locator(".timeline rect").first).to_be_visible()
    photograph(page, "overview")

    page.get_by_role("link", name="Search mail").click()
    page.get_by_label("Sender's domain").fill(SUPPLIER)
    page.get_by_label("To department").select_option("Finance")
    page.get_by_label("Period").select_option("Last year")
    page.get_by_role("button", name="Search").click()
    [expected] = installation.query(
        "demo-google",
        f"""
        SELECT count(*) AS messages FROM emails
        WHERE from_domain = '{SUPPLIER}'
          AND received_at::DATE > (SELECT max(received_at)::DATE - 365 FROM emails)
          AND (mailbox IN (SELECT email FROM people WHERE department = 'Finance') OR id IN (
            SELECT email_id FROM recipients JOIN people ON email = address
            WHERE department = 'Finance'))
        """,
    )
    results = page.get_by_role("heading", name=re.compile(rf"^\s*{expected['messages']} messages"))
    expect(results).to_be_visible()
    assert expected["messages"] > 5
    photograph(page, "search")

    shared_link = page.url
    page.get_by_role("button", name="Log out").click()
    page.goto(shared_link)
    log_in()
    expect(results).to_be_visible()

    page.get_by_role("link", name="Alerts").click()
    photograph(page, "alerts")
    page.get_by_role("link", name="quillmere-payroll.example imitates").click()
    expect(page.get_by_text("which resembles our domain quillmere.example")).to_be_visible()
    photograph(page, "alert")
    page.locator(".results a").first.click()
    expect(page.get_by_text("hxxps://login[.]quillmere-payroll[.]example")).to_be_visible()
    photograph(page, "message")
    assert complaints == []
