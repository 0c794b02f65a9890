"""The pages in Chromium."""

import re

import pytest

from tests.benchmarks.fleet import Fleet
from tests.support import SAMPLES, Trace, read_lines
from tests.web.browser import COLOURS, OVERFLOWS, chromium, contrast, luminance, watched
from tests.web.serving import serving
from tests.web.traces import MARKUP, awkward, broken, late
from tracestore.store import Store

COLLISIONS = """() => [...document.querySelectorAll(".track > svg")].flatMap((track) => {
  const boxes = [...track.querySelectorAll("text")]
    .map((text) => [text.textContent, text.getBoundingClientRect()]).filter(([, box]) => box.width);
  return boxes.flatMap(([name, a], index) => boxes.slice(index + 1)
    .filter(([, b]) => a.left < b.right && b.left < a.right && Math.abs(a.top - b.top) < 11)
    .map(([other]) => [name, other]));
})"""


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def report(tmp_path):
    def make(records):
        with Store(":memory:") as store:
            store.append(records)
            return store.report(records[0]["agent"], tmp_path / "page.html").as_uri()

    return make


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_text_has_contrast_in_both_schemes(browser, report, scheme):
    url = report(read_lines(SAMPLES / "late_answer.jsonl"))
    with watched(browser, url, color_scheme=scheme) as page:
        pairs = {tuple(pair) for pair in page.evaluate(COLOURS)}
    assert len(pairs) > 6
    for text, behind in pairs:
        assert contrast(text, behind) >= 4.5, (text, behind)
        assert (luminance(behind) < 0.2) == (scheme == "dark")


@pytest.mark.parametrize(
    "records",
    [read_lines(SAMPLES / "late_answer.jsonl"), broken().data, awkward("a" * 200).data],
    ids=["late", "broken", "awkward"],
)
def test_a_page_fits_any_screen(browser, report, records):
    with watched(browser, report(records)) as page:
        page.evaluate("document.querySelectorAll('details').forEach((one) => one.open = true)")
        for width in (1400, 901, 701, 390):
            page.set_viewport_size({"width": width, "height": 800})
            assert not page.evaluate(OVERFLOWS), width
            assert page.evaluate(COLLISIONS) == [], width


def test_a_mark_opens_its_record_by_keyboard(browser, report):
    with watched(browser, report(late(output="the raw output").data)) as page:
        raw = page.locator("#record-4 pre")
        assert not raw.is_visible()
        for _ in range(20):
            page.keyboard.press("Tab")
            if page.evaluate("document.activeElement.textContent").startswith("r1: "):
                break
        assert page.evaluate("getComputedStyle(document.activeElement).outlineStyle") == "solid"
        page.keyboard.press("Enter")
        assert '"output": "the raw output"' in raw.inner_text()
        page.locator("#record-4 summary:focus").wait_for()
        page.keyboard.press("Enter")
        raw.wait_for(state="hidden")


def test_records_open_without_the_script(browser, report):
    with watched(browser, report(late().data), java_script_enabled=False) as page:
        page.locator("#record-4 summary").press("Enter")
        assert '"request_id": "q1"' in page.locator("#record-4 pre").inner_text()


def test_markup_in_records_is_text(browser, report):
    with watched(browser, report(awkward(MARKUP).data)) as page:
        assert page.inner_text("body").startswith(MARKUP)
        assert page.title().startswith(MARKUP)
        assert (page.locator("script").count(), page.locator("img").count()) == (1, 0)


def test_the_policy_would_stop_a_script_that_got_in(browser, report):
    with browser.new_page() as page:
        page.goto(report(late().data))
        assert page.evaluate("""() => {
          const script = document.createElement("script");
          script.textContent = "window.ran = true";
          document.body.append(script);
          return window.ran === undefined;
        }""")


def test_fifty_thousand_records(browser, report, tmp_path):
    fleet = Fleet(1, ticks=20, incident_rate=0.02)
    records = list(fleet.records(50_000))
    with watched(browser, report(records)) as page:
        text = page.inner_text("main")
        assert f"the worst of {len(fleet.planted)} incidents" in text
        assert re.search(rf"holds \d+ of the {len(records):,} records.* leaves out the other", text)
        assert "over the whole history" in text
        assert page.evaluate(COLLISIONS) == []
    assert (tmp_path / "page.html").stat().st_size < 5_000_000


def test_from_the_index_to_each_agent_and_incident(browser, tmp_path):
    names = ["..", "a/../b", "a?b=c&around=d#e", "100% +%2F", "é ", MARKUP]
    with Store(tmp_path / "traces.db") as store:
        store.append(record for name in names for record in late(name, commit=f"c{name}").data)
    token = "a-token-for-these-tests"
    access = {"http_credentials": {"username": "", "password": token}}
    with (
        serving(tmp_path / "traces.db", "--token", token) as url,
        watched(
            browser, url, width=390, permissions=["clipboard-read", "clipboard-write"], **access
        ) as page,
    ):
        assert not page.evaluate(OVERFLOWS)
        addresses = page.locator("a[href^=report]").evaluate_all("(all) => all.map((a) => a.href)")
        agents = page.locator("a[href^=agent]").evaluate_all("(all) => all.map((a) => a.href)")
        for address, name in zip(agents, sorted(names), strict=True):
            page.goto(address)
            assert page.text_content("h1") == f"1 conversation or run of {name}"
        for address, name in zip(addresses, sorted(names), strict=True):
            page.goto(address)
            assert page.text_content("h1").startswith(f"{name} relied on")
        page.get_by_role("button", name="Copy").first.press("Enter")
        page.get_by_role("button", name="Copied").wait_for()
        copied = page.evaluate("navigator.clipboard.readText()")
        assert copied == page.locator(".command pre").first.text_content()
        page.get_by_role("link", name="all agents").press("Enter")
        page.get_by_role("searchbox").fill("0% +")
        page.get_by_role("searchbox").press("Enter")
        page.get_by_role("heading", name="1 incident among 1 agent").wait_for()


def test_an_amount_keeps_its_sign_after_a_hebrew_name(browser, report):
    trace = Trace().snapshot(1).fill(decision=None, effects={"/portfolio/טבע": 6})
    with watched(browser, report(trace.data)) as page:
        label = page.locator(".lane text", has_text="טבע")
        sign, digit = label.evaluate(
            "(t) => ['+', '6'].map((c) => t.getExtentOfChar(t.textContent.indexOf(c)).x)"
        )
    assert sign < digit


def test_a_long_id_leaves_room_for_the_tools_name(browser, report):
    trace = Trace().ask("f" * 57, "e" * 49, tool="helm_list_releases").answer("r", "f" * 57)
    with watched(browser, report(trace.data), width=390) as page:
        name = page.locator(".lane .name span", has_text="helm_list_releases")
        assert name.evaluate("(name) => name.scrollWidth <= name.clientWidth")
