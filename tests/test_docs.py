"""Runs the Python and the keyrows commands in the manual, a page at a time."""

import re
import shlex
import shutil
import signal
import sys
from pathlib import Path

import pytest

import keyrows as kr
from keyrows import cli, methods

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(python|console)\n(.*?)^```", re.MULTILINE | re.DOTALL)


@pytest.mark.filterwarnings("ignore::keyrows.KeyrowsWarning")
@pytest.mark.parametrize(
    "page", [p for p in PAGES if BLOCK.search(p.read_text("utf-8"))], ids=lambda p: p.name
)
def test_the_examples_run(page, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    namespace = {"__name__": "__main__"}
    for language, code in BLOCK.findall(page.read_text("utf-8")):
        if language == "python":
            exec(compile(code, page.name, "exec"), namespace)
            continue
        for line in re.findall(r"^\$ (keyrows .*)", code.replace("\\\n", ""), re.MULTILINE):
            monkeypatch.setattr(sys, "argv", shlex.split(line))
            with pytest.raises(SystemExit) as stop:
                cli.main()
            assert stop.value.code == 0, line


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_lead_somewhere(page):
    for target in re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text("utf-8")):
        assert (page.parent / target).exists(), target


def test_every_method_is_documented_and_in_the_help():
    manual = (ROOT / "docs" / "methods.md").read_text("utf-8")
    for name in methods.METHODS:
        assert f"`{name}`" in manual
        assert name in re.split(r", | or ", cli.options.METHOD_NAMES)


def test_all_that_a_method_sees_is_documented():
    manual = (ROOT / "docs" / "your-method.md").read_text("utf-8")
    table = kr.select([[1.0], [2.0], [4.0]], 2).problem.table
    for name in [*dir(table), *dir(methods.Method)]:
        assert name.startswith("_") or re.search(rf"`(Table\.)?{name}[`(]", manual), name
