import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from containers import KINDS, as_kind, assert_same_fit, matrices
from studied import FORMULA, filled, measure, population

import keyrows as kr

FAMILIES = {
    "gaussian": sm.families.Gaussian(),
    "binomial": sm.families.Binomial(),
    "poisson": sm.families.Poisson(),
}
FRAME = population()
POOL = FRAME.drop(columns="y")
SHEET = measure(FRAME, [80, 120], proxy="guess")


def fit(data=POOL, formula=FORMULA, measured=SHEET, proxy="guess", **options):
    return kr.fit(data, formula, measured=measured, proxy=proxy, **options)


def obvious(frame, sheet, family, weights, offset):
    """The coefficients and errors, from statsmodels' fits and a derivative by differences."""
    x = pd.DataFrame(matrices(FORMULA, frame).rhs).to_numpy(float)
    z, rows, family = np.column_stack([x, frame.guess]), sheet["_row"].to_numpy(), FAMILIES[family]

    def solve(y, design, at, own):
        model = sm.GLM(y, design, family, var_weights=own * weights[at], offset=offset[at])
        return model.fit(tol=1e-13)

    def project(gamma):
        return solve(family.link.inverse(z @ gamma + offset), x, slice(None), 1.0)

    def influence(found, design):
        """Of each row, plain and as HC3 has it."""
        inverse, own = found.normalized_cov_params, found.model.var_weights
        leverage = ((design @ inverse) * design).sum(axis=1) * own * family.variance(found.mu)
        plain = design @ inverse * (own * found.resid_response)[:, None]
        return plain, plain / (1 - leverage)[:, None]

    long = solve(sheet.y.to_numpy(), z[rows], rows, sheet["_weight"].to_numpy())
    short, steps = project(long.params), 1e-5 * np.eye(z.shape[1])
    turn = [(project(long.params + h).params - project(long.params - h).params) for h in steps]
    a, a_corrected = (own @ np.array(turn) / 2e-5 for own in influence(long, z[rows]))
    b, b_corrected = influence(short, x)
    variances = (a_corrected**2).sum(0) + (b_corrected**2).sum(0) + 2 * (a * b[rows]).sum(0)
    return short.params, np.sqrt(variances)


@pytest.mark.parametrize("extras", [False, True])
@pytest.mark.parametrize("family", FAMILIES)
def test_the_fit_and_its_errors_are_those_of_the_formulas(family, extras):
    frame = population(1500, family)
    frame = frame.assign(w=np.exp(0.3 * extras * frame.noise), shift=0.2 * extras * frame.noise)
    formula, options = FORMULA + " + offset(shift)" * extras, {"weights": "w"} if extras else {}
    sheet = measure(frame, [150, 150], formula, proxy="guess", family=family, **options)
    found = fit(frame, formula, sheet, family=family, **options)
    params, errors = obvious(frame, sheet, family, frame.w.to_numpy(), frame["shift"].to_numpy())
    np.testing.assert_allclose(found.params, params, rtol=1e-6)
    np.testing.assert_allclose(found.bse, errors, rtol=2e-3)
    assert found.df.between(5, 300).all()
    assert found.df.nunique() > 1


@pytest.mark.parametrize(
    "options",
    [{}, {"frequency_weights": "count"}, {"sampling_weights": "count"}, {"clusters": "group"}],
)
@pytest.mark.parametrize("family", FAMILIES)
def test_with_every_row_measured_it_is_the_exact_fit(family, options):
    frame = population(1500, family)
    # The groups differ in what the proxy sees, so prediction and residual vary together.
    frame = frame.assign(count=1 + np.arange(1500) % 3, group=frame.y.rank(method="first") // 25)
    found = fit(frame, measured=frame[["y"]].assign(_row=range(1500)), family=family, **options)
    exact = kr.fit(frame, FORMULA, family=family, **options)
    np.testing.assert_allclose(found.params, exact.params, rtol=1e-6)
    np.testing.assert_allclose(found.bse, exact.bse, rtol=0.03)
    assert found.deviance == pytest.approx(exact.deviance, rel=1e-6)
    assert found.rsquared == pytest.approx(exact.rsquared, rel=1e-6)
    assert found.scale == pytest.approx(exact.scale, rel=0.01)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_biased_proxy_gains_precision_and_the_intervals_cover(family):
    frame = population(3000, family)
    exact, errors, plain = kr.fit(frame, FORMULA, family=family).params, [], []
    for seed in range(20):
        sheet = measure(frame, [100, 150], proxy="guess", family=family, seed=seed)
        found = fit(frame, measured=sheet, family=family, threads=1)
        errors.append((found.params - exact) / found.bse)
        if seed < 3:
            plain.append(fit(frame, measured=sheet, proxy=None, family=family).bse / found.bse)
    assert np.abs(np.mean(errors, axis=0)).max() < 0.7
    assert 0.6 < np.std(errors) < 1.2
    assert np.mean(plain) > 1.2


def test_a_proxy_of_noise_changes_little():
    noisy, plain = fit(proxy="noise"), fit(proxy=None)
    np.testing.assert_allclose(noisy.bse, plain.bse, rtol=0.03)
    assert (abs(noisy.params - plain.params) < 0.3 * plain.bse).all()


@pytest.mark.parametrize("guess", [np.nan, 2 * POOL.dose])
def test_an_empty_proxy_is_named_and_changes_nothing(guess):
    with pytest.warns(kr.KeyrowsWarning, match="adds nothing"):
        assert_same_fit(fit(POOL.assign(guess=guess)), fit(proxy=None), rtol=1e-6)


@pytest.mark.parametrize("options", [{}, {"sampling_weights": "w"}, {"frequency_weights": "w"}])
def test_with_no_proxy_it_is_the_fit_on_the_sheet(options):
    pool = POOL.assign(w=1 + np.arange(len(POOL)) % 4)
    first = filled(kr.select(pool, 60, formula=FORMULA, **options), FRAME)
    sheet = filled(kr.select(pool, 60, formula=FORMULA, measured=first, **options), FRAME)
    assert_same_fit(
        fit(pool, measured=sheet, proxy=None, **options), kr.fit(sheet, FORMULA, **options)
    )
    if "sampling_weights" in options:
        with pytest.raises(kr.OptionError, match="same ones"):
            fit(pool, measured=sheet)


@pytest.mark.parametrize("own", [np.nan, 99.0, "unknown"])
def test_the_tables_own_response_is_not_used(own):
    assert_same_fit(fit(POOL.assign(y=own)), fit())


def test_a_dot_leaves_the_proxy_out_and_a_mean_needs_no_terms():
    assert_same_fit(fit(FRAME.drop(columns="noise"), "y ~ ."), fit())
    mean = fit(formula="y ~ 1", proxy="guess + dose + site")
    assert abs(mean.params.iloc[0] - FRAME.y.mean()) < 3 * mean.bse.iloc[0] < 0.12


def test_a_response_of_labels():
    frame = population(1500, "binomial")
    words = frame.assign(y=np.where(frame.y, "yes", "no"))
    sheets = [measure(own, [100, 100], proxy="guess", family="binomial") for own in (frame, words)]
    assert_same_fit(*(fit(frame, measured=sheet, family="binomial") for sheet in sheets))


def test_the_result_predicts_tests_draws_and_is_saved_without_the_proxy(tmp_path):
    found, new = fit(proxy="bs(guess, df=4)"), POOL[["dose", "site"]].head(5)
    found.save(tmp_path / "model.json")
    for copy in (kr.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(found))):
        assert_same_fit(copy, found)
        pd.testing.assert_frame_equal(
            *(own.predict(new, interval="prediction") for own in (copy, found))
        )
    assert found.wald_test("dose").pvalue == pytest.approx(found.pvalues["dose"])
    assert "4,000 read, 200 used" in found.summary()
    assert len(found.plot("residuals").axes[0].collections[0].get_offsets()) == 200
    SHEET.to_csv(path := tmp_path / "sheet.csv", index=False)
    with pytest.raises(kr.FileError):
        fit(measured=path).write(path, overwrite=True)


def test_rows_that_lack_the_proxy_are_kept():
    frame = FRAME.assign(guess=(FRAME.guess + 1000).where(FRAME.y < 1))
    found = fit(frame, measured=measure(frame, [300], proxy="guess"))
    assert not found.counts.dropped
    assert (abs(found.params - kr.fit(frame, FORMULA).params) < 3 * found.bse).all()


def test_rows_whose_kind_of_proxy_was_never_measured_are_predicted_as_average():
    unmeasured = np.setdiff1d(POOL.index, SHEET["_row"])[:40]
    with pytest.warns(kr.KeyrowsWarning, match="average proxy"):
        found = fit(POOL.assign(guess=(POOL.guess + 1000).drop(unmeasured)))
    assert (abs(found.params - fit().params) < fit().bse).all()
    np.testing.assert_allclose(found.bse, fit().bse, rtol=0.1)


@pytest.mark.parametrize("level", ["a", "c"])
@pytest.mark.parametrize("proxy", [None, "guess"])
def test_a_level_that_was_never_measured_is_an_error(proxy, level):
    with pytest.raises(kr.RankError, match=r"site\[T.c\]"):
        fit(measured=SHEET[POOL.site[SHEET["_row"]].to_numpy() != level], proxy=proxy)


@pytest.mark.parametrize("family", ["binomial", "poisson"])
@pytest.mark.parametrize("level", ["a", "c"])
def test_a_level_with_no_measured_event_has_no_estimate(level, family):
    frame = population(1500, family)
    sheet = measure(frame, [400])
    sheet.loc[frame.site[sheet["_row"]].to_numpy() == level, "y"] = 0.0
    with pytest.warns(kr.KeyrowsWarning, match="No finite estimate"):
        found = fit(frame, measured=sheet, family=family)
    assert (
        list(found.params.dropna().index)
        == {"a": ["dose"], "c": ["Intercept", "dose", "site[T.b]"]}[level]
    )
    rest = kr.fit(frame[frame.site != level], FORMULA, family=family)
    assert abs(found.params.dose - rest.params.dose) < 3 * found.bse.dose < 0.6


def test_a_proxy_that_separates_the_measured_rows_still_gives_a_fit():
    frame = FRAME.assign(guess=FRAME.y, y=1.0 * (FRAME.y > 0.5))
    sheet = measure(frame, [150, 150], proxy="guess", family="binomial")
    with pytest.warns(kr.KeyrowsWarning, match="proxy predicts"):
        found = fit(frame, measured=sheet, family="binomial")
    exact = kr.fit(frame, FORMULA, family="binomial")
    assert (abs(found.params - exact.params) < 2 * found.bse).all()
    assert (found.bse > 0.9 * exact.bse).all()


def study_on(data, **options):
    given = {"proxy": "guess", "family": "binomial", **options}
    frame, sheet = population(1200, "binomial"), None
    for k in (100, 100):
        picked = kr.select(data, k, formula=FORMULA, measured=sheet, focus="dose", **given)
        sheet = filled(picked, frame)
    plan = kr.plan(data, FORMULA, 2000, measured=sheet, **given)
    return picked, kr.fit(data, FORMULA, measured=sheet, **given), plan


@pytest.mark.parametrize("kind", [*KINDS[1:], "dask"])
def test_every_source_gives_the_same_study(kind, tmp_path, small_blocks):
    pool = population(1200, "binomial").drop(columns="y")
    expected = study_on(pool)
    small_blocks(500)
    if kind == "dask":
        distributed = pytest.importorskip("distributed")
        local = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
        with distributed.Client(n_workers=2, set_as_default=False, **local) as client:
            found = study_on(as_kind(pool, "parquet", tmp_path), client=client)
    else:
        found = study_on(as_kind(pool, kind, tmp_path))
    np.testing.assert_array_equal(found[0].rows, expected[0].rows)
    assert_same_fit(found[1], expected[1], rtol=1e-5)
    pd.testing.assert_frame_equal(found[2].table, expected[2].table)


def test_an_array_with_a_proxy_among_its_columns():
    array = POOL[["dose", "guess", "noise"]].to_numpy(np.float32).copy(order="C")
    named = pd.DataFrame(array, columns=["x0", "x1", "x2"])
    assert_same_fit(fit(array, "y ~ .", proxy="x1"), fit(named, "y ~ x0 + x2", proxy="x1"))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"measured": None}, "needs the whole table"),
        ({"measured": None, "k": 100}, "needs the whole table"),
        ({"focus": "dose"}, "give it to select"),
        ({"k": 100}, "leave k out"),
        ({"screen": True}, "leave screen out"),
        ({"cov_type": "classical"}, "cannot be classical"),
        ({"clusters": ["site", "noise"]}, "two ways"),
        ({"quantile": 0.5}, "not for a quantile"),
        ({"data": filled(kr.select(POOL, 20, formula=FORMULA), FRAME)}, "is a worksheet"),
        ({"formula": "y ~ 1", "proxy": None}, "Fit the sheet alone"),
        ({"formula": "~ dose"}, "names the response"),
        ({"measured": SHEET.assign(y=np.nan)}, "None of the rows"),
        ({"family": "binomial"}, "In measured.*from 0 to 1"),
    ],
)
def test_what_cannot_work_is_refused(options, words):
    with pytest.raises(kr.KeyrowsError, match=words):
        fit(**options)


@pytest.mark.parametrize("frequency", [None, "f"])
def test_a_scaled_response_is_scaled_as_in_the_whole_table(frequency):
    frame = FRAME.assign(y=3 * FRAME.dose, f=1 + 5 * (FRAME.dose > 0))
    options = {"frequency_weights": frequency}
    sheet = measure(frame, [600], "y ~ dose", **options)
    found = kr.fit(frame.drop(columns="y"), "scale(y) ~ dose", measured=sheet, **options)
    np.testing.assert_allclose(
        found.params, kr.fit(frame, "scale(y) ~ dose", **options).params, atol=0.04
    )


def test_responses_in_the_table_are_said_to_be_unused():
    assert any("own values of 'y'" in note for note in fit(FRAME).notes)
    assert not any("own values" in note for note in fit(POOL.assign(y=np.nan)).notes)
    later = kr.select(FRAME, 50, formula=FORMULA, measured=SHEET)
    assert any("Replace them" in note for note in later.notes)
