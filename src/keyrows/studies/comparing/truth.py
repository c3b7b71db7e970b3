"""A simulation's true model, as the target from which errors are measured."""

from dataclasses import replace

import numpy as np
import pandas as pd

from keyrows.arrays import Floats
from keyrows.errors import FormulaError, listing
from keyrows.models.base import Model
from keyrows.models.least_squares import LEAST_SQUARES
from keyrows.models.quantile import Quantile
from keyrows.plane import Plane
from keyrows.reductions.likelihood import linear_predictor
from keyrows.reductions.rows import Rows
from keyrows.studies.comparing.fit_call import FitCall
from keyrows.studies.comparing.losses import row_gaps
from keyrows.studies.comparing.scoring import Target
from keyrows.studies.comparing.simulated_tables import frame_of, seed_of
from keyrows.studies.simulating.responses import RESPONSES
from keyrows.studies.simulation import Simulation
from keyrows.table.table import Table

_TEST_ROWS = 5000  # as in Zheng (2017)


def true_target(
    simulation: Simulation, call: FitCall, table: Table
) -> tuple[Target | None, list[str]]:
    """The true model of a simulated table, or None if it has none; and notes for the reader."""
    response = table.design.formula.response
    if response is None or response.node != "y":
        raise FormulaError("A simulation's true model is of y, so the formula must be too.")
    truth, notes = simulation.true_coefficients, []
    fitted = set(map(_canonical, ["Intercept"] * table.intercept + table.design.names))
    absent = [term for term in truth if truth[term] and _canonical(term) not in fitted]
    if reason := _why_no_truth(simulation, call.model, bool(absent)):
        return None, [f"{reason} Errors are measured from the exact fit, as on a real table."]
    if absent:
        notes.append(
            f"The formula lacks the true term(s) {listing(absent)}. The errors include any "
            "bias from that, and a term that is not in the true model has a true slope of 0."
        )
    if simulation.outliers:
        notes.append("The true model is that without outliers, and it is tested on clean rows.")
    clean = replace(simulation, outliers=0.0, outliers_in=None, outlier_size=None)
    frame = frame_of(replace(clean, n=_TEST_ROWS, seed=seed_of(simulation.seed, "fresh")))
    fresh = replace(call, data=frame).problem()
    coded = Table.open(table.design, fresh.reading.partitions, table.engine.in_process)
    rows = coded.take(np.arange(coded.size)).usable()
    x = frame[simulation.columns].to_numpy()[fresh.in_source(rows.index)]
    return _TrueModel(table, call.model, simulation, rows, x), notes


def _why_no_truth(simulation: Simulation, model: Model, lacks_terms: bool) -> str | None:
    if simulation.curvature and lacks_terms:
        return "The true mean is curved, so the formula has no true coefficients."
    is_quantile = isinstance(model, Quantile)
    if isinstance(model, Quantile) and model.quantile != 0.5 and simulation.heteroscedasticity:
        return "With unequal variances, no quantile but the median is linear in the predictors."
    if simulation.population.noise.degrees_of_freedom <= (1 if is_quantile else 2):
        name = simulation.error_distribution
        return f"With {name} errors, even the true model has an infinite expected loss."
    return None


class _TrueModel(Target):
    """Errors are averaged over new rows, which have the design `rows` and the predictors `x`.

    Each loss is its expectation over the row's response, so the responses play no part.
    """

    def __init__(
        self, table: Table, model: Model, simulation: Simulation, rows: Rows, x: Floats
    ) -> None:
        super().__init__(table)
        self._model, self._block, self._x = model, rows.block(), x
        self._eta, self._errors = (
            simulation.population.linear_predictor(x),
            simulation.population.noise,
        )
        self._shift = 0.0  # of the true quantile above the true mean
        if isinstance(model, Quantile):
            self._shift = self._errors.quantile(model.quantile)
            self.loss = self._errors.quantile_loss(model.quantile, x, np.full(len(x), self._shift))
        elif model == LEAST_SQUARES:
            self.loss = self._errors.mean_square(x)
        else:
            self.loss = RESPONSES[simulation.family].deviance(self._eta, simulation.noise or 0.0)
        named = pd.Series(simulation.true_coefficients).rename(_canonical)
        named["Intercept"] += self._shift
        names = ["Intercept", *map(_canonical, table.design.names)]
        self.params = named.reindex(names, fill_value=0.0).to_numpy()

    def gaps(self, plane: Plane) -> tuple[float, float]:
        model, eta, fitted = self._model, self._eta, linear_predictor(self._block, plane)
        # A GLM's excess loss is linear in the response, so the mean can stand in for it.
        excess, squared_gap = row_gaps(model, model.mean(eta), eta + self._shift, fitted).mean(1)
        if isinstance(model, Quantile):
            excess = self._errors.quantile_loss(model.quantile, self._x, fitted - eta) - self.loss
        return excess, squared_gap


def _canonical(term: str) -> str:
    """One name for a:b and b:a."""
    return ":".join(sorted(term.split(":")))
