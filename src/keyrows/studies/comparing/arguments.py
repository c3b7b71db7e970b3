"""Checks the arguments of `compare`, and fills in their defaults."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from keyrows import models
from keyrows.api.runs import EXACT
from keyrows.arguments import whole_number
from keyrows.errors import FormulaError, OptionError
from keyrows.methods import METHODS, OSMAC, RBIS, Method, Uniform, is_built_in, name_of, resolve
from keyrows.methods.function import Function
from keyrows.models.base import Model
from keyrows.models.glm import GLM
from keyrows.models.least_squares import LeastSquares
from keyrows.models.quantile import Quantile
from keyrows.studies.comparing.fit_call import FitCall
from keyrows.studies.simulating.responses import GAUSSIAN
from keyrows.studies.simulation import Simulation

_LONGEST_LABEL = 60


def checked_model(family: Any, quantile: float | None, simulation: Simulation | None) -> Model:
    own = simulation.family if simulation else GAUSSIAN
    model = models.resolve(own if family is None and quantile is None else family, quantile)
    if not isinstance(model, LeastSquares | GLM | Quantile):
        raise OptionError(f"compare has no measure of error for {model!r}. Give a family by name.")
    if simulation and isinstance(model, Quantile) and own != GAUSSIAN:
        raise OptionError(
            f"The quantiles of a {own} response are not linear, so there is no true model. "
            "Leave out quantile, or the simulation's family."
        )
    if simulation and not isinstance(model, Quantile) and model.name != own:
        raise OptionError(
            f"The simulation draws a {own} response, so it has no true {model.name} model. "
            f'Give family="{model.name}" to the Simulation.'
        )
    return model


def simulated_formula(simulation: Simulation, call: FitCall) -> str:
    """The formula to fit to a simulation, which takes no weights or clusters."""
    options = call.options
    if any(
        w is not None
        for w in (options.weights, options.sampling_weights, options.frequency_weights)
    ):
        raise OptionError("A simulation draws rows of equal weight, and takes no weights.")
    if options.clusters is not None:
        raise OptionError("A simulation draws independent rows, and takes no clusters.")
    if not isinstance(options.where, str | None):
        raise OptionError(
            'A simulation draws new rows, so give where as a condition, like "x0 > 0".'
        )
    if call.formula is None:
        return " + ".join(["y ~ .", *simulation.population.terms.product_names])
    if not isinstance(call.formula, str):
        raise FormulaError(
            "A simulation draws its own response. Give a formula or nothing, and k=."
        )
    return call.formula


def checked_sizes(k: Any) -> list[int]:
    given = k if np.iterable(k) and not isinstance(k, str) else [k]
    if not (sizes := sorted({whole_number("k", each) for each in given})):
        raise OptionError("Give at least one k.")
    return sizes


def _suits(method: Method, model: Model) -> bool:
    """OSMAC was published for GLMs, and RBIS for least squares."""
    if isinstance(method, OSMAC):
        return isinstance(model, GLM)
    return isinstance(model, LeastSquares) or not isinstance(method, RBIS)


def labelled_methods(methods: Any, model: Model) -> dict[str, Method]:
    """The methods by label, with uniform among them. The exact fit runs in any case."""
    if methods is None:
        return {name: method for name, method in METHODS.items() if _suits(method, model)}
    if isinstance(methods, Mapping):
        entrants = {str(label): resolve(own, str(label)) for label, own in methods.items()}
        if EXACT in entrants or entrants.get("uniform", Uniform()) != Uniform():
            raise OptionError("The labels 'exact' and 'uniform' are kept for the two baselines.")
    else:
        given = methods if np.iterable(methods) and not isinstance(methods, str) else [methods]
        entrants = _labelled([resolve(method) for method in given if method != EXACT])
    return entrants | {"uniform": Uniform()}


def _labelled(methods: list[Method]) -> dict[str, Method]:
    """Each method once. Namesakes are numbered."""
    found: dict[str, Method] = {}
    for method in methods:
        first = label = _label(method)
        number = 1
        while not _is_same(found.setdefault(label, method), method):
            label = f"{first} {(number := number + 1)}"
    return found


def _label(method: Method) -> str:
    """Its name, or its options if it has some that tell it from others of its class."""
    if isinstance(method, Function) or method == METHODS.get(method.name):
        return name_of(method)
    shown = repr(method)
    has_options = re.fullmatch(r"[^<].*\(.+\)", shown) and len(shown) <= _LONGEST_LABEL
    return shown if has_options or is_built_in(method) else name_of(method)


def _is_same(one: Method, other: Method) -> bool:
    """The user's own classes are not compared, since their fields may be arrays."""
    return one is other or ((is_built_in(one) or isinstance(one, Function)) and one == other)
