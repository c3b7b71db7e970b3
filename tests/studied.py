"""Tables with a proxy, and a measuring study on them that reveals only the chosen responses."""

import numpy as np
import pandas as pd
from scipy.special import expit

import keyrows as kr

FORMULA = "y ~ dose + site"


def population(n=4000, family="gaussian", seed=0):
    """`guess` sees most of what dose and site leave unexplained, but is biased in both."""
    rng = np.random.default_rng(seed)
    dose, hidden = rng.normal(size=(2, n))
    site = rng.choice(["a", "b", "c"], n, p=[0.6, 0.3, 0.1])
    eta = 0.5 * dose + 0.4 * (site == "b") + hidden
    y = {
        "gaussian": lambda: eta + 0.3 * rng.normal(size=n),
        "binomial": lambda: 1.0 * (rng.random(n) < expit(2.5 * eta - 1.5)),
        "poisson": lambda: 1.0 * rng.poisson(np.exp(0.7 * eta + 1)),
    }[family]()
    guess = 7 + 2 * hidden - dose + 3 * (site == "c") + 0.3 * rng.normal(size=n)
    columns = {"dose": dose, "site": pd.Categorical(site), "guess": guess, "y": y}
    return pd.DataFrame(columns | {"noise": rng.normal(size=n)})


def filled(picked, frame):
    """The sheet of a selection, with every response filled in."""
    sheet = picked.worksheet().to_pandas()
    return sheet.assign(y=frame.y.to_numpy()[sheet["_row"]])


def measure(frame, rounds, formula=FORMULA, **options):
    """The rows, weights and responses after these rounds. Quicker than a whole sheet."""
    sheet, pool = None, frame.drop(columns="y")
    for k in rounds:
        picked = kr.select(pool, k, formula=formula, measured=sheet, threads=1, **options)
        columns = {"_row": picked.rows, "_weight": picked.weights}
        sheet = pd.DataFrame(columns | {"y": frame.y.to_numpy()[picked.rows]})
    return sheet
