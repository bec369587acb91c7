"""The widgets in a real JupyterLab, on loopback."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import nbformat
import pytest
from playwright.sync_api import expect

from parl_lite import train

pytestmark = pytest.mark.slow

CELL = """\
from parl_lite.book import widgets
from parl_lite.experiments.run import train_with_snapshots
from parl_lite.viz.widgets.views import critical_path

replay = widgets.checkpoint_replay(train_with_snapshots(steps=5, eval_tasks=10, device="cpu"))
display(widgets.lambda_lab(), critical_path(), widgets.schedule_ranking(), replay)
"""
OPTIONS = [
    *("--ip=127.0.0.1", "--port=0", "--no-browser", "--allow-root", "--LabApp.extension_manager=readonly"),
    *("--LabApp.news_url=None", "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate"),
]


@pytest.fixture
def notebook_url(tmp_path):
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3 (ipykernel)"}}
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(CELL)], metadata=kernel)
    nbformat.write(notebook, tmp_path / "widgets.ipynb")
    own = {f"JUPYTER_{kind}_DIR": str(tmp_path / kind) for kind in ("CONFIG", "DATA", "RUNTIME")}
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    command = [sys.executable, "-m", "jupyterlab", *OPTIONS]
    with subprocess.Popen(command, cwd=tmp_path, env=os.environ | own | {"PATH": path}) as server:
        try:
            deadline = time.monotonic() + 120
            while not list(tmp_path.glob("RUNTIME/jpserver-*-open.html")):  # written after the JSON file
                assert server.poll() is None and time.monotonic() < deadline
                time.sleep(0.2)
            info = json.loads(next(tmp_path.glob("RUNTIME/jpserver-*.json")).read_text())
            yield f"{info['url']}lab/tree/widgets.ipynb?token={info['token']}"
        finally:
            server.terminate()


def test_the_widgets_move_and_the_lab_trains_a_setting_of_ones_own(visit, notebook_url):
    page = visit(notebook_url, height=3000)
    page.get_by_text("Python 3 (ipykernel) | Idle").wait_for(timeout=120_000)
    page.locator(".jp-CodeCell .cm-content").press("Control+Enter")
    expect(page.locator(".parl-widget:has(svg)")).to_have_count(4, timeout=180_000)
    for widget in page.locator(".parl-widget").all():
        before = widget.locator(".picture").text_content()
        widget.get_by_role("slider").first.press("End")
        expect(widget.locator(".picture")).not_to_have_text(before)

    lab = page.locator(".parl-widget").first
    expect(lab).to_contain_text("5 spurious")

    def train_with(lambda_parallel):
        lab.get_by_label("your λ1").fill(lambda_parallel)
        lab.get_by_label("your λ1").press("Enter")
        lab.get_by_role("button", name="Train your own setting").click()

    train_with("-1")
    expect(lab).to_contain_text("lambda_parallel=-1.0: should be greater than or equal to 0", timeout=60_000)
    expect(lab.locator("path.own")).to_have_count(0)

    train_with("0.7")
    same = train("search", lambda_parallel=0.7, lambda_finish=0.5, anneal=0.5, device="cpu")
    expect(lab.locator("path.own")).to_have_count(3, timeout=180_000)
    expect(lab).to_contain_text(f"with F1 {same.eval['f1']:.2f}")
    assert [problem for problem in page.problems if not problem.startswith("console")] == []
