"""Absorbed factors, against statsmodels' fit with their dummies."""

import json
import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from containers import KINDS, as_kind
from numpy.testing import assert_allclose
from scipy.linalg import orth
from statsmodels.stats.sandwich_covariance import cov_cluster

import keyrows as kr
from keyrows import limits
from keyrows.design.identities import identities
from keyrows.engines.blas import serial_blas
from keyrows.inference import cluster_correction
from keyrows.reductions.label_numbers import LabelNumbers


def panel(n=900, firms=150, seed=0):
    """Unbalanced, with singletons. Each firm lies in one state."""
    rng = np.random.default_rng(seed)
    firm, year = rng.zipf(1.2, n) % firms, rng.integers(2001, 2008, n)
    frame = pd.DataFrame(
        {
            "firm": [f"f{own:03}" for own in firm],
            "number": firm * 10**12 - 1,
            "state": firm % 12,
            "year": year,
            "shift": rng.choice(["day", "night", "late"], n),
            "x": rng.normal(size=n) + np.sin(firm) + year / 3,
            "u": rng.lognormal(size=n),
            "w": rng.uniform(0.2, 3, n),
            "count": rng.choice([1, 1, 1, 2, 5], n),
        }
    )
    noise = rng.normal(size=n) * np.sqrt(frame.u) + rng.normal(size=firms)[firm]
    return frame.assign(y=2 * frame.x - frame.u + np.cos(year) + noise)


def without_singletons(frame, factors):
    while True:
        sizes = [frame.groupby(own.split(":")).y.transform("size") for own in factors]
        if not (lone := np.min(sizes, axis=0) == 1).any():
            return frame
        frame = frame[~lone]


@serial_blas()
def with_dummies(frame, factors, slopes=("x", "u"), weights=None, **options):
    """The dummies are replaced by a basis of their span, so that their rank is not in doubt."""
    frame = without_singletons(frame, factors)
    dummies = [pd.get_dummies(frame.groupby(own.split(":")).ngroup()) for own in factors]
    design = np.column_stack([frame[list(slopes)], orth(np.hstack(dummies).astype(float))])
    if "groups" in options:
        options["cov_kwds"] = {"groups": frame[options.pop("groups")]}
    return sm.WLS(frame.y, design, frame[weights] if weights else 1.0).fit(**options)


def assert_same_slopes(fit, expected, rtol=1e-8):
    count = fit.params.count()
    assert_allclose(fit.params.dropna(), expected.params.iloc[:count], rtol=rtol)
    assert_allclose(fit.bse.dropna(), expected.bse.iloc[:count], rtol=rtol)
    assert fit.nobs == expected.nobs


ABSORBED = ["firm", "year + number", "firm + year + shift", "firm + state", "firm + state:year"]


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("cov_type", ["nonrobust", "HC1", "HC3"])
@pytest.mark.parametrize("absorbed", ABSORBED)
def test_the_fit_is_that_with_dummies(absorbed, cov_type, weights, small_blocks):
    frame = panel(seed=len(absorbed))
    small_blocks(200)
    fit = kr.fit(frame, f"y ~ x + u | {absorbed}", cov_type=cov_type, weights=weights)
    expected = with_dummies(frame, absorbed.split(" + "), weights=weights, cov_type=cov_type)
    assert_same_slopes(fit, expected)
    assert fit.counts.dropped == {"singleton": len(frame) - expected.nobs}
    for name in ("df_resid", "df_model", "rsquared", "rsquared_adj", "llf", "aic", "scale"):
        assert getattr(fit, name) == pytest.approx(getattr(expected, name)), name
    predicted = fit.predict(frame)
    assert_allclose(predicted[expected.fittedvalues.index], expected.fittedvalues, atol=1e-8)
    assert predicted.count() == expected.nobs


def test_case_74_a_singleton_is_dropped_and_counted():
    frame = pd.DataFrame(
        {"id": list("aabbccd"), "x": [1, 2, 1, 3, 2, 5, 4], "y": [1, 3, 2, 5, 1, 8, 9]}
    )
    fit = kr.fit(frame, "y ~ x | id", clusters="id", cov_type="cluster")
    assert_allclose([fit.params.x, fit.bse.x], [2.0714, 0.3212], atol=5e-5)
    assert (fit.df_resid, fit.df.x, fit.nobs, fit.clusters) == (2, 2, 6, {"id": 3})
    assert "1 dropped (1 singleton)" in str(fit) and "id (3 levels)" in str(fit)
    assert fit.rsquared_within == pytest.approx(14.5**2 / 7 / 31)
    assert_allclose(
        fit.effects["id"], np.array([2, 3.5, 4.5, np.nan]) - 29 / 14 * np.r_[1.5, 2, 3.5, 4]
    )


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("scale", [1e-9, 0.1, 1e9])
@pytest.mark.parametrize("z", ["a", "1000 + a", "a + b", "a + b + x / 1e3"])
def test_case_75_a_term_that_the_levels_determine_is_named(z, scale, weights):
    frame = panel(20_000, 2000)
    own = frame.assign(a=np.sin(frame.number), b=np.sqrt(frame.year))
    frame["z"] = own.eval(z) * scale
    with pytest.warns(kr.KeyrowsWarning, match="No estimate for 'z': constant within"):
        fit = kr.fit(frame, "y ~ x + z + u | firm + year", weights=weights)
    expected = kr.fit(frame, "y ~ x + u | firm + year", weights=weights)
    assert np.isnan(fit.params.z) and fit.df_resid == expected.df_resid
    assert_allclose(fit.params.dropna(), expected.params, rtol=1e-9)
    assert_allclose(fit.bse.dropna(), expected.bse, rtol=1e-3)


def test_a_term_that_varies_little_within_levels_keeps_its_slope():
    frame = panel()
    stamped = frame.assign(x=frame.x + 1e8 * frame.state + 1e12)
    fit = kr.fit(stamped, "y ~ x + u | firm + year", cov_type="classical")
    frame["x"] = stamped.x - 1e12 - 1e8 * frame.state  # with the same rounding
    assert_same_slopes(fit, with_dummies(frame, ["firm", "year"]), 1e-6)


def test_case_76_levels_that_fall_into_separate_groups():
    frame = panel().assign(year=lambda own: own.year + 100 * (own.state % 3))
    fit = kr.fit(frame, "y ~ x + u | firm + year", cov_type="classical")
    expected = with_dummies(frame, ["firm", "year"])
    assert_same_slopes(fit, expected)
    assert fit.df_resid == expected.df_resid and "so 2 more of their effects" in fit.notes[0]


@pytest.mark.parametrize("seed", range(12))
def test_sparse_designs_have_the_singletons_and_rank_of_their_dummies(seed):
    rng = np.random.default_rng(seed)
    factors = {name: rng.integers(0, rng.integers(20, 70), 170) for name in "abc"[: 2 + seed % 2]}
    frame = pd.DataFrame(factors | {name: rng.normal(size=170) for name in "xuy"})
    fit = kr.fit(frame, f"y ~ x + u | {'+'.join(factors)}", cov_type="classical")
    expected = with_dummies(frame, list(factors))
    assert_same_slopes(fit, expected, 1e-7)
    assert fit.df_resid == expected.df_resid


@pytest.mark.parametrize("weights", [None, "w"])
def test_levels_that_seldom_meet_have_the_leverage_of_their_dummies(weights):
    frame = panel().assign(a=np.arange(900) // 6, b=np.random.default_rng(0).permutation(900) % 130)
    fit = kr.fit(frame, "y ~ x + u | a + b", cov_type="HC3", weights=weights)
    assert_same_slopes(fit, with_dummies(frame, ["a", "b"], weights=weights, cov_type="HC3"))


@pytest.mark.parametrize(
    ("absorbed", "clusters", "counted"),
    [("firm + year", "state", 2 + 7), ("firm + state", "state", 2 + 1), ("firm", "year", None)],
)
def test_plain_clustered_errors_do_not_count_nested_levels(absorbed, clusters, counted):
    frame = panel()
    fit = kr.fit(frame, f"y ~ x + u | {absorbed}", clusters=clusters, cov_type="cluster")
    expected = with_dummies(frame, absorbed.split(" + "), cov_type="cluster", groups=clusters)
    ratio = 1.0 if counted is None else expected.df_resid / (expected.nobs - counted)
    assert_allclose(fit.bse, expected.bse.iloc[:2] * np.sqrt(ratio), rtol=1e-8)


def test_two_way_errors_scale_every_part_by_the_lesser_count():
    frame = without_singletons(panel(), ["firm", "year"]).eval("both = 100 * year + state")
    fit = kr.fit(frame, "y ~ x + u | firm + year", clusters=["state", "year"], cov_type="cluster")
    dummies, n = with_dummies(frame, ["firm", "year"]), len(frame)
    parts = [
        cov_cluster(dummies, frame[name], use_correction=False).diagonal()[:2]
        for name in ("state", "year", "both")
    ]
    assert_allclose(fit.bse**2, (parts[0] + parts[1] - parts[2]) * 7 / 6 * (n - 1) / (n - 3))


@pytest.mark.filterwarnings("ignore::keyrows.KeyrowsWarning")
@pytest.mark.parametrize("weights", [{}, {"weights": "w"}, {"sampling_weights": "w"}], ids=str)
@pytest.mark.parametrize(
    ("absorbed", "clusters"),
    [
        ("firm", "state"),
        ("firm + year", "state"),
        ("firm + year + shift", "firm"),
        ("firm", "year"),
        ("firm + year", "year"),
    ],
)
def test_cr2_is_that_of_the_dummies(absorbed, clusters, weights, small_blocks):
    frame = without_singletons(panel(firms=40), ["firm"])
    frame.loc[::50, "u"] = np.nan
    small_blocks(300)
    fit = kr.fit(frame, f"y ~ x + u | {absorbed}", clusters=clusters, **weights)
    dummies = " + ".join(f"C({name})" for name in absorbed.split(" + "))
    expected = kr.fit(frame, f"y ~ x + u + {dummies}", clusters=clusters, **weights).coefficients()
    pd.testing.assert_frame_equal(fit.coefficients(), expected.loc[["x", "u"]], rtol=1e-6)


def treated_panel(sizes, treated, years=4):
    """States with these numbers of firms. The treatment starts halfway in some of them."""
    state = np.repeat(np.arange(len(sizes)), np.multiply(sizes, years))
    firm, year = np.divmod(np.arange(len(state)), years)
    x, y = np.isin(state, treated) & (2 * year >= years), np.sin(np.arange(len(state)) ** 2)
    return pd.DataFrame({"state": state, "firm": firm, "year": year, "x": x, "y": y})


@pytest.mark.parametrize(("states", "years"), [(12, 4), (1200, 4), (400, 250)])
def test_one_treated_cluster_gives_no_error(states, years):
    frame = treated_panel([1] * states, [3], years).sample(frac=0.9, random_state=0)
    with pytest.warns(kr.KeyrowsWarning, match="No CR2 standard error for 'x'"):
        assert kr.fit(frame, "y ~ x | firm + year", clusters="state").bse.isna().all()


def test_a_few_large_clusters_among_many_get_the_leverage_of_the_effects(monkeypatch):
    frame = treated_panel([900, 700, *[1] * 1100], [0, *range(2, 200)])
    frame["y"] += np.cos(frame.state + frame.year)
    fit = kr.fit(frame, "y ~ x | firm + year", clusters="state")
    monkeypatch.setattr(cluster_correction, "MOST_MATRICES", 2000)
    assert_allclose(fit.bse, kr.fit(frame, "y ~ x | firm + year", clusters="state").bse, rtol=0.01)


@pytest.mark.parametrize("seed", [7, 19, 20])
def test_two_way_errors_fall_back_on_one_way_when_their_sum_is_negative(seed):
    x, y = np.random.default_rng(seed).normal(size=(2, 36))
    frame = pd.DataFrame({"a": np.arange(36) // 6, "b": np.arange(36) % 6, "x": x, "y": y})
    ways = (["a", "b"], "a", "b")
    both, *each = (kr.fit(frame, "y ~ x | a + b", clusters=own).bse.x for own in ways)
    assert both == pytest.approx(max(each))


@pytest.mark.filterwarnings("ignore:No estimate")
@pytest.mark.parametrize("terms", ["1", "state"])
@pytest.mark.parametrize("clusters", [None, "state", ["state", "year"]], ids=str)
def test_a_fit_may_have_no_slope(terms, clusters):
    fit = kr.fit(panel(), f"y ~ {terms} | firm", clusters=clusters)
    assert fit.params.count() == 0 and "on 0 degrees" not in str(fit)


@pytest.mark.parametrize("clusters", [None, "firm", "year", "state", ["firm", "year"]], ids=str)
def test_default_errors_are_of_the_right_size_in_a_short_panel(clusters):
    rng, firm = np.random.default_rng(3), np.repeat(np.arange(120), 2)
    year, state = (firm + np.tile([0, 1], 120) * (1 + firm % 7)) % 12, firm % 10
    x = rng.normal(size=240) + rng.normal(size=(10, 12))[state, year]
    frame = pd.DataFrame({"firm": firm, "year": year, "state": state, "x": x})
    fits = [
        kr.fit(
            frame.assign(y=rng.normal(size=240) * np.hypot(1, x)),
            "y ~ x | firm + year",
            clusters=clusters,
        )
        for _ in range(100)
    ]
    # The slope's true variance is known here, so the errors are held against that.
    within = with_dummies(frame.assign(y=x), ["firm", "year"], slopes=()).resid
    variance = within**2 @ (1 + x**2) / (within @ within) ** 2
    assert 0.88 < np.sqrt(np.mean([own.bse.x**2 for own in fits]) / variance) < 1.15


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("power", [0, 2])
@pytest.mark.parametrize("years", [3, 5])
def test_default_errors_allow_for_noise_that_grows_with_x_in_short_levels(years, power, weighted):
    rng, rows = np.random.default_rng(years), np.arange(2000 * years)
    x, w = rng.uniform(-1, 1, len(rows)), rng.uniform(0.5, 2, len(rows)) ** weighted
    frame = pd.DataFrame({"firm": rows // years, "year": rows % years, "x": x, "w": w})
    within = x - np.repeat(np.average(x.reshape(-1, years), 1, w.reshape(-1, years)), years)
    spread = np.abs(within) ** power
    fits = [
        kr.fit(frame.assign(y=rng.normal(size=len(x)) * spread), "y ~ x | firm + year", weights="w")
        for _ in range(20)
    ]
    truth = np.linalg.norm(w * within * spread) / (w @ within**2)
    assert np.mean([own.bse.x for own in fits]) == pytest.approx(truth, rel=0.03)


@pytest.mark.parametrize("options", [{}, {"cov_type": "HC3"}, {"clusters": "state"}], ids=str)
def test_frequency_weights_equal_the_expanded_table(options):
    frame, formula = panel(), "y ~ x + u + shift | firm + year"
    fit = kr.fit(frame, formula, frequency_weights="count", **options)
    expected = kr.fit(frame.loc[frame.index.repeat(frame["count"])], formula, **options)
    pd.testing.assert_frame_equal(fit.coefficients(), expected.coefficients(), rtol=1e-7)
    assert fit.nobs == expected.nobs


def test_formulas_around_the_bar():
    frame = without_singletons(panel(), ["firm", "state:year"])
    frame["day"] = pd.to_datetime(frame.year.astype(str))
    expected = kr.fit(frame, "y ~ x + shift + offset(u) | firm + state:year")
    assert list(expected.params.index) == ["x", "shift[T.late]", "shift[T.night]"]
    some = frame[["y", "x", "shift", "u", "firm", "state", "day"]]
    for formula in (
        "y ~ . + offset(u) | C(firm) + state^year(day)",
        "I(y - u) ~ 0 + x + shift | day:state + firm",
    ):
        assert_allclose(kr.fit(some, formula).coefficients(), expected.coefficients(), rtol=1e-8)
    alone = kr.fit(frame, "y ~ 1 | firm")
    assert_allclose(alone.effects["firm"], frame.groupby("firm").y.mean())
    assert alone.params.empty and "y ~ 1 | firm" in str(alone)


@pytest.mark.parametrize("kind", [*KINDS, "dask"])
def test_every_source_with_gaps_a_filter_and_a_saved_model(kind, tmp_path, small_blocks):
    frame = panel().assign(firm=lambda own: own.firm.str[1:].where(own.index % 50 > 0))
    frame.loc[::41, "x"], frame.loc[::67, "w"] = np.nan, 0.0
    small_blocks(250)
    data = dd.from_pandas(frame, 3) if kind == "dask" else as_kind(frame, kind, tmp_path)
    formula, passing = "y ~ x + u | firm + state:year", frame.query("u < 5")
    fit = kr.fit(data, formula, where="u < 5", weights="w", cov_type="HC1")
    clean = passing.dropna().query("w > 0")
    expected = with_dummies(clean, ["firm", "state:year"], weights="w", cov_type="HC1")
    assert_same_slopes(fit, expected)
    assert fit.counts.dropped["missing firm"] == (passing.firm.isna() & passing.x.notna()).sum()
    assert fit.counts.dropped["singleton"] == len(clean) - expected.nobs

    fit.save(tmp_path / "model.json")
    used = frame.loc[expected.fittedvalues.index]
    for model in (fit, kr.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(fit))):
        assert str(model) == str(fit)
        for new in (
            used,
            used.astype({"firm": int, "year": str}),
            as_kind(used, "csv", tmp_path, "n"),
        ):
            assert_allclose(model.predict(new), expected.fittedvalues, atol=1e-8)
        assert model.effects["state:year"].index.names == ["state", "year"]


def test_prediction_of_new_and_missing_levels(tmp_path):
    frame = panel()
    fit = kr.fit(frame, "y ~ x | firm + year")
    new = without_singletons(frame, ["firm"]).head(3).reset_index(drop=True)
    assert fit.predict(new.assign(year=[2001, None, 2002])).isna().tolist() == [False, True, False]
    with pytest.raises(kr.DataError, match="year has the level 1999 in row 1"):
        fit.predict(new.assign(year=[2001, 1999, 2002]))
    with pytest.raises(kr.OptionError, match="no intervals"):
        fit.predict(new, interval="confidence")
    fit.predict_to(tmp_path / "out.csv", new)
    assert_allclose(pd.read_csv(tmp_path / "out.csv").prediction, fit.predict(new))
    dots = fit.plot("residuals").axes[0].collections[0].get_offsets()
    assert np.nansum(dots[:, 1] ** 2) == pytest.approx(fit.deviance)


@pytest.mark.parametrize("seed", range(6))
def test_a_combination_of_levels_that_the_fit_does_not_determine_is_not_predicted(seed, tmp_path):
    rng, names = np.random.default_rng(seed), list("abc"[: 2 + seed % 2])
    group, time = rng.integers(0, 3, 400), rng.integers(0, 5, 400)
    frame = pd.DataFrame({"a": 3 * rng.integers(0, 6, 400) + group, "b": 3 * time + group})
    frame = frame.assign(c=frame.a // 3 + time, x=rng.normal(size=400), y=rng.normal(size=400))
    frame = without_singletons(frame, names)
    kr.fit(frame, f"y ~ x | {'+'.join(names)}").save(path := tmp_path / "model.json")
    new = frame.assign(**{name: rng.permutation(frame[name]) for name in names})
    both = pd.get_dummies(pd.concat([frame, new])[names].astype(str)).to_numpy(float)
    known, wanted = orth(both[: len(frame)].T), both[len(frame) :]
    determined = np.abs(wanted - wanted @ known @ known.T).max(axis=1) < 1e-9
    assert 0 < determined.mean() < 1 and kr.load(path).predict(frame).notna().all()
    assert kr.load(path).predict(new).notna().tolist() == determined.tolist()


def test_a_long_id_that_was_rounded_to_a_float_is_not_taken_for_another():
    frame = panel().assign(firm=lambda own: own.state + 2**60)
    new = frame.query("state == 5").astype({"firm": float})
    with pytest.raises(kr.DataError, match="never saw"):
        kr.fit(frame, "y ~ x | firm").predict(new)
    floats = frame.assign(firm=frame.state * 1e20)
    assert kr.fit(floats, "y ~ x | firm").predict(floats).notna().all()


def test_maketables_shows_the_absorbed_factors(monkeypatch):
    maketables = pytest.importorskip("maketables")
    monkeypatch.setattr(maketables.extractors, "_EXTRACTOR_REGISTRY", [])  # as clear_extractors()
    assert "state:year" in maketables.ETable([kr.fit(panel(), "y ~ x | state:year")]).df.to_string()


@pytest.mark.parametrize("damage", ["effects", "levels", "repeat", "gone"])
def test_a_damaged_model_is_refused(damage, tmp_path):
    kr.fit(panel(), "y ~ x | firm").save(path := tmp_path / "model.json")
    document = json.loads(path.read_text())
    (term,) = document["absorbed"]["terms"]
    if damage == "repeat":
        term["levels"][0][1] = term["levels"][0][0]
    elif damage == "gone":
        del document["absorbed"]
    else:
        term[damage].pop()
    path.write_text(json.dumps(document))
    with pytest.raises(kr.FileError, match="damaged"):
        kr.load(path)


def test_a_worksheet_is_fitted_with_its_weights(tmp_path):
    frame = panel(3000, 30)
    kr.select(frame, 600, formula="y ~ x + u + firm").write(sheet := tmp_path / "sheet.parquet")
    expected = with_dummies(pd.read_parquet(sheet), ["firm"], weights="_weight", cov_type="HC3")
    assert_same_slopes(kr.fit(sheet, "y ~ x + u | firm", cov_type="HC3"), expected)


@pytest.mark.parametrize(
    "call",
    [
        lambda data, f: kr.fit(data, f, k=100),
        lambda data, f: kr.fit(data, f, family="poisson"),
        lambda data, f: kr.fit(data, f, quantile=0.5),
        lambda data, f: kr.fit(data, f, screen=True),
        lambda data, f: kr.fit(data, f, measured=pd.DataFrame({"_row": [1, 2], "y": [1, 2]})),
        lambda data, f: kr.select(data, 100, formula=f),
        lambda data, f: kr.select(data, 100, formula=f, proxy="u"),
        lambda data, f: kr.screen(data, f),
        lambda data, f: kr.plan(data, f, k=100, sd=1),
        lambda data, f: kr.compare(data, f, k=100),
    ],
)
def test_only_the_exact_fit_absorbs(call):
    with pytest.raises(kr.OptionError, match="absorbed only in the exact"):
        call(panel(), "y ~ x | firm")


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ x | firm | year", "one |"),
        ("y ~ x |", "one |"),
        ("y ~ | firm", "y ~ 1 | firm"),
        ("y ~ x + (1 | firm)", "is a random effect"),
        ("y ~ x | firm | u ~ w", "instrumental variables"),
        ("y ~ i(year) | firm", "Write C(x)"),
        ("y ~ x | .", "Name each"),
        ("y ~ x | scale(u)", "Cannot absorb"),
        ("y ~ x | y", "also absorbed"),
        ("y ~ x | frim", "firm"),
        ("y ~ x | log(state)", "infinite or undefined"),
        ("y ~ x | u", "No row is left"),
    ],
)
def test_mistakes_are_named(formula, message):
    with pytest.raises(kr.KeyrowsError) as caught:
        kr.fit(panel(), formula)
    assert message in str(caught.value)


def test_the_limits(monkeypatch):
    ids = np.arange(40_000)
    frame = pd.DataFrame(
        {"a": ids // 2, "b": ids % 6000, "c": ids % 90, "x": np.sin(ids), "y": ids}
    )
    with pytest.raises(kr.LimitError, match="5,000 levels in all for 'b'"):
        kr.fit(frame, "y ~ x | b + a")
    monkeypatch.setattr(limits, "ABSORBED_BYTES", 5_000_000)
    assert kr.fit(frame, "y ~ x | a + c").nobs == 40_000
    with pytest.raises(kr.LimitError, match="90 levels of other absorbed factors"):
        kr.fit(frame, "y ~ x | a + c", weights=ids + 1.0)


@pytest.mark.parametrize("spread", [10, 5000, 2**22, 2**62])
def test_labels_are_numbered_in_the_order_met(spread):
    rng = np.random.default_rng(spread % 7)
    labels = np.concatenate([np.arange(3000), rng.integers(-spread // 9 - 2, spread, 9000)])
    codes, numbering = identities(labels), LabelNumbers()
    numbers = np.concatenate([numbering.numbers(own) for own in np.array_split(codes, 7)])
    assert numbers.tolist() == pd.factorize(labels)[0].tolist()
    assert pickle.loads(pickle.dumps(numbering)).find(codes).tolist() == numbers.tolist()
    assert numbering.find(np.array([-1, spread + 3000])).tolist() == [-1, -1]
