"""A Sphinx extension that copies the widgets' scripts into the site, so that it needs no network."""

import shutil
import subprocess
import tarfile
from fnmatch import fnmatch
from importlib.resources import files
from pathlib import Path
from typing import Any

from parl_lite.support.files import cache_folder, sha256

# For each npm package: the SHA-256 of its archive, and the files to take from it.
PACKAGES = {
    "requirejs@2.3.7": (
        "31f3330c978fb28684622fe71165dc946432cf0210b2ea8a1ca0233e70f2737d",
        ["package/require.js"],
    ),
    "@jupyter-widgets/html-manager@1.0.15": (
        "2b9d65cb7913e1c7d671757a10008b32c9c2448d4429513371e55c07d6107638",
        ["package/dist/embed-amd.js", "package/dist/*.woff2", "package/dist/*.LICENSE.txt"],
    ),
}


def archive(package: str, digest: str) -> Path:
    path = cache_folder() / "npm" / f"{package.lstrip('@').replace('/', '-').replace('@', '-')}.tgz"
    if not path.exists() or sha256(path) != digest:
        path.parent.mkdir(parents=True, exist_ok=True)
        subprocess.run(
            [shutil.which("npm") or "npm", "pack", "--silent", package], cwd=path.parent, check=True
        )
    if sha256(path) != digest:
        raise ValueError(f"npm gave a {package} that differs from the one that the book was tested with")
    return path


def copy_scripts(app: Any) -> None:
    folder = Path(app.outdir, "_static", "widgets")
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "anywidget.js").write_bytes((files("anywidget") / "nbextension" / "index.js").read_bytes())
    for package, (digest, patterns) in PACKAGES.items():
        with tarfile.open(archive(package, digest)) as packed:
            for member in packed:
                if any(fnmatch(member.name, x) for x in patterns) and (file := packed.extractfile(member)):
                    path = folder / package.rpartition("@")[0] / member.name.removeprefix("package/")
                    path.parent.mkdir(parents=True, exist_ok=True)
                    path.write_bytes(file.read())
    # Each part of the widget manager looks for the fonts beside its own name.
    for font in folder.glob("@jupyter-widgets/html-manager/dist/*.woff2"):
        shutil.copy(font, folder / "@jupyter-widgets")


def setup(app: Any) -> None:
    app.connect("builder-inited", copy_scripts)
