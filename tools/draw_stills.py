"""Take the picture of each widget that a page shows without JavaScript. Run make book first."""

import re
import shutil
from pathlib import Path

from PIL import Image
from playwright.sync_api import expect, sync_playwright

from tools.chapters import ROOT

SITE, STILLS = ROOT / "_build" / "html", ROOT / "book" / "_static" / "stills"
BUSY = re.compile("training\\.$|: training|Measuring")
PAGES = (
    "book/playground",
    *(f"notebooks/{x}" for x in ("critical_steps", "annealing", "spawn_and_join", "writing_subtasks")),
)

if __name__ == "__main__":
    STILLS.mkdir(exist_ok=True)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1280, "height": 2000})
        for name in PAGES:
            page.goto((SITE / f"{name}.html").as_uri())
            for widget in page.locator(".parl-widget").all():
                widget.scroll_into_view_if_needed()
                expect(widget.get_by_role("status")).not_to_contain_text(BUSY, timeout=120_000)
                page.wait_for_timeout(500)
                path = STILLS / f"{Path(widget.get_attribute('data-view') or '').name}.png"
                widget.screenshot(path=path)
                Image.open(path).convert("RGB").quantize(128).save(path, optimize=True)
