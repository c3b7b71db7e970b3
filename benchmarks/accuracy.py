"""Errors, coverage and proven efficiency, on simulations and on six public tables."""

import itertools
import json
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd
from formulaic import model_matrix
from measure import against, header, row, shape

import keyrows as kr

DATA = Path(__file__).parents[2] / "shared" / "data"


@dataclass
class Reference:
    """A real table and its exact fit, worked out without keyrows."""

    frame: pd.DataFrame
    formula: str
    names: list
    q: np.ndarray  # an orthonormal basis of the design
    x: np.ndarray
    y: np.ndarray
    residuals: np.ndarray

    def excess_of_rows(self, selection):
        """Of the minimum-norm fit in the whitened basis, and whether the rows lost rank."""
        root = np.ones(len(selection)) if selection.weights is None else selection.weights**0.5
        q, e = self.q[selection.rows] * root[:, None], self.residuals[selection.rows] * root
        error, _, rank, _ = np.linalg.lstsq(q, e, rcond=1e-9)
        if rank < q.shape[1]:
            y = self.y[selection.rows] * root
            error = np.linalg.lstsq(q, y, rcond=1e-9)[0] - self.y @ self.q
        return error @ error / np.sum(self.residuals**2), rank < q.shape[1]

    def floor(self, k):
        """The least excess of any weighted sample that cannot see y, were errors pure noise."""
        root_leverage = np.linalg.norm(self.q, axis=1)
        return (root_leverage.sum() ** 2 / k - self.q.shape[1]) / len(self.q)

    def excess_of_fit(self, fit):
        errors = self.y - self.x @ fit.params[self.names].fillna(0).to_numpy()
        return np.sum(errors**2) / np.sum(self.residuals**2) - 1


@cache
def references():
    if not DATA.is_dir():
        print(f"\nThe six real tables are skipped: there is no {DATA}.")
        return {}
    found = {}
    for name, formula in json.loads((DATA / "formulas.json").read_text()).items():
        frame = pd.read_parquet(DATA / f"{name}.parquet")
        frame = frame.astype(dict.fromkeys(frame.select_dtypes("category"), "str"))
        y, x = model_matrix(formula, frame, context={"log1p": np.log1p})
        frame = frame.loc[x.index]  # complete rows, so that select sees the same ones as fit
        u, values, _ = np.linalg.svd(x / np.maximum(np.linalg.norm(x, axis=0), 1e-300), False)
        q = pd.DataFrame(u[:, values > 1e-10], x.index)
        e = y - q @ (q.T @ y)
        q, design, y, e = (part.to_numpy(float) for part in (q, x, y, e))
        found[name] = Reference(frame, formula, list(x), q, design, y[:, 0], e[:, 0])
    return found


def real_tables(seeds=50):
    header(
        f"Excess squared error over the exact fit at k = 1000, in per cent, over {seeds} seeds",
        *("table", "uniform", "spread", "gain", "spread ÷ floor"),
        *("lost rank: uniform, spread", "spread's coverage"),
    )
    gains = []
    for name, table in references().items():
        exact = kr.fit(table.frame, table.formula).params.dropna()
        uniform, spread, covered = [], [], []
        for seed in range(seeds):
            picked = kr.select(
                table.frame, 1000, formula=table.formula, method="uniform", seed=seed
            )
            uniform.append(table.excess_of_rows(picked))
            fit = kr.fit(table.frame, table.formula, 1000, seed=seed)
            spread.append(table.excess_of_rows(fit.selection))
            limits = fit.conf_int().loc[exact.index]
            covered.append(np.mean((limits[0] <= exact) & (exact <= limits[1])))
        (plain, plain_lost), (own, own_lost) = np.mean(uniform, axis=0), np.mean(spread, axis=0)
        gains.append(plain / own)
        lost = f"{plain_lost:.0%}, {own_lost:.0%}"
        coverage = against(100 * np.mean(covered), least=92)
        row(name, 100 * plain, 100 * own, gains[-1], own / table.floor(1000), lost, coverage)
    if gains:
        row("geometric mean", "", "", against(np.exp(np.mean(np.log(gains))), least=3), "", "", "")


def fit_check(seeds=20, runs=300):
    header("The fit check", "table", "method", "estimate, %", "estimate ÷ actual", "warned")
    for (name, table), method in itertools.product(references().items(), ("ssda", "iboss")):
        try:
            fits = [
                kr.fit(table.frame, table.formula, 1000, method=method, seed=s)
                for s in range(seeds)
            ]
        except kr.RankError:
            row(name, method, None, None, "lost rank")
            continue
        excess = np.array([table.excess_of_fit(fit) for fit in fits])
        warned = np.array([fit.check.failed for fit in fits])
        mark = " **missed**" * bool((~warned & (excess > 0.1)).any())
        estimate = np.mean([fit.check.excess for fit in fits])
        row(name, method, 100 * estimate, estimate / excess.mean(), f"{warned.mean():.0%}{mark}")
    for method in ("ssda", "iboss"):
        settings = itertools.cycle(itertools.product((5, 20, 50), ("normal", "lognormal", "t2")))
        warned = [
            kr.fit(*kr.simulate(20_000, *next(settings), seed), 300, method=method).check.failed
            for seed in range(runs)
        ]
        row("true models", method, None, None, against(100 * np.mean(warned), 5) + "%")


def coverage(runs=300):
    distributions = ("normal", "lognormal", "t2", "mixture")
    header(
        "Coverage of 95% intervals under a true model (the intercept's), 20,000 × 10, k = 200",
        *("method", *distributions),
    )
    for method in kr.methods.METHODS:
        cells = []
        for distribution in distributions:
            covered = []
            for seed in range(runs):
                X, y = kr.simulate(20_000, 10, distribution, seed)
                limits = kr.fit(X, y, 200, method=method, seed=seed, check=False).conf_int()
                covered.append((limits[0] <= 1) & (limits[1] >= 1))
            each = 100 * np.mean(covered, axis=0)
            limits = {} if method == "rbis" else {"least": 93, "most": 98}
            cells.append(f"{against(each.mean(), **limits)} ({each[0]:.0f})")
        row(method, *cells)


def efficiency():
    methods = ("uniform", "spread", "iboss", "ssda", "optimal")
    header("Proven D-efficiency at k = 1000", "table", *methods)

    def report(name, least, data, formula=None):
        bounds = [kr.select(data, 1000, formula=formula, method=m).efficiency() for m in methods]
        row(name, *bounds[:-1], f"{bounds[-1]:.4f}" + " **missed**" * (bounds[-1] < least))

    for p, distribution in itertools.product((10, 50), ("normal", "lognormal", "t2", "mixture")):
        X, _ = kr.simulate(1_000_000, p, distribution, seed=1)
        report(f"{shape(*X.shape)} {distribution}", 0.995, X)
    for name, table in references().items():
        report(name, 0.98, table.frame, table.formula)


def refinement():
    header("refine=True: the worst coefficient, in standard errors", "table", "route", "distance")
    simulated = {
        f"{shape(200_000, 300)} {name}": partial(kr.simulate, 200_000, 300, name)
        for name in ("normal", "lognormal", "t2", "mixture")
    }
    real = {name: lambda t=t: (t.frame, t.formula) for name, t in references().items()}
    if real:
        real["blogfeedback, 280 predictors"] = lambda: (
            references()["blogfeedback"].frame,
            "log1p(comments) ~ .",
        )
    for name, make in (simulated | real).items():
        data = make()
        exact, refined = kr.fit(*data), kr.fit(*data, 2000, refine=True)
        row(
            name,
            refined.method,
            against(((refined.params - exact.params) / exact.bse).abs().max(), 0.1),
        )


def _mistakes(found, truth):
    return len(set(truth) - set(found)), len(set(found) - set(truth))


def screening(runs=10):
    from sklearn.linear_model import LassoCV

    header(
        f"True variables missed and false ones kept: means of {runs} runs, one for LassoCV",
        *("covariance", "false", "values", "screen", "votes alone", "LassoCV"),
    )
    for covariance, false, distribution in itertools.product(
        ("independent", "equicorrelated", "autoregressive"), (100, 500, 1000), ("normal", "t2")
    ):
        mistakes = []
        for seed in range(runs):
            simulation = kr.Simulation(
                100_000,
                50 + false,
                distribution,
                seed,
                covariance=covariance,
                correlation=0.8,
                false_variables=false,
            )
            X, y = simulation.arrays()
            found = kr.screen(X, y, seed=seed)
            voted = found.votes.index[found.by_votes]
            mistakes.append(
                [_mistakes(own, simulation.true_terms) for own in (found.selected, voted)]
            )
        lasso = LassoCV(cv=10).fit(X, y)
        kept = _mistakes([f"x{j}" for j in np.flatnonzero(lasso.coef_)], simulation.true_terms)
        cells = [f"{against(a, 0)}, {against(b, 0.3)}" for a, b in np.mean(mistakes, axis=0)]
        row(covariance, false, distribution, *cells, "{}, {}".format(*kept))


def screening_edges(runs=40):
    header("Where the published rule fails: 100,000 × 60", "model", "missed", "false", "flawless")
    weak = {"false_variables": 50, "coefficients": np.linspace(1, 0.1, 10)}
    for name, options in {
        "no true variable": {"false_variables": 60},
        "all true": {},
        "slopes 1 to 0.1, independent": weak | {"correlation": 0},
        "slopes 1 to 0.1, correlation 0.5": weak,
    }.items():
        simulations = (kr.Simulation(100_000, 60, seed=seed, **options) for seed in range(runs))
        mistakes = np.array(
            [_mistakes(kr.screen(*s.arrays()).selected, s.true_terms) for s in simulations]
        )
        missed, false = mistakes.mean(axis=0)
        row(name, against(missed, 0), against(false, 1), f"{np.mean(~mistakes.any(axis=1)):.0%}")


SECTIONS = [real_tables, fit_check, coverage, efficiency, refinement, screening, screening_edges]
