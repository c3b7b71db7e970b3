"""A simulation's true model, as the target from which errors are measured."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from keyrows.api.problem import Problem
from keyrows.arrays import Floats
from keyrows.errors import DataError, FormulaError, listing
from keyrows.layout import INTERCEPT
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
from keyrows.studies.simulating.population import Population
from keyrows.studies.simulating.responses import RESPONSES
from keyrows.studies.simulation import Simulation
from keyrows.table.table import Table

_TEST_ROWS = 5000  # as in Zheng (2017)
_MOST_TEST_CELLS = 1 << 24  # more rows are drawn if `where` lets only some pass
_ROUNDING = 1e-9  # terms that miss η by this share of its size still express it


class _TestRows(NamedTuple):
    """New rows from the simulation, with no outliers."""

    rows: Rows  # in the fitted design
    x: Floats  # the predictors as they were drawn
    eta: Floats  # the true linear predictor


def true_target(
    simulation: Simulation, call: FitCall, problem: Problem
) -> tuple[Target | None, list[str]]:
    """The true model of a simulated table, or None if it has none; and notes for the reader."""
    table = problem.table
    response = table.design.formula.response
    if response is None or response.node != "y":
        raise FormulaError("A simulation's true model is of y, so the formula must be too.")
    if reason := _why_no_truth(simulation, problem):
        return _no_truth(reason)
    if (test := _test_rows(simulation, call, table)) is None:
        return _no_truth("Too few new rows meet the condition in where to test the true model.")

    params, absent = _by_name(simulation, table)
    if absent or table.basis.aliased.any():
        solved = _in_fitted_terms(table, test)
        params, absent = (params, absent) if solved is None else (solved, [])
    if absent and simulation.curvature:
        return _no_truth("The true mean is curved, so the formula has no true coefficients.")
    notes = []
    if absent:
        notes.append(
            f"The formula lacks the true term(s) {listing(absent)}. The errors include any "
            "bias from that, and a term that is not in the true model has a true slope of 0."
        )
    if simulation.outliers:
        notes.append("The true model is that without outliers, and it is tested on clean rows.")
    return _TrueModel(table, call.model, simulation.population, test, params), notes


def _no_truth(reason: str) -> tuple[None, list[str]]:
    return None, [f"{reason} Errors are measured from the exact fit, as on a real table."]


def _why_no_truth(simulation: Simulation, problem: Problem) -> str | None:
    model, condition = problem.model, problem.condition
    if condition and "y" in condition.columns:
        return "Rows that are filtered on y do not follow the true model."
    if isinstance(model, Quantile) and model.quantile != 0.5 and simulation.heteroscedasticity:
        return "With unequal variances, no quantile but the median is linear in the predictors."
    if simulation.population.noise.degrees_of_freedom <= (1 if isinstance(model, Quantile) else 2):
        name = simulation.error_distribution
        return f"With {name} errors, even the true model has an infinite expected loss."
    return None


def _test_rows(simulation: Simulation, call: FitCall, table: Table) -> _TestRows | None:
    """About 5,000 of them, or None if none passes the filter."""
    wanted = math.ceil(_TEST_ROWS * simulation.n / table.size)
    fresh = replace(
        simulation,
        n=min(wanted, max(_TEST_ROWS, _MOST_TEST_CELLS // simulation.p)),
        seed=seed_of(simulation.seed, "fresh"),
        outliers=0.0,
        outliers_in=None,
        outlier_size=None,
    )
    frame = frame_of(fresh)
    problem = replace(call, data=frame).problem()
    try:
        partitions = problem.reading.partitions
    except DataError:  # no row meets the condition
        return None
    coded = Table.open(table.design, partitions, table.engine.in_process)
    rows = coded.take(np.arange(coded.size)).usable()
    x = frame[simulation.columns].to_numpy()[problem.in_source(rows.index)]
    return _TestRows(rows, x, simulation.population.linear_predictor(x))


def _by_name(simulation: Simulation, table: Table) -> tuple[Floats, list[str]]:
    """The true coefficient of each fitted term, and the true terms that are not fitted."""
    truth = simulation.true_coefficients
    names = ["Intercept", *map(_canonical, table.design.names)]
    fitted = set(names if table.intercept else names[1:])
    absent = [term for term in truth if truth[term] and _canonical(term) not in fitted]
    return pd.Series(truth).rename(_canonical).reindex(names, fill_value=0.0).to_numpy(), absent


def _in_fitted_terms(table: Table, test: _TestRows) -> Floats | None:
    """The coefficients that give the true η, if the formula says the same in other terms.

    That is so with scale(x0) for x0, or with one of two columns that are copies.
    """
    kept = np.append(table.intercept, ~table.basis.aliased)
    design = np.column_stack([np.ones(len(test.x)), test.rows.x])[:, kept]
    eta = test.eta if test.rows.offset is None else test.eta - test.rows.offset
    units = np.linalg.norm(design, axis=0)
    if len(design) <= len(units) or not units.all():
        return None
    solved, misfit, *_ = np.linalg.lstsq(design / units, eta)
    if not misfit.size or misfit[0] > _ROUNDING**2 * (test.eta @ test.eta):
        return None
    params = np.append(0.0, np.full(table.width, np.nan))
    params[kept] = solved / units
    return params


class _TrueModel(Target):
    """Errors are averaged over new rows.

    Each loss is its expectation over the row's response, so the responses play no part.
    """

    def __init__(
        self, table: Table, model: Model, population: Population, test: _TestRows, params: Floats
    ) -> None:
        super().__init__(table)
        self._model, self._block, self._x, self._eta = model, test.rows.block(), test.x, test.eta
        self._noise = noise = population.noise
        self._shift = 0.0  # of the true quantile above the true mean
        if isinstance(model, Quantile):
            self._shift = noise.quantile(model.quantile)
            heights = np.full(len(test.x), self._shift)
            self.loss = noise.quantile_loss(model.quantile, test.x, heights)
        elif model == LEAST_SQUARES:
            self.loss = noise.mean_square(test.x)
        else:
            self.loss = RESPONSES[population.family].deviance(test.eta, noise.scale)
        self.params = params.copy()
        self.params[INTERCEPT] += self._shift

    def gaps(self, plane: Plane) -> tuple[float, float]:
        model, eta, fitted = self._model, self._eta, linear_predictor(self._block, plane)
        # A GLM's excess loss is linear in the response, so the mean can stand in for it.
        excess, squared_gap = row_gaps(model, model.mean(eta), eta + self._shift, fitted).mean(1)
        if isinstance(model, Quantile):
            excess = self._noise.quantile_loss(model.quantile, self._x, fitted - eta) - self.loss
        return excess, squared_gap


def _canonical(term: str) -> str:
    """One name for a:b and b:a."""
    return ":".join(sorted(term.split(":")))
