import pickle
import subprocess
import sys
from functools import partial

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from matplotlib.image import imread

import keyrows as kr
from keyrows.api import plots
from keyrows.sources.inputs import Inputs


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(6000, 3)), columns=["a", "b", "c"])
    table.insert(0, "flag", rng.integers(0, 2, len(table)))
    return table.assign(y=3 * table.a + 0.08 * table.b + rng.normal(size=len(table)))


def test_chosen_rows_over_a_shared_background(frame):
    picks = [kr.select(frame, 40, formula="y ~ .", method=name) for name in ("ssda", "uniform")]
    figure = plots.chosen_rows(picks)
    for axes, picked in zip(figure.axes, picks, strict=True):
        behind, chosen = (dots.get_offsets() for dots in axes.collections)
        np.testing.assert_array_equal(chosen, frame.loc[picked.rows, ["a", "b"]])
        assert len(behind) == 5000
        assert np.isin(behind[:, 0], frame.a).all()
    assert picks[0].plot(y="a").axes[0].get_xlabel() == "b"
    with pytest.raises(kr.OptionError, match="no column 'd'"):
        picks[0].plot("d")


def test_a_lone_column_is_drawn_against_the_row_number(frame):
    picked = kr.select(frame, 10, formula="~ a")
    chosen = picked.plot().axes[0].collections[1].get_offsets()
    np.testing.assert_array_equal(chosen[:, 1], picked.rows)


def test_coefficients_with_their_intervals(frame):
    fit = kr.fit(frame, "y ~ a + b", 100)
    axes = pickle.loads(pickle.dumps(fit)).plot().axes[0]
    ends = np.array(axes.collections[0].get_segments())[:, :, 0]
    np.testing.assert_allclose(ends, fit.conf_int()[1:])
    assert [label.get_text() for label in axes.get_yticklabels()] == ["a", "b"]


def test_a_wide_model_shows_its_clearest_terms():
    x, y = kr.simulate(500, 80, false_variables=70, noise=0.1)
    labels = [label.get_text() for label in kr.fit(x, y).plot().axes[0].get_yticklabels()]
    assert len(labels) == 50
    assert labels[:10] == [f"x{j}" for j in range(10)]


def test_residuals(frame):
    fit = kr.fit(frame, "y ~ a + b", 100)
    used = frame.iloc[fit.selection.rows]
    fitted = fit.params.Intercept + used[["a", "b"]] @ fit.params[1:]
    drawn = fit.plot("residuals").axes[0].collections[1].get_offsets()
    np.testing.assert_allclose(drawn, np.column_stack([fitted, used.y - fitted]), atol=1e-12)
    assert len(kr.fit(frame, "y ~ a").plot("residuals").axes[0].collections) == 1
    with pytest.raises(kr.OptionError, match="holds no rows"):
        pickle.loads(pickle.dumps(fit)).plot("residuals")
    with pytest.raises(kr.OptionError, match="Did you mean 'residuals'"):
        fit.plot("residual")


def test_votes_show_the_cut_and_what_the_confirmation_changed(frame):
    found = kr.screen(frame, "y ~ .", subsample_size=100)
    axes = found.plot().axes[0]
    dots = {each.get_label(): each.get_offsets()[:, 1].tolist() for each in axes.collections}
    assert dots["selected (1)"] == [found.votes.a]
    assert dots["added by the confirmation (1)"] == [found.votes.b]
    assert axes.lines[0].get_ydata()[0] == found.cut


def test_discrete_columns_are_jittered_and_a_row_keeps_its_place(frame):
    table = frame.assign(grade=np.arange(len(frame)) % 5)[:3000]
    picked = kr.select(table, 200, formula="~ flag + grade", method="iboss")
    axes = picked.plot().axes[0]
    behind, chosen = (np.asarray(dots.get_offsets()) for dots in axes.collections)
    assert len(np.unique(behind, axis=0)) == 3000
    np.testing.assert_array_equal(behind.round(), table[["grade", "flag"]])
    np.testing.assert_array_equal(chosen, behind[picked.rows])
    assert (axes.get_xlabel(), list(axes.get_yticks())) == ("grade (jittered)", [0, 1])
    residuals = kr.fit(table, "y ~ flag").plot("residuals").axes[0].collections[0].get_offsets()
    assert len(np.unique(residuals[:, 0])) == 3000


@pytest.fixture(scope="module")
def compared(frame):
    return kr.compare(frame, "y ~ a", k=[20, 35, 1200], methods={"_mine": "lev"}, repeats=2)


def legend_of(figure):
    return [text.get_text() for text in figure.legends[0].texts]


def test_a_comparison_is_drawn_against_time_only_if_asked(compared):
    figure, own = compared.plot("slope_error", time=True), compared.table.query("method == '_mine'")
    for axes, x in zip(figure.axes, ("k", "seconds"), strict=True):
        np.testing.assert_array_equal(axes.lines[0].get_xydata(), own[[x, "slope_error"]])
    assert legend_of(figure) == ["_mine", "uniform", "exact"]
    (axes,) = compared.plot("intercept_error").axes
    assert [label.get_text() for label in axes.get_xticklabels()] == ["20", "35", "1,200"]
    assert legend_of(axes.figure) == ["_mine", "uniform"]
    with pytest.raises(kr.OptionError, match="Did you mean 'coverage'"):
        compared.plot("coverge")


def test_one_k_gives_a_ranking(frame):
    result = kr.compare(frame, "y ~ a + b", k=30, methods=["ssda", "lev"], repeats=2)
    (axes,), ranked = result.plot().axes, result.table[:-1].sort_values("excess_error")
    assert [label.get_text() for label in axes.get_yticklabels()] == list(ranked.method)
    drawn = [line.get_xydata()[0] for line in axes.lines]
    np.testing.assert_array_equal(drawn, np.column_stack([ranked.excess_error, range(3)]))


@pytest.mark.parametrize("values", [(0.99, 1.0), (0.94, 0.96), (0.2, 0.3)])
def test_coverage_has_its_line_and_a_range_that_shows_it(values):
    table = pd.DataFrame({"method": "lev", "k": [10, 20], "coverage": values})
    figure = plots.comparison(table, "coverage")
    (axes,), lowest = figure.axes, min(0.9, *values)
    assert list(axes.lines[-1].get_ydata()) == [0.95, 0.95]
    assert lowest - 0.04 < axes.get_ylim()[0] < lowest < 1 < axes.get_ylim()[1] < 1.04
    assert legend_of(figure) == ["lev", "nominal 95%"]


def test_every_marker_is_distinct_and_in_the_legend_and_labels_are_plain():
    names = [*kr.methods.METHODS, "exact"]
    errors = np.geomspace(0.1, 500, len(names))
    table = pd.DataFrame({"method": names, "k": 9, "seconds": 1.0, "excess_error": errors})
    figure = plots.comparison(table.assign(lost_rank=errors > 200), "excess_error", time=True)
    keys = [(own.get_marker(), own.get_color()) for own in figure.legends[0].legend_handles]
    assert legend_of(figure) == [*names, "hollow: most samples were too poor to fit"]
    assert len({marker for marker, _ in keys[:-1]}) == len(names)
    assert {(own.get_marker(), own.get_color()) for own in figure.axes[1].lines} == set(keys[:-1])
    assert {"1,000%", "10,000%"} <= {own.get_text() for own in figure.axes[1].get_yticklabels()}


def test_a_method_of_one_s_own_looks_like_none_of_ours():
    def looks(names):
        table = pd.DataFrame({"method": names, "k": 9, "excess_error": 1.0})
        lines = plots.comparison(table, "excess_error").axes[0].lines
        return [(own.get_marker(), own.get_color()) for own in lines]

    ours, (first, second, _) = looks(list(kr.methods.METHODS)), looks(["a", "b", "uniform"])
    assert len({*ours, first, second}) == len(ours) + 2
    assert len(looks([f"mine {number}" for number in range(30)])) == 30


def test_row_numbers_under_a_filter_are_those_of_the_data():
    table = pd.DataFrame({"a": np.linspace(0, 1, 500)})
    picked = kr.select(table, 20, formula="~ a", where="a > 0.5")
    chosen = picked.plot().axes[0].collections[1].get_offsets()
    np.testing.assert_array_equal(chosen[:, 1], picked.rows)


@pytest.mark.filterwarnings("ignore:The measured rows have no weights")
def test_every_plot_can_be_drawn_on_the_users_axes(frame, compared):
    fit, measured = kr.fit(frame, "y ~ a + b", 100), frame[["y"]][:200].assign(_row=range(200))
    plotters = [
        fit.plot,
        partial(fit.plot, "residuals"),
        partial(kr.fit(frame.drop(columns="y"), "y ~ a", measured=measured).plot, "residuals"),
        fit.selection.plot,
        kr.screen(frame, "y ~ .", subsample_size=100).plot,
        kr.plan(frame, "~ a + b", k=[50, 100], sd=1).plot,
        compared.plot,
        partial(plots.curves, [plots.Panel(compared.table, "k", "rows")]),
    ]
    for plot in plotters:
        figure = Figure()
        own, other = figure.subfigures(1, 2)[0].subplots(2)
        assert plot(ax=own) is figure
        assert own.has_data()
        assert not (other.has_data() or figure.legends or figure.texts)
        assert figure.axes == [own, other]
        assert bool(own.get_legend()) == (plot != fit.plot)
    pair = Figure().subplots(1, 2)
    plots.chosen_rows([fit.selection] * 2, ax=pair)
    assert all(axes.has_data() for axes in pair)
    with pytest.raises(kr.OptionError, match="has 2 panel"):
        compared.plot(time=True, ax=pair[0])
    with pytest.raises(kr.OptionError, match="must be a Matplotlib Axes"):
        fit.plot(ax=Figure())


def test_names_stay_text(frame, tmp_path):
    odd = frame.rename(columns={"a": "$x$", "b": r"$\nosuch$"})
    results = (kr.fit(odd, "y ~ ."), kr.select(odd, 20, formula="y ~ ."), kr.screen(odd, "y ~ ."))
    for result in results:
        with matplotlib.rc_context({"svg.fonttype": "none"}):
            plots.save(result.plot(), tmp_path / "plot.svg")
        drawn = (tmp_path / "plot.svg").read_text()
        assert "$x$" in drawn
        assert "nosuch$" in drawn


def test_a_picture_is_written_whole_or_not_at_all(frame, tmp_path):
    figure, path = kr.fit(frame, "y ~ a").plot(), tmp_path / "plot.png"
    plots.save(figure, path)
    assert path.read_bytes().startswith(b"\x89PNG")
    assert imread(path).shape[1] == 200 * figure.get_figwidth()
    with pytest.raises(kr.FileError, match="one of the inputs"):
        plots.save(plots.drawn_from(kr.fit(frame, "y ~ a").plot(), Inputs((str(path),))), path)
    before = path.read_bytes()
    figure.suptitle(r"$\nosuch$")
    with pytest.raises(ValueError, match="nosuch"):
        plots.save(figure, path)
    assert [each.read_bytes() for each in tmp_path.iterdir()] == [before]


def test_no_global_state_changes():
    script = """
import sys, pandas
from keyrows.api import plots
from keyrows.sources.inputs import Inputs
assert "matplotlib" not in sys.modules
import matplotlib
before = repr(dict.items(matplotlib.rcParams))
table = pandas.DataFrame({"method": ["ssda"], "k": [9], "seconds": [1.0], "slope_error": [2.0]})
plots.comparison(table, "slope_error")._repr_png_()
print(repr(dict.items(matplotlib.rcParams)) == before, "matplotlib.pyplot" in sys.modules)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout.split() == ["True", "False"], done.stderr


def test_without_matplotlib_the_extra_is_named(frame, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.figure", None)
    with pytest.raises(kr.MissingExtraError, match="'plot' extra"):
        kr.fit(frame, "y ~ a").plot()
