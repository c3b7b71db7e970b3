"""`compare`: true time against true error, with the exact fit in the race."""

from __future__ import annotations

import math
import warnings
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from keyrows import models, progress
from keyrows.api.naming import check_terms
from keyrows.api.options import DataOptions
from keyrows.arguments import whole_number
from keyrows.engines.blas import serial_blas
from keyrows.errors import FormulaError, KeyrowsWarning, OptionError
from keyrows.methods import METHODS, OSMAC, RBIS, Method, MethodLike, Uniform, labelled, resolve
from keyrows.models.base import Model
from keyrows.models.glm import GLM
from keyrows.models.least_squares import LeastSquares
from keyrows.models.quantile import Quantile
from keyrows.sources.opening import SharedSource, is_stream, names_files
from keyrows.sources.text_format import TextFormat
from keyrows.studies.comparison_result import RUN_COLUMNS, Comparison
from keyrows.studies.fit_call import FitCall
from keyrows.studies.responses import GAUSSIAN
from keyrows.studies.simulated_tables import drawn, table_of
from keyrows.studies.simulation import Simulation
from keyrows.studies.trials import EXACT, Run, Trial

__all__ = ["Comparison", "compare"]

Methods = MethodLike | Iterable[MethodLike] | Mapping[str, MethodLike] | None


@serial_blas()
def compare(
    data: Any,
    formula: Any = None,
    k: int | Iterable[int] = 1000,
    *,
    family: str | Model | None = None,
    quantile: float | None = None,
    methods: Methods = None,
    repeats: int = 10,
    seed: int = 0,
    precision: float = 0.01,
    efficiency: bool = True,
    main_effects: bool = False,
    where: Any = None,
    weights: Any = None,
    sampling_weights: Any = None,
    frequency_weights: Any = None,
    cov_type: str | None = None,
    clusters: Any = None,
    text: TextFormat | None = None,
    threads: int | None = None,
    client: Any = None,
) -> Comparison:
    """Time and score `fit` with each method and k, beside uniform sampling and the exact fit.

    Args:
        data: Whatever `fit` takes, and then errors are measured from the exact fit. Or a
            `Simulation`: each repeat draws a new table, and errors are measured from the true
            model, if the formula can express it.
        formula: Or the values of the response. A simulation's default is all its terms.
        k: One number of rows, or several.
        family, quantile: The model, as for `fit`. A simulation's default is its own family.
        methods: Names or objects from `keyrows.methods`, or your own functions f(X, k, seed), or a
            dict of any of these by label. The default is all that suit the model.
        repeats: Runs of each method at each k, with the seeds `seed`, `seed` + 1, and so on.
        precision: The excess error for which the advice finds a k. 0.01 is 1%.
        efficiency: False skips D-efficiency, which costs one run of "optimal" a table and k.

    The other arguments are those of `fit`.
    """
    simulation = data if isinstance(data, Simulation) else None
    model = _model(family, quantile, simulation)
    sizes, entrants = _sizes(k), _entrants(methods, model)
    first = whole_number("seed", seed, None)
    seeds = range(first, first + whole_number("repeats", repeats))
    if not isinstance(precision, Real) or not 0 < precision < math.inf:
        raise OptionError(f"precision must be a positive share, such as 0.01, not {precision!r}.")
    options = DataOptions(
        where=where,
        weights=weights,
        sampling_weights=sampling_weights,
        frequency_weights=frequency_weights,
        clusters=clusters,
        text=text,
        threads=threads,
        client=client,
    )
    call = FitCall(data, formula, model, options, main_effects, cov_type)
    if simulation:
        call = replace(call, formula=_formula_for(simulation, call))

    runs: list[Run] = []
    steps = len(seeds) * len(sizes) * len(entrants)
    with warnings.catch_warnings(), progress.task("Comparing methods", steps) as advance:
        warnings.simplefilter("ignore", KeyrowsWarning)  # the table and the notes say it once
        for own_seed, trial in _trials(call, simulation, seeds, efficiency):
            if own_seed == first:
                trial.warm_up(entrants.values(), sizes[0], first)
            for size in sizes:
                for label, method in entrants.items():
                    runs.append(trial.on_sample(label, method, size, own_seed))
                    advance(1)
            runs.append(trial.exact(own_seed))
            facts: dict[str, Any] = {
                "formula": trial.exact_fit.formula,
                "notes": trial.notes,
                "inputs": trial.problem.source.inputs,
                "has_truth": trial.has_truth,
            }
            del trial  # or two simulated tables would be held at once
    return Comparison(
        runs=pd.DataFrame(runs, columns=RUN_COLUMNS),
        methods=entrants,
        precision=float(precision),
        simulation=simulation,
        model=model,
        **facts,
    )


def _trials(
    call: FitCall, simulation: Simulation | None, seeds: range, efficiency: bool
) -> Iterator[tuple[int, Trial]]:
    """Each seed with its table: always the same one, unless it is simulated."""
    if simulation is None:
        check_terms(call.data, call.formula, needs_response=True)
        once = is_stream(call.data)
        files = SharedSource(call.data) if once or names_files(call.data) else None
        trial = Trial(replace(call, data=files) if files else call, seeds[0], efficiency)
        if files and files.source and files.source.parsed and call.options.client is None:
            trial.notes.append("The text was parsed once, and the times leave that out.")
        trial.notes += ["The stream was read once, and the times leave that out."] * once
        yield from ((seed, trial) for seed in seeds)
        return
    for seed in seeds:
        with drawn(own := table_of(simulation, seed)) as data:
            yield seed, Trial(replace(call, data=data), seed, efficiency, own)
        del data


def _model(family: Any, quantile: float | None, simulation: Simulation | None) -> Model:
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


def _formula_for(simulation: Simulation, call: FitCall) -> str:
    options = call.options
    if any(
        w is not None
        for w in (options.weights, options.sampling_weights, options.frequency_weights)
    ):
        raise OptionError("A simulation draws rows of equal weight, and takes no weights.")
    if options.clusters is not None:
        raise OptionError("A simulation draws independent rows, and takes no clusters.")
    if call.formula is None:
        return " + ".join(["y ~ .", *simulation.terms.product_names])
    if not isinstance(call.formula, str):
        raise FormulaError(
            "A simulation draws its own response. Give a formula or nothing, and k=."
        )
    return call.formula


def _sizes(k: Any) -> list[int]:
    given = k if np.iterable(k) and not isinstance(k, str) else [k]
    if not (sizes := sorted({whole_number("k", each) for each in given})):
        raise OptionError("Give at least one k.")
    return sizes


def _suits(method: Method, model: Model) -> bool:
    """Two baselines were each published for one kind of model."""
    if isinstance(method, OSMAC):
        return isinstance(model, GLM)
    return isinstance(model, LeastSquares) or not isinstance(method, RBIS)


def _entrants(methods: Any, model: Model) -> dict[str, Method]:
    """The methods by label, with uniform among them. The exact fit runs in any case."""
    if methods is None:
        return {name: method for name, method in METHODS.items() if _suits(method, model)}
    if isinstance(methods, Mapping):
        entrants = {str(label): resolve(own, str(label)) for label, own in methods.items()}
        if EXACT in entrants or entrants.get("uniform", Uniform()) != Uniform():
            raise OptionError("The labels 'exact' and 'uniform' are kept for the two baselines.")
    else:
        given = methods if np.iterable(methods) and not isinstance(methods, str) else [methods]
        entrants = labelled([resolve(method) for method in given if method != EXACT])
    return entrants | {"uniform": Uniform()}
