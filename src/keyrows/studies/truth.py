"""A simulation's true model, as the target from which errors are measured."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import ndtri

from keyrows.arrays import Floats
from keyrows.errors import FormulaError, listing
from keyrows.models.base import Model
from keyrows.models.least_squares import LEAST_SQUARES
from keyrows.models.quantile import Quantile
from keyrows.plane import Plane
from keyrows.reductions.likelihood import linear_predictor
from keyrows.reductions.rows import Rows
from keyrows.studies.fit_call import FitCall
from keyrows.studies.losses import normal_quantile_loss, row_gaps
from keyrows.studies.responses import RESPONSES
from keyrows.studies.scoring import Target
from keyrows.studies.simulated_tables import frame_of, seed_of
from keyrows.studies.simulation import Simulation
from keyrows.table.table import Table

_TEST_ROWS = 5000  # as in Zheng (2017)


def true_target(
    simulation: Simulation, call: FitCall, table: Table
) -> tuple[Target | None, list[str]]:
    """The true model of a simulated table, and any notes on it."""
    response = table.design.formula.response
    if response is None or response.node != "y":
        raise FormulaError("A simulation's true model is of y, so the formula must be too.")
    truth, notes = simulation.true_coefficients, []
    fitted = set(map(canonical, ["Intercept"] * table.intercept + table.design.names))
    if absent := [term for term in truth if truth[term] and canonical(term) not in fitted]:
        notes.append(
            f"The formula lacks the true term(s) {listing(absent)}. The errors include any "
            "bias from that, and a term that is not in the true model has a true slope of 0."
        )
    frame = frame_of(replace(simulation, n=_TEST_ROWS, seed=seed_of(simulation.seed, "fresh")))
    partitions = replace(call, data=frame).problem().reading.partitions
    coded = Table.open(table.design, partitions, table.engine.in_process)
    rows = coded.take(np.arange(_TEST_ROWS)).usable()
    eta = simulation.linear_predictor(frame[simulation.columns].to_numpy())
    return TrueModel(table, call.model, simulation, rows, eta[rows.index]), notes


class TrueModel(Target):
    """Errors are averaged over `fresh` rows of true linear predictor `eta`.

    Each loss is its expectation over the row's response, so only the predictors are drawn.
    """

    def __init__(
        self, table: Table, model: Model, simulation: Simulation, fresh: Rows, eta: Floats
    ) -> None:
        super().__init__(table)
        self._model, self._fresh, self._eta = model, fresh.block(), eta
        self._noise = noise = simulation.noise or 0.0
        self._shift = 0.0  # of the target above the mean
        if isinstance(model, Quantile):
            self._shift = noise * float(ndtri(model.quantile))
            self.loss = normal_quantile_loss(model.quantile, noise, np.array([self._shift]))
        elif model == LEAST_SQUARES:
            self.loss = noise**2
        else:
            self.loss = RESPONSES[simulation.family].deviance(eta, noise)
        named = pd.Series(simulation.true_coefficients).rename(canonical)
        named["Intercept"] += self._shift
        names = ["Intercept", *map(canonical, table.design.names)]
        self.params = named.reindex(names, fill_value=0.0).to_numpy()

    def gaps(self, plane: Plane) -> tuple[float, float]:
        model, eta, fitted = self._model, self._eta, linear_predictor(self._fresh, plane)
        # A GLM's excess loss is linear in the response, so the mean can stand in for it.
        excess, squared_gap = row_gaps(model, model.mean(eta), eta + self._shift, fitted).mean(1)
        if isinstance(model, Quantile):
            excess = normal_quantile_loss(model.quantile, self._noise, fitted - eta) - self.loss
        return excess, squared_gap


def canonical(term: str) -> str:
    """One name for a:b and b:a."""
    return ":".join(sorted(term.split(":")))
