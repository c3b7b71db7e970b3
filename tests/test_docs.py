"""Runs the Python and the keyrows commands in the manual, and checks the output that it shows.

Output is shown under its command, or in a `text` block straight after a `python` block. To rewrite
all that no longer agrees, run: UPDATE_DOCS=1 pytest tests/test_docs.py
"""

import os
import re
import shlex
import shutil
import signal
import sys
import textwrap
import warnings
from decimal import Decimal
from pathlib import Path

import pytest

import keyrows as kr
from keyrows import cli, methods

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(
    r"^```python\n(?P<code>(?s:.*?))^```\n(?:\n```text\n(?P<shown>(?s:.*?))^```)?"
    r"|^```console\n(?P<session>(?s:.*?))^```",
    re.MULTILINE,
)
COMMAND = re.compile(r"^\$ (?P<code>(?:.*\\\n)*.*)\n(?P<shown>(?:(?!\$ ).*\n)*)", re.MULTILINE)
NUMBER = re.compile(r"-?\d+(?:,\d{3})*(?:\.\d+)?(?:e[-+]?\d+)?")
PROGRESS = re.compile(r"^keyrows: .*\.\.\.\n", re.MULTILINE)
TIMED = re.compile(r"\b(ms|seconds)\b")


def examples(text):
    """Each example, and whether it is a command. Its groups are the code and the output shown."""
    for block in BLOCK.finditer(text):
        if block["code"]:
            yield block, False
            continue
        for command in COMMAND.finditer(text, *block.span("session")):
            if command["code"].startswith("keyrows "):
                yield command, True


def agrees(shown, printed):
    """Whether the words are the same, and the numbers too but for their last digits."""
    if TIMED.search(shown):  # times vary, and so may the order and the advice that rest on them
        return shown.split("\n")[0].split() == printed.split("\n")[0].split()
    if NUMBER.sub("#", shown).split() != NUMBER.sub("#", printed).split():
        return False
    a, b = ([Decimal(n.replace(",", "")) for n in NUMBER.findall(own)] for own in (shown, printed))
    return all(abs(x - y) <= slack(x) for x, y in zip(a, b, strict=True))


def slack(shown):
    """A tiny p-value magnifies the last digits of its statistic."""
    share = Decimal("0.2") if abs(shown) < Decimal("1e-6") else Decimal("0.0005")
    return max(Decimal(1).scaleb(shown.as_tuple().exponent), abs(shown) * share)


def test_only_the_last_digit_and_the_spacing_may_differ():
    assert agrees("x  0.0690  6.76e-48  1,000", "x 0.0691 6.77e-48 1,000")
    for printed in ("x 0.0692 1,000", "x -0.0690 1,000", "y 0.0690 1,000", "x 0.0690"):
        assert not agrees("x 0.0690 1,000", printed)


def show_warning(message, category, *_, **__):
    print(textwrap.fill(f"{category.__name__}: {message}", 100))


@pytest.mark.filterwarnings("always::keyrows.KeyrowsWarning")
@pytest.mark.parametrize(
    "page", [p for p in PAGES if BLOCK.search(p.read_text("utf-8"))], ids=lambda p: p.name
)
def test_the_examples_print_what_is_shown(page, tmp_path, monkeypatch, capsys):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    monkeypatch.setattr(warnings, "showwarning", show_warning)
    text, namespace, outdated = page.read_text("utf-8"), {"__name__": "__main__"}, []
    for example, is_command in examples(text):
        if is_command:
            monkeypatch.setattr(sys, "argv", shlex.split(example["code"].replace("\\\n", "")))
            with pytest.raises(SystemExit) as stop:
                cli.main()
            assert stop.value.code == 0, example["code"]
        else:
            exec(compile(example["code"], page.name, "exec"), namespace)
        out, err = capsys.readouterr()
        printed = PROGRESS.sub("", err) * is_command + out
        if example["shown"] and not agrees(example["shown"], printed):
            outdated.append((example, re.sub(r" +\n", "\n", printed)))

    for example, printed in reversed(outdated):
        assert os.environ.get("UPDATE_DOCS"), f"{example['code']}\nnow prints:\n{printed}"
        text = text[: example.start("shown")] + printed + text[example.end("shown") :]
        page.write_text(text, "utf-8")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8").lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", own).replace(" ", "-") for own in headings]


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
