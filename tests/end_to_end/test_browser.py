"""The demo in a real browser."""

import re

import pytest
from django.utils.text import slugify
from playwright.sync_api import expect, sync_playwright

from analytics.detection.rule import Family
from tests.support.browser import launch, photograph
from tests.support.factories import PASSWORD
from tests.support.installation import read_until, wait_until

SUPPLIER = "tarnwick-components.example"


@pytest.fixture(scope="module")
def demo(installation):
    """What it printed."""
    process = installation.start("demo", "--bind", "127.0.0.1:0")
    yield read_until(process, "Password")
    process.terminate()
    assert "Traceback" not in "".join(process.communicate())


@pytest.fixture
def page():
    with sync_playwright() as playwright:
        page = launch(playwright).new_page(viewport={"width": 1400, "height": 860})
        complaints = []
        page.on("console", lambda entry: complaints.append(entry.text))  # CSP violations land here
        page.on("pageerror", lambda error: complaints.append(error))
        yield page
        assert complaints == []


def test_an_analyst_logs_in_searches_and_opens_an_alert(installation, demo, page):
    printed = re.search(r"Open (\S+)\s+Email: +(\S+)\s+Password: (\S+)", demo)
    address, email, password = printed.groups()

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
    expect(page.get_by_text("Log in again")).to_be_visible()
    page.goto(shared_link)
    log_in()
    expect(results).to_be_visible()

    page.get_by_role("link", name="Alerts").click()
    photograph(page, "alerts")
    page.get_by_role("link", name="quillmere-payroll.example imitates").click()
    expect(page.get_by_text("which resembles our domain quillmere.example")).to_be_visible()
    photograph(page, "alert")
    page.locator(".results a[href*='/mail/']").first.click()
    expect(page.get_by_text("hxxps://login[.]quillmere-payroll[.]example").first).to_be_visible()
    photograph(page, "message")

    page.get_by_role("link", name="Fraud patterns").click()
    for family in Family.labels:
        page.get_by_role("link", name=family, exact=True).click()
        expect(page.locator(".timeline rect").first).to_be_visible()
        photograph(page, f"patterns-{slugify(family)}")
    page.get_by_role("link", name="Anomalies").click()
    expect(page.get_by_text("files downloaded").first).to_be_visible()
    photograph(page, "anomalies")

    page.get_by_role("link", name="Rules", exact=True).click()
    photograph(page, "rules")
    page.get_by_role("link", name="Password spray").click()
    photograph(page, "rule")
    page.get_by_role("button", name="Backtest").click()
    expect(page.get_by_text("Password spray from").first).to_be_visible(timeout=60_000)
    photograph(page, "backtest")


def test_from_signup_through_the_delivered_link_to_onboarding(demo, page):
    signup, inbox = re.search(r"signing up at (\S+)\. Its mail lands in (\S+)", demo).groups()
    page.clock.install()
    page.goto(signup)
    page.get_by_label("Work email").fill("ann@acme.example")
    photograph(page, "signup")
    page.get_by_role("button", name="Sign up").click()
    expect(page.get_by_role("status")).to_contain_text("It should arrive")
    page.wait_for_url("**/waiting/**")
    photograph(page, "signup-waiting")
    with page.expect_response("**/waiting/**") as refreshed:
        page.clock.fast_forward(60_000)
    expect(page.get_by_role("status")).to_have_text(refreshed.value.json()["text"])

    wait_until(lambda: "ann@acme.example" in page.request.get(inbox).text())
    assert page.request.get(inbox[:-2] + "/").status == 404
    page.goto(inbox)
    photograph(page, "signup-inbox")
    page.get_by_role("link", name="/signup/confirm/").click()
    page.get_by_label("organisation's name").fill("Acme Ltd")
    page.get_by_label("Password", exact=True).fill(PASSWORD)
    page.get_by_label("Password confirmation").fill(PASSWORD)
    photograph(page, "signup-confirm")
    page.get_by_role("button", name="Confirm and continue").click()
    expect(page.get_by_role("heading", name="Connect your organisation")).to_be_visible()
    expect(page.get_by_role("link", name="Acme Ltd")).to_contain_text("Owner")
    photograph(page, "signup-onboarding")
