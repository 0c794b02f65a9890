"""Real Chromium. A test fails if its page logs an error or asks for anything but itself."""

import re
import shutil
from contextlib import contextmanager

import pytest

_QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
OVERFLOWS = "document.documentElement.scrollWidth > innerWidth"
COLOURS = """() => [...document.querySelectorAll("h1, a:not(.mark), b, small, .tag, pre, text")]
  .map((element) => {
    let behind = element;
    while (getComputedStyle(behind).backgroundColor.startsWith("rgba")) behind = behind.parentNode;
    const style = getComputedStyle(element);
    return [element.matches("text") ? style.fill : style.color,
            getComputedStyle(behind).backgroundColor];
  })"""


def luminance(colour):
    shares = [int(part) / 255 for part in re.findall(r"\d+", colour)]
    red, green, blue = (v / 12.92 if v <= 0.04045 else ((v + 0.055) / 1.055) ** 2.4 for v in shares)
    return 0.2126 * red + 0.7152 * green + 0.0722 * blue


def contrast(text, behind):
    darker, lighter = sorted([luminance(text), luminance(behind)])
    return (lighter + 0.05) / (darker + 0.05)


@contextmanager
def chromium():
    executable = shutil.which("chromium")
    if executable is None:
        pytest.skip("chromium is not on PATH")
    api = pytest.importorskip("playwright.sync_api")
    with api.sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=executable, args=_QUIET)
        yield browser
        browser.close()


@contextmanager
def watched(browser, url, *, width=1100, **options):
    """The page at `url`. Any request that is not for that file or that server is stopped."""
    own = url if url.startswith("file:") else "/".join(url.split("/")[:3]) + "/"
    problems = []

    def route(route):
        if route.request.url.startswith(own):
            route.continue_()
        else:
            problems.append(f"asked for {route.request.url}")
            route.abort()

    with browser.new_context(viewport={"width": width, "height": 800}, **options) as context:
        context.set_default_timeout(60_000)
        context.route("**/*", route)
        page = context.new_page()
        page.on("console", lambda message: problems.append(message.text))
        page.on("pageerror", lambda error: problems.append(str(error)))
        page.on("dialog", lambda dialog: (problems.append("a dialog"), dialog.dismiss()))
        page.goto(url)
        yield page
    assert problems == []
