"""The examples in the docs run, top to bottom, each page in a folder of its own.

A `python` block is executed, and a block with `title="name"` is saved under that name. In a
`console` block each `$ command` must exit 0, or N if it ends in `# exits N`, and must print the
lines under it in that order, where `...` stands for anything.
"""

import re
import shutil
import subprocess
import sys
import types
from pathlib import Path

import pytest

from tests.support import ROOT, SAMPLES

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r'^```(\w*)(?: title="([^"]+)")?\n(.*?)^```$', re.MULTILINE | re.DOTALL)
COMMAND = re.compile(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", re.MULTILINE)


def run_console(block):
    for command, expected in COMMAND.findall(block):
        done = subprocess.run(
            ["bash", "-c", command], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        )
        status = re.search(r"# exits (\d)$", command)
        assert done.returncode == (int(status[1]) if status else 0), f"$ {command}\n{done.stdout}"
        printed = (" ".join(line.split()) for line in done.stdout.splitlines())
        for line in map(str.split, expected.splitlines()):
            if line and line != ["..."]:
                pattern = ".*".join(map(re.escape, " ".join(line).split("...")))
                found = any(re.fullmatch(pattern, text) for text in printed)
                assert found, f"$ {command}\ndid not print: {' '.join(line)}\n{done.stdout}"


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if re.search("^```(python|console)", page.read_text("utf-8"), re.M)],
    ids=lambda page: page.stem,
)
def test_examples_run(page, tmp_path, monkeypatch):
    shutil.copytree(SAMPLES, tmp_path / "sample_traces")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    module = types.ModuleType("page")
    monkeypatch.setitem(sys.modules, "page", module)
    for language, title, text in BLOCK.findall(page.read_text("utf-8")):
        if title:
            Path(title).parent.mkdir(parents=True, exist_ok=True)
            Path(title).write_text(text, encoding="utf-8")
            # Another page may have a module of this name.
            monkeypatch.delitem(sys.modules, Path(title).stem, raising=False)
        elif language == "python":
            exec(compile(text, str(page), "exec"), module.__dict__)
        elif language == "console":
            run_console(text)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    prose = BLOCK.sub("", page.read_text("utf-8"))
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text("utf-8"), re.MULTILINE)
            slugs = [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings]
            assert anchor in slugs, f"{target}#{anchor}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_no_merge_is_left_half_done(page):
    assert not re.findall(r"^(?:<{7}|>{7}) .*", page.read_text("utf-8"), re.MULTILINE)
