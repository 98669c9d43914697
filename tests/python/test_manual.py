"""The manual's Python is run in a copy of `docs/quickstart`, and prints what the manual shows."""

import re
import shutil

import pytest

from support import REPOSITORY


@pytest.mark.parametrize("page", ["README.md", "docs/python.md", "docs/spark.md"])
def test_the_examples_print_what_is_shown(project, database, page):
    shutil.copytree(REPOSITORY / "docs/quickstart", ".", dirs_exist_ok=True)
    blocks = re.findall(r"^```(.+?)\n(.*?)^```", (REPOSITORY / page).read_text(), re.M | re.S)
    scripts = []
    for tag, body in blocks:
        if " file=" in tag:
            (project.path / tag.split("=")[1]).write_text(body)
        elif tag == "python" and "import remand" in body:
            scripts.append([body, ""])
        elif tag in ("python", "text"):
            # A block without the import goes on from the one before it.
            scripts[-1][tag == "text"] += body
    assert scripts
    for code, shown in scripts:
        assert project.script(code) == shown
