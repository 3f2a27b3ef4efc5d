"""The console in a real browser."""

from http.client import HTTPConnection
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from offkilter.console.board import Board
from offkilter.console.records import read_event, read_trace
from offkilter.console.server import serving
from offkilter.errors import InputError
from offkilter.protocol.status import Status
from tests.support.browser import MARKUP, OVERFLOW, chromium
from tests.support.published import audit, event, trace

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser):
    with browser.new_page(viewport={"width": 400, "height": 800}) as page:
        yield page


@pytest.fixture
def board():
    return Board()


@pytest.fixture
def address(board):
    with serving(board) as address:
        yield address


def test_the_page_follows_an_incident_without_a_reload(board, page):
    with serving(board) as address:
        page.goto(address)
        expect(page.locator("#open")).to_contain_text("None is open")
        page.get_by_role("searchbox").fill("half typed")

        board.add_rows(*read_trace(trace("pump anomaly 100", range(64, 128))))  # before its event
        board.add_event(read_event(event("pump")))
        board.add_event(read_event(event("fan", kind="data", cause="silent", sensors=[])))
        for line in "actual", "expected":
            assert page.locator(f"#open .line.{line}").bounding_box()["width"] > 200
        expect(page.locator("#open h3")).to_have_text(["fan data: silent", "pump anomaly"])
        expect(page).to_have_title("(2) Offkilter")

        board.add_event(read_event(event("pump", action="closed", at=120)))
        board.add_status("pump", Status("muted", 0, ["flow"], frozen=True, open=["anomaly"]))
        board.add_status("old", Status("scoring", 0, open=["shift"]))  # its events have expired
        board.add_event(read_event(audit("p*", "model.rolled_back")))
        expect(page.locator("#actions")).to_contain_text("p* model rolled back by operator")
        expect(page.locator("#closed article")).to_contain_text("20 s, until 1970-01-01 00:02:00")
        expect(page.locator("#open h3")).to_have_text(["fan data: silent"])
        expect(page.locator("#fleet a")).to_have_text(
            ["old shift", "fan bad data", "pump muted, frozen lacks flow"]
        )
        expect(page.get_by_role("searchbox")).to_have_value("half typed")
        expect(page.get_by_role("alert")).to_be_hidden()
    expect(page.get_by_role("alert")).to_contain_text("does not answer")


def test_names_stay_text_and_nothing_leaves_the_origin(board, address, page):
    name, requests, complaints = MARKUP + "W" * 200, [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: complaints.append(message.text))
    page.goto(address)
    board.add_status(name, Status("scoring", 0, [name]))
    board.add_event(read_event(audit(name, by=name, detail=name)))
    board.add_rows(*read_trace(trace(f"{name} anomaly 100", range(64, 128), [name])))
    board.add_event(read_event(event(name, sensor=name)))

    def check(*places):
        for place in places:
            expect(page.locator(place)).to_have_text(name)
        assert (page.locator("#injected").count(), page.evaluate(OVERFLOW)) == (0, 0)

    check("#open h3 a", "figcaption .name", "#fleet b", "#actions b")
    page.click("#open h3 a")
    check("#incident h2 a", "#incident td:first-child", "#incident figcaption")
    page.click("#incident h2 a")
    check("body > p b", "#fleet b", "#actions b")
    page.get_by_role("searchbox").fill(name)
    with page.expect_navigation():
        page.keyboard.press("Enter")
    check("body > p b", "#fleet b")
    expect(page.get_by_role("searchbox")).to_have_value(name)
    assert {urlsplit(url).netloc for url in requests} == {urlsplit(address).netloc}
    assert not complaints

    page.evaluate("document.body.insertAdjacentHTML('beforeend', '<p id=x onclick=remove()>x')")
    page.click("#x")
    assert page.locator("#x").count() == 1  # the policy would stop a name that did get through


def test_ten_thousand_assets_give_a_small_page_and_each_can_be_found(board, address, page):
    _, rows = read_trace(trace("any", range(256), ["flow", "temp", "power"]))
    for number in range(10_000):
        board.add_status(f"pump-{number}", Status("muted" if number == 77 else "scoring", 0))
        board.add_event(read_event(event(f"pump-{number}", number)))
        board.add_rows(f"pump-{number} anomaly {number}", rows)

    assert len(page.goto(address).body()) < 250_000
    expect(page.locator("#counts .anomaly")).to_have_text("10,000 anomaly")
    expect(page.locator("#open .plot")).to_have_count(8 * 3)
    expect(page.locator("#open h3 a").first).to_have_text("pump-9999")
    page.locator("#open").get_by_label("Next").click()
    expect(page.locator("#open h3 a").first).to_have_text("pump-9991")
    page.click("#counts .muted")
    expect(page.locator("#open h3 a")).to_have_text(["pump-77"])
    page.goto(f"{address}/?search=PUMP-123&open=99")
    expect(page.locator("#open h3 a")).to_have_text(["pump-1231", "pump-1230", "pump-123"])
    page.goto(f"{address}/?asset=pump-0")
    expect(page.locator("#open .plot")).to_have_count(3)


def status(address, path="/", method="GET", **headers):
    connection = HTTPConnection(urlsplit(address).netloc)
    connection.request(method, path, headers=headers)
    with connection.getresponse() as response:
        connection.close()
        return response.status


def test_it_answers_only_to_loopback_names_and_only_reads(address):
    for host in "localhost:9", "127.0.0.1", "[::1]:9":
        assert status(address, Host=host) == 200
    for host in "example.com", "localhost.example.com:9", "127.0.0.1.example.com", "[", "a:b":
        assert status(address, Host=host) in (400, 403)
    assert status(address, method="POST") == 405
    assert status(address, "/?open=many") == 400
    assert status(address, "/incident?id=unknown") == status(address, "/healthz") == 200


def test_a_dead_feed_fails_the_probe_and_a_busy_port_is_refused(board):
    with serving(board, broken=lambda: True) as address:
        assert status(address, "/healthz") == 503
        with pytest.raises(InputError, match="--port"), serving(board, port=urlsplit(address).port):
            pass
