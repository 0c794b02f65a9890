"""Both result pages in Chromium, which fails a page that loads anything or logs an error."""

from pathlib import Path

import pytest

from tests.experiments.models import right
from tests.web.browser import chromium, watched

AWKWARD = "<img src=x>/" + "long" * 40


@pytest.mark.parametrize(
    ("name", "verdict"),
    [
        ("late-answers", "obsolete conclusion in 0% (0 to 39) with the raw answer"),
        ("planning", "chose the best tools in 100% (61 to 100), which is above chance"),
    ],
)
def test_a_page_shows_scores_and_prompts_on_any_screen(experiment, provider, name, verdict):
    provider.models[AWKWARD] = right
    experiment(f"{name} --cases 6 --out page.html", "--model", AWKWARD, "--model", "garbage")
    with chromium() as browser, watched(browser, Path("page.html").absolute().as_uri()) as page:
        page.evaluate("document.querySelectorAll('details').forEach((one) => one.open = true)")
        text = page.inner_text("body")
        expected = [verdict, AWKWARD, "garbage has no case that", "<script>alert(1)</script>"]
        expected += [message["content"] for message in provider.requests[0]["messages"][:1]]
        assert [words for words in expected if words not in text] == []
        assert (page.locator("script").count(), page.locator("img").count()) == (1, 0)
        assert page.locator("svg circle").count() > 10
        for width in (1400, 701, 360):
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate("document.documentElement.scrollWidth <= innerWidth"), width
