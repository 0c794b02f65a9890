"""A reader's way through the server's pages, in Chromium."""

import json
from collections import Counter

import pytest

from tests.web.browser import COLOURS, OVERFLOWS, chromium, contrast, watched
from tests.web.serving import serving
from tests.web.talks import trade
from tests.web.traces import awkward
from tracestore.store import Store


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


def test_clicks_alone_reach_each_failed_call_and_the_question(browser, public_data, tmp_path):
    chats = public_data / "openai-tau-bench" / "gpt-4o-airline.trial0.json"
    spans = public_data / "otlp-agentevals" / "tempo_export_with_batches.json"
    messages = [one for chat in json.loads(chats.read_bytes()) for one in chat["traj"]]
    errors = Counter(
        (one["name"], one["content"])
        for one in messages
        if one["role"] == "tool" and one["content"].startswith("Error")
    )
    with Store(tmp_path / "traces.db") as store:
        store.ingest(chats, format="openai", messages="/traj")
        store.ingest(spans, format="otlp", agent="helm")
    with serving(tmp_path / "traces.db") as url, watched(browser, url) as page:
        page.get_by_role("link", name="assistant", exact=True).click()
        page.get_by_role("link", name="17 failed calls").click()
        page.get_by_role("heading", name="these filters").wait_for()
        reached = {}
        for number in range(page.locator(".failed a").count()):
            page.locator(".failed a").nth(number).click()
            call = page.locator(".turn.error:has(:target)")
            reached[page.url] = (
                call.locator("header b").inner_text(),
                call.locator("q").inner_text(),
            )
            assert "Arguments" in call.inner_text()
            page.go_back()
        assert (len(reached), Counter(reached.values())) == (17, errors)
        page.get_by_role("link", name="all agents").click()
        page.get_by_role("link", name="helm", exact=True).click()
        page.get_by_role("link", name="list all helm releases").click()
        assert page.locator(".turn.user .prose").inner_text().strip() == "list all helm releases"
        page.locator(".turn.aside summary").click()
        assert "Helm AI Agent System Prompt" in page.locator(".turn.aside .prose").inner_text()


def test_each_page_fits_a_phone_and_has_contrast(browser, tmp_path):
    trade(tmp_path / "traces.db")
    with Store(tmp_path / "traces.db") as store:
        store.append(awkward("a" * 200).data)
    with serving(tmp_path / "traces.db") as url, watched(browser, url, width=390) as page:

        def look():
            page.wait_for_load_state()
            page.evaluate("document.querySelectorAll('details').forEach((one) => one.open = true)")
            assert not page.evaluate(OVERFLOWS), page.url
            for scheme in ("light", "dark"):
                page.emulate_media(color_scheme=scheme)
                for pair in {tuple(pair) for pair in page.evaluate(COLOURS)}:
                    assert contrast(*pair) >= 4.5, (page.url, pair)

        for agent in ("trader", "a" * 200):
            for step in (
                page.get_by_role("link", name=agent, exact=True),
                page.locator(".title").last,
                page.locator(".stamp a").first,
                page.get_by_role("link", name="Positions and state"),
                page.get_by_role("link", name="all agents"),
            ):
                step.click()
                look()
