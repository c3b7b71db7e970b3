import io
import json
import re
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from containers import sample
from numpy.testing import assert_allclose

import keyrows as kr
from keyrows import cli
from keyrows.cli import output

DIAMONDS = Path(__file__).parents[1] / "examples" / "diamonds.parquet"
FORMULA = "log(price) ~ log(carat) + cut"


@pytest.fixture
def run(monkeypatch, capfd, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(signal, "signal", lambda *_: None)

    def command(*arguments, status=0):
        monkeypatch.setattr(sys, "argv", ["keyrows", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            cli.main()
        captured = capfd.readouterr()
        assert stop.value.code == status, captured.err
        return captured

    return command


def test_fit_prints_what_python_finds(run):
    printed = json.loads(run("fit", DIAMONDS, "-f", FORMULA, "-k", 500, "--seed", 2, "--json").out)
    expected = kr.fit(DIAMONDS, FORMULA, 500, seed=2)
    table = pd.DataFrame(printed["coefficients"]).T
    assert list(table.index) == list(expected.params.index)
    assert_allclose(table[["estimate", "std_error"]].T, [expected.params, expected.bse])
    assert printed["rows"] == {"read": 53_940, "dropped": {}, "used": 500}
    assert run("fit", DIAMONDS, "-f", FORMULA).out.strip() == kr.fit(DIAMONDS, FORMULA).summary()


def test_warnings_go_to_stderr_as_one_line(run):
    done = run("fit", DIAMONDS, "-f", "log(price) ~ .", "-k", 1000, "--method", "ssda", "--json")
    assert json.loads(done.out)["check"]["failed"]
    assert "keyrows: warning: The fit check failed" in done.err


def test_select_then_fit_then_predict(run):
    chosen = ("select", DIAMONDS, "-f", FORMULA, "-k", 300)
    run(*chosen, "-o", "picked.csv", "--overwrite")
    assert run(*chosen).out == Path("picked.csv").read_text()
    expected = kr.fit(DIAMONDS, FORMULA, 300)
    assert json.loads(run(*chosen, "--json").out)["rows"] == expected.selection.rows.tolist()

    run("fit", "picked.csv", "-f", FORMULA, "--save", "model.json")
    assert_allclose(kr.load("model.json").bse, expected.bse)
    predicted = pd.read_csv(
        io.StringIO(run("predict", "model.json", DIAMONDS, "--keep", "cut").out)
    )
    assert list(predicted) == ["_row", "cut", "prediction", "lower", "upper"]
    assert_allclose(predicted.iloc[:, 2:], expected.predict(DIAMONDS, interval="prediction"))


def test_screen_and_text_options(run):
    X, y = kr.simulate(3000, 4, false_variables=2)
    frame = pd.DataFrame(X, columns=["größe", "b", "c", "d"]).assign(y=y)
    frame.loc[:9, "b"] = np.nan
    frame.to_csv("t.csv", sep=";", decimal=",", encoding="cp1252", na_rep="k.A.", index=False)
    flags = ("t.csv", "-f", "y ~ .", "--json", "--encoding", "cp1252", "--missing", "k.A.")
    assert json.loads(run("screen", *flags, "--plot", "votes.png").out)["selected"] == [
        "größe",
        "b",
    ]
    assert Path("votes.png").read_bytes().startswith(b"\x89PNG")
    fit = json.loads(run("fit", *flags, "--screen").out)
    assert list(fit["coefficients"]) == ["Intercept", "größe", "b"]
    assert fit["rows"]["dropped"] == {"missing b": 10}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("fit", "absent.csv", "-f", "y ~ ."), "absent.csv"),
        (("fit", DIAMONDS, "-f", "price ~ carrat"), "Did you mean 'carat'"),
        (("fit", DIAMONDS, "-f", "price ~ .", "-k", 3), "too small"),
        (("fit", DIAMONDS, "-f", "price ~ .", "-k", 99, "--method", "ibos"), "'iboss'"),
        (("fit", DIAMONDS, "-f", "price ~ log(x)"), "log(x) is infinite"),
        (("fit", DIAMONDS, "-f", "price ~ x", "--save", DIAMONDS), "one of the inputs"),
        (("select", DIAMONDS, "-k", 99), "needs a formula"),
        (("select", DIAMONDS, "-k", 99, "-f", "~ x", "-o", "out.xls"), "which format"),
        (("fit", DIAMONDS, "-f", "price ~ x", "--weights", "y", "--weights=z"), "given 2 times"),
        (("fit", DIAMONDS, "-f", "price ~ x", "--check", "--no-check"), "given 2 times"),
        (("simulate", "-n", 9, "-p", 1, "-o", "a.csv", "--output", "b.csv"), "given 2 times"),
        (("fit", DIAMONDS, "-f", "price ~ x", "--save", DIAMONDS, "--overwrite"), "the inputs"),
        (("fit", DIAMONDS, "-f", "price ~ x", "--overwrite"), "no file to write"),
        (("predict", DIAMONDS, DIAMONDS), "not a keyrows model"),
    ],
)
def test_bad_input_exits_2_with_one_message(run, arguments, message):
    done = run(*arguments, status=2)
    (error,) = [line for line in done.err.splitlines() if not line.endswith("...")]
    assert error.startswith("keyrows: error: ")
    assert message in error
    assert not done.out


def test_long_work_says_what_it_is_doing(run, monkeypatch):
    monkeypatch.setattr(output, "_PATIENCE_IN_LOGS", 0)
    assert "keyrows: Fitting..." in run("fit", DIAMONDS, "-f", FORMULA).err


def test_help_imports_nothing_heavy():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "keyrows", "fit", "--help"],
        capture_output=True,
        text=True,
        check=True,
    )
    assert "--formula" in done.stdout
    assert "numpy" not in done.stderr


@pytest.mark.parametrize("name", cli.app.commands)
def test_each_command_has_its_own_help(run, name):
    shown = run(name, "-h").out
    assert cli.app.commands[name].callback.__doc__.splitlines()[0][:60] in shown
    assert ("DATA is one or more" in shown) == (name not in ("simulate", "reproduce"))


def test_fit_writes_a_table_and_tests_at_any_level(run, tmp_path):
    frame = sample().assign(city=np.arange(600) % 20, **{"=x": lambda f: f.c})
    frame.to_parquet(data := tmp_path / "data.parquet")
    flags = ["--clusters", "city", "--clusters", "h", "--frequency-weights", "k", "--alpha", 0.1]
    flags += ["-f", "y ~ a + g + `=x`", "--test", "a = 2", "-o", tmp_path / "table.csv"]
    expected = kr.fit(frame, "y ~ a + g + `=x`", clusters=["city", "h"], frequency_weights="k")
    out = run("fit", data, *flags).out
    assert out == f"{expected.summary(0.1)}\n\nTest of 'a = 2': {expected.wald_test('a = 2')}\n"
    table = pd.read_csv(tmp_path / "table.csv", index_col="term")
    assert table.index[-1] == "'=x"
    assert_allclose(table, expected.coefficients(0.1))
    result = json.loads(run("fit", data, *flags, "--json").out)
    assert result["tests"]["a = 2"]["pvalue"] == pytest.approx(expected.wald_test("a = 2").pvalue)
    assert result["coefficients"]["a"]["lower"] == pytest.approx(expected.conf_int(0.1)[0]["a"])
    assert "alpha must lie" in run("fit", data, "-f", "y ~ a", "--alpha", 5, status=2).err


def test_where_filters_a_fit_and_not_a_prediction(run):
    where = "color in ['D', 'E'] and carat < 2"
    fit = run("fit", DIAMONDS, "-f", FORMULA, "--where", where, "--json", "--save", "model.json")
    expected = kr.fit(pd.read_parquet(DIAMONDS).query(where), FORMULA)
    estimates = [own["estimate"] for own in json.loads(fit.out)["coefficients"].values()]
    assert_allclose(estimates, expected.params)
    assert "--where" in run("predict", "model.json", DIAMONDS, "--where", where, status=2).err


OWN_METHODS = """
import numpy as np
from keyrows.methods import Method

print("imported")
size = 3

def stride(X, k, seed):
    print("called")
    import own_neighbour
    return seed + own_neighbour.STEP * np.arange(k)

def broken(X, k, seed):
    return np.linalg.inv(X)

class First(Method):
    def choose(self, table, k, seed):
        return range(k)
"""


@pytest.fixture
def own_methods(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", [own for own in sys.path if own])
    (tmp_path / "own.py").write_text(OWN_METHODS)
    (tmp_path / "own_neighbour.py").write_text("STEP = 5")
    (tmp_path / "own_typo.py").write_text("import numpy\nimport nunpy")
    sample().to_csv(tmp_path / "t.csv", index=False)
    yield ["t.csv", "-f", "y ~ a + b", "-k", 50, "--method"]
    for name in ("own", "own_neighbour"):
        sys.modules.pop(name, None)


@pytest.mark.parametrize("place", ["own", "./own.py"])
def test_a_method_of_one_s_own(run, own_methods, place):
    done = run("select", *own_methods, f"{place}:stride", "--seed", 2)
    sheet = pd.read_csv(io.StringIO(done.out))
    assert sorted(sheet["_row"]) == list(range(2, 252, 5))
    assert set(sheet["_method"]) == {"stride"}
    assert {"imported", "called"} <= set(done.err.splitlines())
    printed = json.loads(run("fit", *own_methods, f"{place}:First", "--json").out)
    assert (printed["method"], printed["rows"]["used"]) == ("first", 50)
    both = f"{place}:stride,ssda"
    printed = json.loads(run("compare", *own_methods, both, "--repeats", 1, "--json").out)
    assert [own["method"] for own in printed["table"]] == ["stride", "ssda", "uniform", "exact"]


@pytest.mark.parametrize(
    ("method", "message"),
    [
        ("own:broken", r"own:broken raised LinAlgError: .*own\.py, line 14\)"),
        ("own:strid", r"own\.py has no function 'strid'\. Did you mean 'stride'"),
        ("own:size", "not a function"),
        ("own:", "as module:function"),
        ("own_absent:f", "No module named 'own_absent'$"),
        ("own_absent.py:f", "no file 'own_absent.py'"),
        ("own_typo:f", r"No module named 'nunpy' \(.*own_typo\.py, line 2\)"),
    ],
)
def test_a_faulty_method_gets_one_message(run, own_methods, method, message):
    done = run("fit", *own_methods, method, status=2)
    assert re.search(message, done.err.splitlines()[-1])
    assert not done.out


def test_the_command_ends_only_when_all_is_written(tmp_path):
    (tmp_path / "logging_own.py").write_text(
        "log = open('log.txt', 'w')\n"
        "def first(X, k, seed):\n"
        "    log.write('called')\n"
        "    return range(k)\n"
    )
    sample().to_parquet(tmp_path / "t.parquet")
    words = [sys.executable, "-m", "keyrows", "select", "t.parquet", "-f", "~ a", "-k", "500"]
    for method in ("uniform", "logging_own:first"):
        done = subprocess.run(
            [*words, "--method", method], cwd=tmp_path, capture_output=True, check=True
        )
        assert len(done.stdout.splitlines()) == 501
    assert (tmp_path / "log.txt").read_text() == "called"
    failed = subprocess.run([*words, "--method", "none"], cwd=tmp_path, capture_output=True)
    assert failed.returncode == 2


def test_an_exception_in_a_subclass_of_method_is_one_message(run, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "faulty_class.py").write_text(
        "from dataclasses import dataclass\n"
        "from keyrows.methods import Method\n"
        "@dataclass(frozen=True)\n"
        "class Faulty(Method):\n"
        "    def choose(self, table, k, seed):\n"
        "        print('choosing')\n"
        "        return 1 / 0\n"
    )
    arguments = ("fit", DIAMONDS, "-f", FORMULA, "-k", 200, "--method", "faulty_class:Faulty")
    done = run(*arguments, status=2)
    assert re.search(r"raised ZeroDivisionError.*faulty_class\.py, line 7", done.err)
    assert "choosing" in done.err
    assert not done.out
