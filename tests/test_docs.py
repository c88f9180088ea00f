"""Every example in the README, the docs and examples/ runs."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r'^```(\w+)(?: title="([^"]+)")?\n(.*?)^```$', re.MULTILINE | re.DOTALL)
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]


def run(command, folder):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    env = {**os.environ, "PATH": path, "MPLBACKEND": "agg"}
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page(page, tmp_path):
    """Python and shell blocks run in page order. A block with a title is a file to write."""
    script = ["import pathlib, subprocess"]
    for language, title, code in BLOCK.findall(page.read_text(encoding="utf-8")):
        if title:
            script.append(f"pathlib.Path({title!r}).write_text({code!r}, encoding='utf-8')")
        elif language == "python":
            script.append(code)
        elif language == "sh":
            script.append(f"subprocess.run(['bash', '-euc', {code!r}], check=True)")
    run([sys.executable, "-c", "\n".join(script)], tmp_path)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    links = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []


@pytest.mark.parametrize("example", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.name)
def test_example(example, tmp_path):
    run([sys.executable, example], tmp_path)
