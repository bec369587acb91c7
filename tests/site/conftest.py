import re
import shutil
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import sync_playwright


@pytest.fixture(scope="session")
def site(root):
    folder = root / "_build" / "html"
    assert (folder / "index.html").exists(), "these tests read the built book: run make book"
    return folder


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def visit(browser):
    """Open a page with outside requests blocked. Whatever goes wrong on it gathers in `page.problems`."""
    contexts = []

    def open_page(url, width=1280, theme="light", height=900, **options):
        contexts.append(
            browser.new_context(viewport={"width": width, "height": height}, color_scheme=theme, **options)
        )
        page = contexts[-1].new_page()
        page.set_default_timeout(60_000)
        page.problems, page.requested = [], []

        def block(route):
            page.problems.append(f"outside request: {route.request.url}")
            route.abort()

        page.route(lambda address: urlsplit(address).hostname not in (None, "127.0.0.1"), block)
        page.on("request", lambda request: page.requested.append(request.url))
        page.on("pageerror", lambda error: page.problems.append(f"script error: {error}"))
        page.on(
            "console", lambda m: m.type == "error" and page.problems.append(f"console: {m.text} {m.location}")
        )
        page.goto(url)
        return page

    yield open_page
    for context in contexts:
        context.close()


@pytest.fixture
def luminance():
    def of(colour):
        channels = [int(x) / 255 for x in re.findall(r"\d+", colour)[:3]]
        return (
            sum(weight * x**2.2 for weight, x in zip((0.2126, 0.7152, 0.0722), channels, strict=True)) + 0.05
        )

    return of


@pytest.fixture
def assert_legible(luminance):
    """A widget's text stands out from its ground, it fits the screen, and on a phone a finger can work it."""

    def check(widget, width, theme):
        ground = luminance(widget.evaluate("x => getComputedStyle(x).backgroundColor"))
        assert (ground < 0.2) == (theme == "dark")
        texts = widget.locator(
            "label, input, select, button, p, text, summary, mark, td, th, .lines, .transcript span"
        )
        inks = texts.evaluate_all(
            "x => x.map(t => getComputedStyle(t)[t.ownerSVGElement ? 'fill' : 'color'])"
        )
        assert all(max(ink / ground, ground / ink) > 4.5 for ink in map(luminance, set(inks)))
        parts = widget.locator("svg, canvas, input, select, button, details, table, .transcript span")
        assert max(parts.evaluate_all("x => x.map(e => e.getBoundingClientRect().right)")) <= width
        controls = widget.locator("input, select, button, .handle")
        heights = controls.evaluate_all("x => x.map(e => e.getBoundingClientRect().height)")
        assert min(heights) >= (32 if width < 500 else 24)
        assert widget.page.problems == []

    return check
