import re
import sys

import numpy as np
import pandas as pd
import pytest

import keyrows as kr
from keyrows.studies.comparing.simulated_tables import table_of
from keyrows.studies.published import (
    determinants,
    reproduction,
    slides,
    thesis,
    thesis_runs,
    variable_choice,
)
from keyrows.studies.published.reproduction import carry_out, reproduce
from keyrows.studies.published.study import Exhibit, Experiment, Study


def test_the_slides_fill_a_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(slides, "QUICK", slides.Size(1, (600,), (10,), (40, 80), n=600))
    monkeypatch.setattr(slides, "_SHOWN", ("slope_error",))
    report = reproduce("slides", tmp_path / "new").read_text()
    stems = ["algorithms", "initial-simulation", *(f"simulation-{i}" for i in range(1, 5))]
    assert {path.stem for path in tmp_path.glob("new/*.png")} == set(stems)
    assert re.findall(r'(?:src|href)="(.{15})', report) == ["data:image/png;"] * 6
    runs = pd.read_csv(tmp_path / "new/runs-by-k-t1.csv")
    drawn = pd.read_csv(tmp_path / "new/simulation-3.csv")
    assert drawn.slope_error.tolist() == runs.slope_error.tolist()
    assert not list(tmp_path.glob("new/.*"))


@pytest.mark.parametrize("full", [False, True])
def test_the_thesis_has_every_figure_and_table(full):
    figures = {f"Figure 2.{number}" for number in range(1, 14)}
    tables = {f"Table {number}" for number in ("2.1", "2.2", "3.1", "3.2", "3.3")}
    exhibits = thesis.study(full, 0).exhibits
    assert {each.name: bool(each.draw) for each in exhibits} == {
        name: name in figures for name in figures | tables
    }


def test_every_exhibit_of_the_thesis_can_be_made(monkeypatch):
    monkeypatch.setattr(thesis, "QUICK", thesis.Size((1200,), 1, 1, (1200,), 500, (10,)))
    study, runs = thesis.study(False, 0), {}
    for experiment in study.experiments:
        setting = experiment.settings[0]
        runs[experiment.name] = experiment.measure(**setting).assign(**setting)
    for exhibit in study.exhibits:
        table = exhibit.tabulate(runs[exhibit.experiment.name])
        assert table.filter(regex="(?<!_se)$").notna().all(axis=None), exhibit.name
        if exhibit.draw:
            assert all(axes.lines for axes in exhibit.draw(table).axes), exhibit.name


def test_repeats_replaces_every_count_of_tables(tmp_path, monkeypatch):
    monkeypatch.setattr(reproduction, "carry_out", lambda study, _, command: (study, command))
    for name in ("thesis", "slides"):
        study, command = reproduce(name, tmp_path, full=True, repeats=20)
        counts = {own.name: own.measure.keywords.get("repeats") for own in study.experiments}
        for experiment, count in counts.items():
            expected = {"variables": 2, "picture": None}.get(experiment.split("-")[0], 20)
            assert count == expected, experiment
        assert command.endswith("--repeats 20")  # so that it resumes no run of another size
    with pytest.raises(kr.OptionError, match="at least 1"):
        reproduce("slides", tmp_path, repeats=0)


def test_a_wrong_formula_and_the_true_one_are_scored_as_compare_scores_them():
    runs = thesis_runs.omitted_variable(1500, "t2", repeats=1, seed=2).set_index("method")
    options = {"k": 1000, "methods": "ssda", "repeats": 1, "seed": 2, "efficiency": False}
    for formula, ending in (("y ~ . - x0", ""), ("y ~ .", ", true variables")):
        expected = kr.compare(kr.Simulation(1500, 50, "t2"), formula, **options).runs
        for run in expected[expected.method != "uniform"].itertuples():
            assert runs.prediction_error[run.method + ending] == pytest.approx(run.prediction_error)


def test_the_determinant_ratio():
    runs = determinants.ratios(1500, "normal", 0.5, repeats=1, seed=3).set_index("method")
    x = table_of(kr.Simulation(1500, 50), 3).arrays()[0]
    design = np.column_stack([np.ones(1500), x])
    chosen = design[kr.select(x, 1000, method="ssda").rows]
    own, whole = (np.linalg.slogdet(z.T @ z)[1] for z in (chosen, design))
    assert runs.log_det_ratio.ssda == pytest.approx(own - whole)
    bound = 51 * np.log(1000) - 50 * np.log(4) + np.log((x.max(0) - x.min(0)) ** 2).sum()
    assert determinants.range_bound(x) == pytest.approx(bound)


def test_without_scikit_learn_only_the_lasso_is_missing(monkeypatch):
    monkeypatch.setitem(sys.modules, "sklearn.linear_model", None)
    with pytest.warns(kr.KeyrowsWarning, match="will lack LassoCV"):
        runs = variable_choice.mistakes(3000, "normal", "independent", 20, repeats=1, seed=0)
    runs = runs.set_index("method")
    assert list(runs.index) == ["votes on 1.1p rows", "votes", "votes, confirmed"]
    assert runs.loc["votes, confirmed", ["missed", "false_kept"]].tolist() == [0, 0]


def toy_study(measure):
    experiment = Experiment("toy", measure, {"n": [1, 2, 3]})
    return Study("<i>", ["<u>"], [Exhibit("Table 1", "<script>", experiment, pd.DataFrame.copy)])


def test_an_interrupted_study_resumes_but_only_for_the_same_command(tmp_path):
    calls = []

    def measure(n):
        calls.append(n)
        if len(calls) == 3:
            raise KeyboardInterrupt
        return pd.DataFrame({"square": [n * n]})

    with pytest.raises(KeyboardInterrupt):
        carry_out(toy_study(measure), tmp_path, "toy --full")
    assert not (tmp_path / "report.html").exists()
    carry_out(toy_study(measure), tmp_path, "toy")
    carry_out(toy_study(measure), tmp_path, "toy --full")
    assert calls == [1, 2, 3, 1, 2, 3, 3]
    assert (tmp_path / "table-1.csv").read_text().split() == ["n,square", "1,1", "2,4", "3,9"]


def test_text_stays_text_in_the_report(tmp_path):
    study = toy_study(lambda n: pd.DataFrame({"<b>": ["<em>"]}))
    report = carry_out(study, tmp_path, "toy").read_text()
    for tag in ("i", "u", "script", "b", "em"):
        assert f"&lt;{tag}&gt;" in report
        assert f"<{tag}>" not in report


def test_bad_input(tmp_path):
    with pytest.raises(kr.OptionError, match="Did you mean 'thesis'"):
        reproduce("theses", tmp_path)
    (tmp_path / "file").touch()
    with pytest.raises(kr.FileError, match="Cannot write in the folder"):
        reproduce("slides", tmp_path / "file")
