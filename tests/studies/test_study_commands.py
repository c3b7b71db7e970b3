import json

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import keyrows as kr
from keyrows.cli import app


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda line: CliRunner().invoke(app, line, catch_exceptions=False).stdout


def test_simulate_then_compare(run, tmp_path):
    truth = run(
        "simulate -n 900 -p 3 --distribution t5 --coefficients 2,-1 --false-variables 1 "
        "--interaction 0:1 --noise 0 -o t.parquet --json"
    )
    table = pd.read_parquet("t.parquet")
    np.testing.assert_allclose(table.y, 1 + 2 * table.x0 - table.x1 + table.x0 * table.x1)
    assert json.loads(truth)["formula"] == "y ~ x0 + x1 + x0:x1"

    shown = run(
        "compare t.parquet -f 'y ~ .' -k 40 -k 80 --method ssda,lev --repeats 2 --seed 3 --json "
        "-o out.csv --plot out.png --plot-time"
    )
    expected = kr.compare(table, "y ~ .", [40, 80], methods=["ssda", "lev"], repeats=2, seed=3)
    for result in (pd.DataFrame(json.loads(shown)["table"]), pd.read_csv("out.csv")):
        np.testing.assert_allclose(result.slope_error, expected.table.slope_error)
    assert (tmp_path / "out.png").read_bytes().startswith(b"\x89PNG")


def test_compare_on_a_simulation(run):
    shown = run("compare -n 800 -p 2 --distribution t3 -k 30 --method iboss --repeats 2")
    assert "800, t3, new each repeat" in shown
    assert "the best method is" in shown


def test_both_commands_take_every_option_of_a_simulation(run, tmp_path):
    (tmp_path / "sigma.csv").write_text("4,-1\n-1,1\n")
    flags = (
        "-n 900 -p 2 --covariance-file sigma.csv --error-distribution t4 --heteroscedasticity 2 "
        "--curvature 0.5 --outliers 0.1 --outliers-in predictors --outlier-size 3 --noise 1"
    )
    simulation = kr.Simulation(
        900,
        2,
        covariance=[[4, -1], [-1, 1]],
        error_distribution="t4",
        heteroscedasticity=2,
        curvature=0.5,
        outliers=0.1,
        outliers_in="predictors",
        outlier_size=3,
        noise=1,
    )
    assert json.loads(run(f"simulate {flags} -o t.parquet --json"))["formula"] == simulation.formula
    np.testing.assert_array_equal(
        pd.read_parquet("t.parquet"), np.column_stack(simulation.arrays())
    )
    shown = json.loads(run(f"compare {flags} -k 50 --method ssda --repeats 1 --json"))
    assert kr.Simulation(**shown["simulation"]) == simulation

    for command in ("simulate", "compare"):
        with pytest.raises(kr.FileError, match="one of the inputs"):
            run(f"{command} {flags} -o sigma.csv")
    (tmp_path / "sigma.csv").write_text("a,b\n4,-1\n-1,1\n")
    with pytest.raises(kr.FileError, match="no header"):
        run(f"simulate {flags} -o u.csv")


def test_the_flags_of_the_model(run):
    truth = json.loads(run("simulate -n 2000 -p 2 --family poisson -o t.parquet --json"))
    simulation = kr.Simulation(2000, 2, family="poisson")
    table = pd.read_parquet("t.parquet")
    np.testing.assert_array_equal(table.y, simulation.arrays()[1])
    assert truth["coefficients"] == simulation.true_coefficients

    for flags, data, options in [
        (
            "t.parquet --family poisson --cov-type HC1",
            table,
            {"family": "poisson", "cov_type": "HC1"},
        ),
        ("-n 2000 -p 2 --family poisson", simulation, {}),
        ("-n 2000 -p 2 --quantile 0.8", kr.Simulation(2000, 2), {"quantile": 0.8}),
    ]:
        shown = json.loads(run(f"compare {flags} -f y~. -k 99 --method lev --repeats 1 --json"))
        expected = kr.compare(data, "y~.", 99, methods="lev", repeats=1, **options).table
        np.testing.assert_allclose(pd.DataFrame(shown["table"]).excess_error, expected.excess_error)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("compare -n 100", "either data files"),
        ("compare t.csv -n 100 -p 2", "either data files"),
        ("compare absent.csv -f 'y ~ .' --plot out.txt", "kind of picture"),
        ("simulate -n 9 -p 2 -o t.csv --coefficients 1,a", "takes numbers"),
        ("simulate -n 9 -p 2 -o t.csv --interaction 0:1:1", "pairs of column numbers"),
        ("simulate -n 9 -p 2 -o t.csv --family binomial --noise 1", "Leave noise out"),
        ("simulate -n 9 -p 2 -o t.csv --family poisson --intercept 50", "too far out"),
        ("compare t.csv -f 'y ~ .' --outliers 0.1", "--outliers describes a simulation"),
        ("simulate -n 9 -p 2 -o t.csv --covariance-file absent.csv", "Cannot read absent.csv"),
        ("simulate -n 9 -p 2 -o t.csv --covariance-file a --covariance independent", "not both"),
        ("compare -n 100 -p 2 --plot-time", "needs --plot"),
        ("reproduce paper -o out", "There is no study"),
    ],
)
def test_bad_input_writes_nothing(run, tmp_path, line, message):
    with pytest.raises(kr.KeyrowsError, match=message):
        run(line)
    assert not list(tmp_path.iterdir())
