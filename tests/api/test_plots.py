import pickle
import subprocess
import sys

import matplotlib
import numpy as np
import pandas as pd
import pytest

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


def test_a_comparison_against_time_and_k(frame):
    result = kr.compare(frame, "y ~ a", k=[20, 40], methods={"_mine": "lev"}, repeats=2)
    figure, own = result.plot("slope_error"), result.table.query("method == '_mine'")
    for axes, x in zip(figure.axes, ("seconds", "k"), strict=True):
        np.testing.assert_array_equal(axes.lines[0].get_xydata(), own[[x, "slope_error"]])
    assert [text.get_text() for text in figure.legends[0].texts] == ["_mine", "uniform", "exact"]
    with pytest.raises(kr.OptionError, match="Did you mean 'coverage'"):
        result.plot("coverge")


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
    assert path.read_bytes() == figure._repr_png_()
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
plots.race(table, "slope_error")._repr_png_()
print(repr(dict.items(matplotlib.rcParams)) == before, "matplotlib.pyplot" in sys.modules)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout.split() == ["True", "False"], done.stderr


def test_without_matplotlib_the_extra_is_named(frame, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.figure", None)
    with pytest.raises(kr.MissingExtraError, match="'plot' extra"):
        kr.fit(frame, "y ~ a").plot()
