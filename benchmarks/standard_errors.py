"""Whether the default intervals hold their level, how wide they are, and what they cost."""

from functools import partial

import numpy as np
import pandas as pd
from measure import against, header, ms, race, row, shape

import keyrows as kr

ROWS, K = 5000, 200


def _skewed(rng, n):
    """Lognormal, with mean 0 and variance 1."""
    return (rng.lognormal(size=n) - np.exp(0.5)) / np.sqrt(np.e * (np.e - 1))


def equal_variances(rng):
    return {"x": rng.lognormal(size=ROWS)}, rng.normal(size=ROWS)


def unequal_variances(rng):
    x = rng.lognormal(size=ROWS)
    return {"x": x}, x * rng.normal(size=ROWS)


def skewed_errors(rng):
    return {"x": rng.lognormal(size=ROWS)}, _skewed(rng, ROWS)


def a_rare_level_with_three_times_the_noise(rng):
    rare = np.arange(ROWS) < 20
    return {"x": rng.normal(size=ROWS), "rare": rare}, rng.normal(size=ROWS) * (1 + 2 * rare)


def a_rare_level_and_skewed_errors(rng):
    return {"x": rng.normal(size=ROWS), "rare": np.arange(ROWS) < 20}, _skewed(rng, ROWS)


def _treated(rng, treated, clusters):
    cluster = rng.integers(0, clusters, ROWS)
    columns = {"x": rng.normal(size=ROWS), "treated": cluster < treated, "cluster": cluster}
    return columns, rng.normal(size=clusters)[cluster] + rng.normal(size=ROWS)


SETTINGS = {
    "Equal variances": equal_variances,
    "Unequal variances": unequal_variances,
    "Skewed errors": skewed_errors,
    "A rare, noisy level": a_rare_level_with_three_times_the_noise,
    "A rare level, skewed errors": a_rare_level_and_skewed_errors,
    "3 treated clusters of 50": partial(_treated, treated=3, clusters=50),
    "5 treated clusters of 10": partial(_treated, treated=5, clusters=10),
}


def _worst(fits):
    """The lowest coverage of any coefficient, and the largest width. Every true value is 0.

    A width is the median one, over that of the fixed interval which would just cover 95%.
    """
    estimates = np.array([fit.params for fit in fits])
    limits = np.array([fit.conf_int() for fit in fits])
    covered = np.mean((limits[..., 0] <= 0) & (limits[..., 1] >= 0), axis=0)
    needed = 2 * np.quantile(np.abs(estimates), 0.95, axis=0)
    widths = np.median(limits[..., 1] - limits[..., 0], axis=0) / needed
    return 100 * covered.min(), widths.max()


def worst_coverage(runs=1000):
    header(
        f"The worst coefficient's coverage, and the largest width, over {runs} runs",
        *("setting", "textbook, exact", "exact", "spread", "iboss"),
    )
    for name, draw in SETTINGS.items():
        fits = {job: [] for job in ("textbook", None, "spread", "iboss")}
        for seed in range(runs):
            columns, errors = draw(np.random.default_rng(seed))
            frame = pd.DataFrame(columns).assign(y=errors)
            clusters = "cluster" if "cluster" in frame else None
            fit = partial(kr.fit, frame, "y ~ .", clusters=clusters, seed=seed)
            fits["textbook"].append(fit(cov_type="cluster" if clusters else "classical"))
            fits[None].append(fit())
            for method in ("spread", "iboss"):
                fits[method].append(fit(K, method=method, check=False))
        row(name, *("{:.1f} ({:.2f})".format(*_worst(own)) for own in fits.values()))


def cost_of_errors():
    header(
        "The exact fit with each kind of error, as a multiple of the classical one",
        *("table", "classical", "default", "default, column-major", "50 clusters"),
        *("50,000 clusters", "the same, sorted", "50,000 by 20, two ways"),
    )
    for n, p in [(1_000_000, 50), (5_000_000, 10), (200_000, 200), (10_000_000, 3)]:
        X, y = kr.simulate(n, p, "t5", seed=8)
        fit, by_columns = partial(kr.fit, X, y), partial(kr.fit, np.asfortranarray(X), y)
        labels = np.random.default_rng(0).integers(0, 50_000, n)
        times = race(
            {
                "classical": partial(fit, cov_type="classical"),
                "default": fit,
                "classical by columns": partial(by_columns, cov_type="classical"),
                "by columns": by_columns,
            },
            seconds=2,
        )
        clusters = {
            "few": labels % 50,
            "many": labels,
            "sorted": np.sort(labels),
            "two ways": [labels, np.arange(n) % 20],
        }
        jobs = {name: partial(fit, clusters=own) for name, own in clusters.items()}
        times |= race(jobs, rounds=(2, 3))
        row(
            shape(n, p),
            ms(unit := times["classical"]),
            against(times["default"] / unit, 2.2),
            against(times["by columns"] / times["classical by columns"], 2.2),
            *(times[name] / unit for name in clusters),
        )
