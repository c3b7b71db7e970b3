"""A measuring study on real tables: what a proxy, rounds and a focus gain, and how well plan sees.

A gain is the excess squared error of a uniform sample of 1,000 rows over that of the method.
"""

import tempfile
from dataclasses import dataclass
from functools import cache, cached_property, partial
from pathlib import Path

import numpy as np
import pandas as pd
import statsmodels.api as sm
from accuracy import DATA
from formulaic import model_matrix
from measure import against, header, ms, peak_memory, race, row

import keyrows as kr

MOST_ROWS, BUDGET, ROUNDS, UNIFORM_DRAWS = 60_000, 1000, (300, 700), 4000
FLIGHT = "distance + hour + origin + C(month)"
YEARS = " + ".join(f"YR{year}" for year in range(20, 29))
STUDIES = {  # the table, formula, family, proxy and focus
    "flights, delay": ("nycflights13", f"arr_delay ~ {FLIGHT}", "gaussian", "dep_delay", "hour"),
    "diamonds": (
        "diamonds",
        "log(price) ~ depth + table + cut + color + clarity",
        *("gaussian", "log(carat)", "table"),
    ),
    "flights, late": ("nycflights13", f"late ~ {FLIGHT}", "binomial", "lateness", "hour"),
    "blogfeedback": (
        "blogfeedback",
        "popular ~ log1p(x1) + log1p(x62) + x61",
        *("binomial", "log1p(x52)", "x61"),
    ),
    "bemtpl97": (
        "bemtpl97",
        "claim ~ ageph + bm + power + agec + coverage + sex + fuel",
        *("binomial", None, "bm"),
    ),
    "census1970_ak": ("census1970_ak", f"LWKLYWGE ~ EDUC + {YEARS}", "gaussian", None, "EDUC"),
}


@dataclass
class Study:
    """A table whose responses are revealed only for the chosen rows, and its exact fit."""

    name: str
    frame: pd.DataFrame
    formula: str
    family: str
    proxy: str | None
    focus: str

    def glm(self, formula):
        y, x = model_matrix(formula, self.frame, context={"log1p": np.log1p})
        family = sm.families.Binomial() if self.family == "binomial" else sm.families.Gaussian()
        return sm.GLM(pd.DataFrame(y).astype(float), pd.DataFrame(x).astype(float), family).fit()

    @cached_property
    def exact(self):
        return self.glm(self.formula)

    @cached_property
    def root(self):
        """R, for which ‖R (β̂ − β)‖² is the excess deviance."""
        return np.linalg.cholesky(np.linalg.inv(self.exact.normalized_cov_params)).T

    @cached_property
    def own_variances(self):
        """The sampling variances of the exact fit."""
        scores = self.exact.model.exog * self.exact.resid_response.to_numpy()[:, None]
        return ((scores @ self.exact.normalized_cov_params.to_numpy()) ** 2).sum(axis=0)

    @cached_property
    def baseline(self):
        return self.uniform(UNIFORM_DRAWS)

    def uniform_fit(self, seed):
        """Some uniform rows, and their coefficients."""
        x, y = self.exact.model.exog, self.exact.model.endog
        rows = np.random.default_rng(seed).choice(len(y), BUDGET, replace=False)
        fit = kr.fit(x[rows, 1:], y[rows], family=self.family, cov_type="classical", threads=1)
        return rows, fit.params.to_numpy()

    def uniform(self, seeds):
        errors = [self.uniform_fit(seed)[1] - self.exact.params.to_numpy() for seed in range(seeds)]
        return Runs(self, pd.DataFrame(errors, columns=self.exact.params.index))

    @cached_property
    def response(self):
        left = self.formula.partition(" ~")[0]
        return left.removeprefix("log(").removesuffix(")")

    def measure(self, rounds, seed, **options):
        """The rows of all these rounds, with their weights and responses."""
        sheet, given = None, {"formula": self.formula, "family": self.family, "threads": 1}
        for k in rounds:
            picked = kr.select(self.frame, k, measured=sheet, seed=seed, **given, **options)
            response = self.frame[self.response].to_numpy()[picked.rows]
            columns = {"_row": picked.rows, "_weight": picked.weights, self.response: response}
            sheet = pd.DataFrame(columns)
        return sheet

    def run(self, rounds, seeds, proxy=None, focus=None):
        errors, covered, reported = [], [], []
        for seed in range(seeds):
            sheet = self.measure(rounds, seed, proxy=proxy, focus=focus)
            fit = kr.fit(
                self.frame, self.formula, family=self.family, measured=sheet, proxy=proxy, threads=1
            )
            exact = self.exact.params
            limits = fit.conf_int().loc[exact.index]
            errors.append((fit.params - exact)[exact.index])
            covered.append((limits[0] <= exact) & (exact <= limits[1]))
            reported.append(fit.bse[exact.index])
        return Runs(self, *map(pd.DataFrame, (errors, covered, reported)))

    def ppi(self, seeds):
        """PPI++ on uniform rows. Its guess is the long model, fitted to every row's response."""
        import ppi_py

        estimate = {"gaussian": ppi_py.ppi_ols_pointestimate}.get(
            self.family, ppi_py.ppi_logistic_pointestimate
        )
        guess = self.glm(f"{self.formula} + {self.proxy}").fittedvalues.to_numpy()
        # Whitened, so that it tunes its λ for the very error that is scored.
        turn = np.linalg.inv(self.root) * np.sqrt(len(guess))
        x, y, errors = self.exact.model.exog @ turn, self.exact.model.endog, []
        for seed in range(seeds):
            rows, plain = self.uniform_fit(seed)
            own = np.isin(np.arange(len(y)), rows)
            if np.isfinite(plain).all():  # separation would count against it without bound
                found = estimate(x[own], y[own], guess[own], x[~own], guess[~own])
                errors.append(turn @ found - self.exact.params)
        return Runs(self, pd.DataFrame(errors))


@dataclass
class Runs:
    """A row for each seed. A run that was separated counts against coverage, and has no error."""

    study: Study
    errors: pd.DataFrame
    covered: pd.DataFrame | None = None
    reported: pd.DataFrame | None = None

    def gain(self, term=None):
        return ratio(self.study.baseline.excess(term), self.excess(term))

    def excess(self, term=None):
        """With its relative Monte Carlo error, as every gain and ratio has."""
        root = self.study.root
        if term:
            root = (self.errors.columns == term)[None].astype(float)
        excess = ((self.errors.dropna().to_numpy() @ root.T) ** 2).sum(axis=1)
        return excess.mean(), excess.std() / excess.mean() / np.sqrt(len(excess))

    def bias(self):
        """The root mean square over the coefficients, each in units of its standard deviation."""
        return np.sqrt(((self.errors.mean() / self.errors.std()) ** 2).mean())

    def coverage(self, term=None):
        covered = self.covered[term] if term else self.covered.to_numpy()
        return against(100 * covered.mean(), least=92)


@cache
def studies():
    if not DATA.is_dir():
        print(f"\nThe measuring studies are skipped: there is no {DATA}.")
        return []
    return [Study(name, _table(table), *rest) for name, (table, *rest) in STUDIES.items()]


@cache
def _table(name):
    frame = pd.read_parquet(DATA / f"{name}.parquet")
    if name == "nycflights13":
        frame = frame[["arr_delay", "dep_delay", "distance", "hour", "origin", "month"]].dropna()
        frame = frame.assign(
            late=1.0 * (frame.arr_delay > 60), lateness=np.arcsinh(frame.dep_delay / 30)
        )
    if name == "blogfeedback":
        frame = frame[["x1", "x52", "x61", "x62"]].assign(popular=1.0 * (frame.comments > 10))
    if name == "bemtpl97":
        frame = frame.assign(claim=frame.claim.astype(str).astype(float))
    frame = frame.sample(min(len(frame), MOST_ROWS), random_state=0).sort_index()
    frame = frame.reset_index(drop=True)
    text = frame.select_dtypes(["category", "object", "string"])
    frame[list(text)] = text.astype(str).astype("category")
    return frame.assign(noise=np.random.default_rng(0).normal(size=len(frame)))


def shown(gain, **limits):
    return f"{against(gain[0], **limits)} ± {gain[1]:.0%}"


def ratio(a, b):
    return a[0] / b[0], np.hypot(a[1], b[1])


def geometric_mean(gains):
    values, errors = np.transpose(gains)
    return np.exp(np.log(values).mean()), np.linalg.norm(errors) / len(errors)


def proxy_gains(seeds=200):
    columns = ("PPI++", "one round", "300 + 700", "over PPI++", "coverage", "bias")
    header(f"Gains with a proxy: {seeds} seeds, {seeds // 2} for one round", "study", *columns)
    ratios = []
    for study in (own for own in studies() if own.proxy):
        rival = study.ppi(seeds)
        one = study.run([BUDGET], seeds // 2, study.proxy)
        two = study.run(ROUNDS, seeds, study.proxy)
        ratios.append(ratio(rival.excess(), two.excess()))
        gains = map(shown, (rival.gain(), one.gain(), two.gain(), ratios[-1]))
        row(study.name, *gains, f"{one.coverage()}, {two.coverage()}", two.bias())
    if ratios:
        row("geometric mean", "", "", "", shown(geometric_mean(ratios), least=1.3), "", "")


def rounds_and_focus(seeds=100):
    columns = ("one round", "300 + 700", "and noise as proxy", "focus, on its term", "coverage")
    header(f"Gains with no useful proxy: {seeds} seeds, {2 * seeds} for a focus", "study", *columns)
    gains = []
    for study in studies():
        runs = [study.run([BUDGET], seeds), study.run(ROUNDS, seeds)]
        runs.append(study.run(ROUNDS, seeds, "noise"))
        focused = study.run([BUDGET], 2 * seeds, focus=study.focus)
        gains.append([*(own.gain() for own in runs), focused.gain(study.focus)])
        coverage = [*(own.coverage() for own in runs), focused.coverage(study.focus)]
        row(study.name, *map(shown, gains[-1]), ", ".join(coverage))
    if gains:
        one, two, noise, focus = map(geometric_mean, zip(*gains, strict=True))
        cells = shown(two, least=one[0] / 1.05), shown(noise, least=two[0] / 1.05)
        row("geometric mean", shown(one), *cells, shown(focus, least=1.4), "")


def plan_accuracy(seeds=200, pilots=10):
    columns = ("median", "least", "most", "within 15%", "median, of the reported errors")
    header(f"Plans after 300 rows, over the errors of {seeds} studies", "study", *columns)
    for study in (own for own in studies() if own.proxy):
        runs, plans = study.run(ROUNDS, seeds, study.proxy), []
        for seed in range(pilots):
            sheet = study.measure(ROUNDS[:1], seed, proxy=study.proxy)
            given = {"measured": sheet, "proxy": study.proxy, "family": study.family, "threads": 1}
            plan = kr.plan(study.frame, study.formula, ROUNDS[1], **given)
            plans.append(plan.table.set_index("term").std_error)
        # The runs all share one table, whose own sampling variance a plan includes.
        ratios = pd.DataFrame(plans) / np.sqrt((runs.errors**2).mean() + study.own_variances)
        typical, near = ratios.median(), (abs(ratios - 1) <= 0.15).to_numpy().mean()
        reported = (pd.DataFrame(plans).median() / runs.reported.median()).median()
        median = against(typical.median(), 1.15, 0.85)
        row(study.name, median, typical.min(), typical.max(), f"{near:.0%}", reported)


def _fresh_table(n, family, seed, clustered):
    """The guess sees what the model leaves out, but through a curve and with a bias."""
    rng = np.random.default_rng(seed)
    dose, hidden, blur = rng.normal(size=(3, n))
    site, group = rng.choice(3, n, p=[0.6, 0.3, 0.1]), np.arange(n) // 50
    if clustered:
        hidden = (hidden + rng.normal(size=n)[group]) / np.sqrt(2)
    eta = 0.5 * dose + 0.4 * (site == 1) + hidden
    y = {
        "gaussian": eta + 0.5 * rng.normal(size=n),
        "binomial": 1.0 * (rng.logistic(size=n) < 2 * eta - 2),
        "poisson": 1.0 * rng.poisson(np.exp(0.7 * eta)),
    }[family]
    guess = 5 + np.arcsinh(2 * hidden + blur) - 0.5 * dose + (site == 2)
    site = pd.Categorical.from_codes(site, ["a", "b", "c"])
    return pd.DataFrame({"dose": dose, "site": site, "group": group, "guess": guess, "y": y})


def fresh_tables(seeds=400, families=("gaussian", "binomial", "poisson", "clustered")):
    columns = ("coverage", "bias", "reported over true error", "planned over true error")
    header(f"A new table of 5,000 for each of {seeds} seeds, 150 + 350 rows", "model", *columns)
    for name in families:
        clustered, formula = name == "clustered", "y ~ dose + site"
        family = "gaussian" if clustered else name
        truth = kr.fit(_fresh_table(2_000_000, family, seeds, clustered), formula, family=family)
        clusters = "group" if clustered else None
        given, fits, plans = {"family": family, "proxy": "guess", "threads": 1}, [], []
        for seed in range(seeds):
            frame = _fresh_table(5000, family, seed, clustered)
            study = Study(name, frame, formula, family, "guess", "dose")
            sheet = study.measure((150, 350), seed, proxy="guess")
            fit = kr.fit(frame, formula, measured=sheet, clusters=clusters, **given)
            fits.append(fit.coefficients())
            if seed < 20 and not clustered:
                first = study.measure([150], seed, proxy="guess")
                plan = kr.plan(frame, formula, 350, measured=first, **given)
                plans.append(plan.table.set_index("term").std_error)
        table = pd.concat(fits, keys=range(seeds)).unstack()
        covered = (table.lower <= truth.params) & (truth.params <= table.upper)
        runs = Runs(study, table.estimate - truth.params, covered)
        actual = np.sqrt((runs.errors**2).mean())
        ratios = [own.median() / actual for own in (table.std_error, pd.DataFrame(plans))]
        spans = [f"{own.min():.2f} to {own.max():.2f}" if own.any() else None for own in ratios]
        row(name, runs.coverage(), runs.bias(), *spans)


def study_speed(sizes=(1_000_000, 4_000_000)):
    columns = ("plain", "proxy and focus", "and measured", "peak MB: plain, study with fit")
    header("select of 700 from Parquet with 10 predictors and a proxy", "rows", *columns)
    with tempfile.TemporaryDirectory() as folder:
        for n in sizes:
            path, sheet = (str(Path(folder) / f"{name}{n}.parquet") for name in ("table", "sheet"))
            kr.Simulation(n, 11).write(path)
            formula = "y ~ " + " + ".join(f"x{j}" for j in range(10))
            kr.select(path, 300, formula=formula, proxy="x10").write(sheet)
            plain = partial(kr.select, path, 700, formula=formula)
            aimed = partial(plain, proxy="x10", focus="x0")
            times = race({0: plain, 1: aimed, 2: partial(aimed, measured=sheet)}, rounds=(2, 5))
            cells = [f"{ms(times[i])} ({against(times[i] / times[0], 2)}×)" for i in (1, 2)]
            call = f"import keyrows as kr; kr.select({path!r}, 700, formula={formula!r}"
            more = f"proxy='x10', measured={sheet!r})"
            jobs = (f"{call})", f"{call}, {more}; kr.fit({path!r}, {formula!r}, {more}")
            row(f"{n:,}", ms(times[0]), *cells, ", ".join(f"{peak_memory(j):.0f}" for j in jobs))


SECTIONS = [proxy_gains, rounds_and_focus, plan_accuracy, fresh_tables, study_speed]
