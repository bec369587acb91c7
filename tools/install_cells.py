"""Write the repository's address, from `_config.yml`, into each chapter's install cell."""

import re

import yaml
from jupytext.cli import jupytext

from tools.chapters import ROOT, chapters, reproductions

ADDRESS = re.compile(r'^repository = ".*"', re.MULTILINE)


def address_line() -> str:
    address = yaml.safe_load((ROOT / "_config.yml").read_text("utf-8"))["repository"]["url"]
    return f'repository = "{address}"'


if __name__ == "__main__":
    for path in chapters() + reproductions():
        script = path.with_suffix(".py")
        script.write_text(ADDRESS.sub(address_line(), script.read_text("utf-8")), "utf-8")
        jupytext(["--sync", "--quiet", str(script)])
