"""Saved models: faithful, free of data, stable across versions, and safe to open."""

import copy
import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from containers import matrices, reference, sample

import keyrows as kr

STORED = Path(__file__).parents[1] / "data" / "model-format-1.json"
# Released files must stay readable, so never write this one again. It came from
# kr.fit(stored_table(), STORED_FORMULA).save(STORED).
STORED_FORMULA = "y ~ g + C(k) + scale(a) + poly(b, 2) + bs(c, df=5) + `twice a`"


def stored_table(rows=range(60)):
    """Made without a random generator, whose stream may change."""
    i = np.array(rows, float)
    frame = pd.DataFrame({"a": np.sin(i), "b": i % 11, "c": np.cos(3 * i), "k": i.astype(int) % 4})
    frame["g"] = np.array(["east", "north", "süd"])[i.astype(int) % 3]
    y = frame.a + 0.1 * frame.b**2 + frame.c**3 + frame.k + (frame.g == "süd") + np.sin(i * i)
    return frame.assign(y=y, **{"twice a": 2 * frame.a})


def stored_counts(rows=range(60)):
    frame = stored_table(rows)
    return frame.assign(y=frame.y.abs().round(), t=1 + frame.b / 5)


def test_a_stored_file_of_format_2_predicts_as_statsmodels_does():
    """It came from a Poisson fit of "y ~ g + a + offset(log(t))", with classical errors."""
    fit, frame = kr.load(STORED.with_name("model-format-2.json")), stored_counts()
    known = smf.poisson("y ~ g + a", frame, exposure=frame.t).fit(disp=False, tol=1e-12)
    np.testing.assert_allclose(fit.conf_int(), known.conf_int(), rtol=1e-6)
    np.testing.assert_allclose(fit.predict(frame), known.predict(), rtol=1e-7)
    assert fit.llf == pytest.approx(known.llf)


def test_a_stored_file_of_format_1_predicts_as_statsmodels_does():
    fit, new = kr.load(STORED), stored_table([7.25, 20.5, 33.75, 58.5])
    estimable = STORED_FORMULA.removesuffix(" + `twice a`")
    results = reference(estimable, stored_table(), cov_type="nonrobust")
    x = matrices(estimable, stored_table()).rhs.model_spec.get_model_matrix(new)
    expected = results.get_prediction(x).summary_frame()[["mean", "obs_ci_lower", "obs_ci_upper"]]
    np.testing.assert_allclose(fit.predict(new, interval="prediction"), expected, rtol=1e-9)
    np.testing.assert_allclose(fit.bse.dropna(), results.bse, rtol=1e-9)
    assert list(fit.params.index[fit.params.isna()]) == ["twice a"]


@pytest.mark.filterwarnings("ignore::keyrows.KeyrowsWarning")
@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ .", {}),
        ("y ~ 1", {}),
        ("log(a) ~ 0 + g:h + b", {"k": 100}),
        ("y ~ a + b", {"k": 50, "method": "iboss"}),
        ("y ~ . + a:g", {"screen": True}),
        ("y ~ a + I(2 * a)", {"weights": "a", "clusters": "k"}),
        ("scale(y) ~ center(a) + poly(scale(b), 3) + poly(c, 2, raw=True)", {}),
        ("y ~ bs(a, df=5) + cr(b, df=4, constraints='center') + cc(c, df=3)", {}),
        ("y ~ Q('g') + {h} + k + C(k) + C(a > 2) + C(round(c))", {}),
        ("y ~ C(g, contr.sum) + C(h, levels=['v', 'u']) + {a + b}", {}),
    ],
)
def test_a_loaded_model_is_the_model_that_was_saved(tmp_path, formula, options):
    fit, new = kr.fit(sample(), formula, **options), sample(40)
    new[["g", "h", "k"]] = sample()[["g", "h", "k"]][:40]
    fit.save(tmp_path / "model.json")
    for loaded in (kr.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(fit))):
        pd.testing.assert_frame_equal(
            loaded.predict(new, interval="prediction"),
            fit.predict(new, interval="prediction"),
            check_exact=True,
        )
        assert loaded.summary() == fit.summary()


@pytest.mark.filterwarnings("ignore::keyrows.KeyrowsWarning")
@pytest.mark.parametrize("cov_type", ["classical", "HC3"])
def test_odd_names_and_figures_that_are_not_finite_are_saved(tmp_path, cov_type):
    frame = sample(3)[["y", "a", "b"]].set_axis(["the y", "a`b", "µ (g)"], axis=1)
    fit = kr.fit(frame, "`the y` ~ .", cov_type=cov_type)
    fit.save(tmp_path / "model.json")
    json.loads((tmp_path / "model.json").read_text(), parse_constant=pytest.fail)
    loaded = kr.load(tmp_path / "model.json")
    np.testing.assert_allclose(loaded.predict(frame), frame["the y"])
    assert list(loaded.params.index[1:]) == ["a`b", "µ (g)"]
    assert loaded.bse.isna().all()


def test_the_file_is_small_and_holds_no_rows(tmp_path):
    frame = sample(20_000).assign(name="private")
    fit = kr.fit(frame, "y ~ a + scale(b) + g", 2000)
    fit.save(tmp_path / "model.json")
    text = (tmp_path / "model.json").read_text()
    assert json.loads(text)["version"] == 2
    assert max(len(text), len(pickle.dumps(fit))) < 2500
    assert "private" not in text
    assert not any(repr(value) in text for value in [*frame.a, *frame.b, *frame.y])


def test_a_model_that_could_not_be_loaded_is_not_saved(tmp_path):
    frame = sample()[["y", "a"]].rename(columns={"a": "a" * 200_001})
    with pytest.raises(kr.LimitError, match="could not be loaded"):
        kr.fit(frame, "y ~ .").save(tmp_path / "model.json")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "not a keyrows model"),
        (b"a,b\n1,2\n", "not a keyrows model"),
        (b'{"format": "other"}', "not a keyrows model"),
        (pickle.dumps({"format": "keyrows model"}), "not a keyrows model"),
        (b'{"a": "\xff"}', "not valid JSON"),
        (b'{"a":' + b"[" * 200_000, "not valid JSON"),
        (b'{"format": "keyrows model", "vers', "not valid JSON"),
        (b'{"format": "keyrows model", "version": 3}', "version 3.*Upgrade"),
        (b'{"format": "keyrows model", "version": 1}', "damaged.*missing required field `formula`"),
    ],
    ids=range(9),
)
def test_other_files_are_refused(tmp_path, content, message):
    (tmp_path / "model.json").write_bytes(content)
    with pytest.raises(kr.FileError, match=message):
        kr.load(tmp_path / "model.json")


def test_other_paths_are_refused(tmp_path):
    for path in (tmp_path, tmp_path / "absent.json", None, 3, "a\0b"):
        with pytest.raises(kr.KeyrowsError, match=r"Cannot read|path of a file"):
            kr.load(path)


def places(node, path=()):
    """The path to each entry of a document, but only to the first of a list of figures."""
    if isinstance(node, dict | list):
        keys = node if isinstance(node, dict) else range(len(node) if path == ("states",) else 1)
        for key in keys if node else ():
            yield (*path, key)
            yield from places(node[key], (*path, key))


ABSENT = object()


@pytest.mark.parametrize(
    "value", [ABSENT, None, "x", [], {}, [[1]], -1, 10**400, float("inf")], ids=range(9)
)
def test_damage_anywhere_is_an_error_or_harmless(tmp_path, value):
    original, path, new = json.loads(STORED.read_text()), tmp_path / "model.json", stored_table()
    refused = 0
    for *parents, last in places(original):
        node = document = copy.deepcopy(original)
        for key in parents:
            node = node[key]
        if value is ABSENT:
            del node[last]
        else:
            node[last] = value
        path.write_text(json.dumps(document))
        try:
            fit = kr.load(path)
            assert np.isfinite(fit.predict(new[:3], interval="prediction")).all(axis=None)
            assert fit.summary()
        except kr.KeyrowsError:
            refused += 1
    assert refused > 20


@pytest.mark.parametrize(
    "formula", ["y ~ poly(b, 1000000000)", "y ~ bs(c, df=1000000000)", "y ~ " + "(" * 99]
)
def test_the_limits_hold_for_a_model_file(tmp_path, formula):
    document = json.loads(STORED.read_text()) | {"formula": formula, "states": [{}]}
    (tmp_path / "model.json").write_text(json.dumps(document))
    with pytest.raises(kr.LimitError):
        kr.load(tmp_path / "model.json")
