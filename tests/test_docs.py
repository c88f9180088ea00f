"""Every example in the README, the docs and examples/ runs, and prints what its page shows.

A page's `python` and `sh` blocks run in order, and a block with a title is a file to write. An
`output` block is what the block before it prints. In it, `...` stands for any text, such as digits
that depend on the machine, and the amount of white space does not matter.
"""

import doctest
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r'^```(\w+)(?: title="([^"]+)")?\n(.*?)^```$', re.MULTILINE | re.DOTALL)
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
END_OF_BLOCK = "<end of block>"


def run(command, folder):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    env = {**os.environ, "PATH": path, "MPLBACKEND": "agg", "PYTHONUTF8": "1"}
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, encoding="utf-8")
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def printed_by(blocks, folder):
    """What each block prints, when all run in one process."""
    script = ["import pathlib, subprocess"]
    for language, title, code in blocks:
        if title:
            script.append(f"pathlib.Path({title!r}).write_text({code!r}, encoding='utf-8')")
        elif language == "python":
            script.append(code)
        elif language == "sh":
            script.append(f"subprocess.run(['bash', '-euc', {code!r}], check=True)")
        script.append(f"print(end={END_OF_BLOCK!r}, flush=True)")
    return run([sys.executable, "-c", "\n".join(script)], folder).split(END_OF_BLOCK)[:-1]


def provide_spambase(folder):
    """Whether the public file is there. If not, made-up rows of its shape let the page run."""
    if (public := ROOT.parent / "shared/data/csv/spambase.csv").exists():
        return bool(shutil.copy(public, folder))
    rng, y = np.random.default_rng(0), np.arange(400) % 2
    rows = np.column_stack([rng.exponential(1 + np.outer(y, rng.uniform(-0.8, 2, 57))), y])
    header = ",".join(map(str, range(1, 59)))
    np.savetxt(folder / "spambase.csv", rows, "%g", ",", header=header, comments="")
    return False


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page(page, tmp_path):
    real = page.name != "spam-audit.md" or provide_spambase(tmp_path)
    blocks = BLOCK.findall(page.read_text(encoding="utf-8"))
    checker, flags = doctest.OutputChecker(), doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    for printed, (language, _, shown) in zip(
        printed_by(blocks, tmp_path), blocks[1:], strict=False
    ):
        if language == "output" and real:
            assert checker.check_output(shown, printed, flags), f"{shown}\nis now\n\n{printed}"


def anchors(page):
    headings = re.findall(r"^#+ (.+)$", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    links = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8"))
    for file, anchor in links:
        target = page.parent / file if file else page
        assert target.exists(), file
        assert not anchor or anchor in anchors(target), f"{file}#{anchor}"


@pytest.mark.parametrize("example", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.name)
def test_example(example, tmp_path):
    run([sys.executable, example], tmp_path)
