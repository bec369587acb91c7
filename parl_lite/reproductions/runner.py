"""Running a reproduction's notebook with papermill, and leaving a copy of it in HTML."""

import logging
import re
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import nbformat
import papermill
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import AsyncKernelManager
from nbclient.exceptions import DeadKernelError
from nbconvert import HTMLExporter

from parl_lite.experiments.devices import announce
from parl_lite.experiments.folder import SUMMARY, claim
from parl_lite.reproductions.designs import notebook
from parl_lite.reproductions.study import RECORD, Study
from parl_lite.support.files import write_atomically, writing
from parl_lite.support.terminal import progress_bar

LEFT_OUT = {"remove-cell", "of-the-recording"}  # the second marks prose about the book's own results
BOOK_LINK = re.compile(r"\[([^\[\]]+)\]\((?!https://)[^)]+\)")  # it leads nowhere outside the book
PAGE = """<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>parl-lite: %s</title>
<style>
  body { max-width: 46em; margin: auto; padding: 1em; font: 16px/1.5 sans-serif; }
  img { max-width: 100%%; }
  .output_area { overflow-x: auto; margin: 1em 0; }
  table { border: 0; border-collapse: collapse; }
  th, td { border: 0; border-bottom: 1px solid #ccc; padding: 0.2em 0.7em; text-align: right; }
</style>
%s
</html>
"""


class ThisPython(AsyncKernelManager):
    """The user may have registered another environment as the kernel `python3`."""

    def _kernel_spec_manager_default(self) -> KernelSpecManager:
        return KernelSpecManager(kernel_dirs=[])


def reproduce(name: str, values: Mapping[str, Any]) -> Study:
    study = Study(name, values)
    if study.parameters.scheduler is None:
        announce(study.parameters.device, study.devices, always=True)
    executed = study.out / f"{name}.ipynb"
    parameters = study.parameters.model_dump() | {"out": str(study.out), "resume": True}
    logging.getLogger("papermill").setLevel(logging.ERROR)
    logging.getLogger("asyncio").addFilter(_is_news)
    with claim(study.out, RECORD, resume=True), _progress(study), writing(executed):
        try:
            papermill.execute_notebook(
                notebook(name),
                executed,
                parameters,
                progress_bar=False,
                kernel_manager_class=ThisPython,
                shutdown_kernel="immediate",
                extra_arguments=["--log-level=ERROR"],
            )
        except papermill.PapermillExecutionError as error:
            raise ValueError(f"{error.ename}: {error.evalue} (see {executed})") from error
        page = nbformat.read(executed, as_version=4)
        if page.cells[-1].metadata.papermill.get("status") != "completed":
            raise KeyboardInterrupt  # papermill swallows it
        write_atomically(executed.with_suffix(".html"), _as_html(page, name).encode())
    return study


def _is_news(record: logging.LogRecord) -> bool:
    """Ctrl-C abandons the task that runs the cell, and that may then report the kernel's end as an error."""
    return not (record.exc_info and isinstance(record.exc_info[1], DeadKernelError))


def _as_html(executed: Any, name: str) -> str:
    """The prose and the outputs, in one file that needs no network. The code is in the notebook beside it."""
    executed.cells = [cell for cell in executed.cells if not LEFT_OUT & set(cell.metadata.tags)]
    for cell in executed.cells:
        cell.metadata["alt"] = cell.metadata.get("mystnb", {}).get("image", {}).get("alt", "")
        cell.source = BOOK_LINK.sub(r"\1", cell.source)
    exporter = HTMLExporter(
        template_name="basic", exclude_input=True, exclude_output_prompt=True, exclude_anchor_links=True
    )
    return PAGE % (name, exporter.from_notebook_node(executed)[0])


@contextmanager
def _progress(study: Study) -> Iterator[None]:
    """The runs are in the kernel's care, so they are counted in the folder."""
    over = threading.Event()
    with progress_bar("runs", study.parameters.run_count()) as report:

        def count() -> None:
            while not over.wait(1):
                report(len(list(study.out.glob(f"*/runs/*/{SUMMARY}"))))

        threading.Thread(target=count, daemon=True).start()
        try:
            yield
        finally:
            over.set()
