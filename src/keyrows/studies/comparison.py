"""`compare`: the error and the time of each method, beside those of the exact fit."""

from __future__ import annotations

import math
import warnings
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from numbers import Real
from typing import Any

from keyrows import progress
from keyrows.api.naming import check_terms
from keyrows.api.options import DataOptions
from keyrows.arguments import whole_number
from keyrows.engines.blas import serial_blas
from keyrows.errors import KeyrowsWarning, OptionError
from keyrows.methods import MethodLike
from keyrows.models.base import Model
from keyrows.sources.opening import SharedSource, is_stream, names_files
from keyrows.sources.text_format import TextFormat
from keyrows.studies.comparing.arguments import (
    checked_model,
    checked_sizes,
    labelled_methods,
    simulated_formula,
)
from keyrows.studies.comparing.fit_call import FitCall
from keyrows.studies.comparing.result import Comparison
from keyrows.studies.comparing.simulated_tables import drawn, table_of
from keyrows.studies.comparing.trials import Run, Trial, runs_table
from keyrows.studies.simulation import Simulation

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
    """Measure the error and the time of `fit` with each method and k.

    Uniform sampling and the exact fit, which uses all rows, always take part. The main measure is
    the excess error: the share by which a fit's loss exceeds that of the exact fit or true model.

    Args:
        data: Whatever `fit` takes, and then errors are measured from the exact fit. Or a
            `Simulation`: each repeat draws a new table, and errors are measured from the true
            model, if the formula can express it.
        formula: As for `fit`. For a simulation, the default has every column and interaction.
        k: One number of rows, or several.
        family, quantile: The model, as for `fit`. A simulation's default is its own family.
        methods: Names or objects from `keyrows.methods`, or your own functions f(X, k, seed), or a
            dict of any of these by label. The default is all that suit the model.
        repeats: Runs of each method at each k, with the seeds `seed`, `seed` + 1, and so on.
        precision: The excess error for which the advice finds a k. 0.01 is 1%.
        efficiency: False skips D-efficiency, which costs a run of "optimal" for each table and k.

    The other arguments are those of `fit`.
    """
    simulation = data if isinstance(data, Simulation) else None
    model = checked_model(family, quantile, simulation)
    sizes, entrants = checked_sizes(k), labelled_methods(methods, model)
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
        call = replace(call, formula=simulated_formula(simulation, call))

    runs: list[Run] = []
    weighted: set[str] = set()
    steps = len(seeds) * len(sizes) * len(entrants)
    with warnings.catch_warnings(), progress.task("Comparing methods", steps) as advance:
        warnings.simplefilter("ignore", KeyrowsWarning)  # the result's notes say each thing once
        for own_seed, trial in _trials(call, simulation, seeds, efficiency):
            if own_seed == first:
                trial.warm_up(entrants.values(), sizes[0], first)
            for size in sizes:
                for label, method in entrants.items():
                    runs.append(trial.on_sample(label, method, size, own_seed))
                    advance(1)
            runs.append(trial.exact(own_seed))
            weighted |= trial.weighted
            facts: dict[str, Any] = {
                "formula": trial.exact_fit.formula,
                "notes": trial.notes,
                "inputs": trial.problem.source.inputs,
                "has_truth": trial.has_truth,
            }
            del trial  # or two simulated tables would be held at once
    return Comparison(
        runs=runs_table(runs),
        methods=entrants,
        weighted=frozenset(weighted),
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
        trial = _trial_on_data(call, seeds[0], efficiency)
        yield from ((seed, trial) for seed in seeds)
        return
    for seed in seeds:
        with drawn(own := table_of(simulation, seed)) as data:
            yield seed, Trial(replace(call, data=data), seed, efficiency, own)
        del data


def _trial_on_data(call: FitCall, seed: int, efficiency: bool) -> Trial:
    """All runs share one opening of the data, so text is parsed and a stream is read only once."""
    streamed = is_stream(call.data)
    if not (streamed or names_files(call.data)):
        return Trial(call, seed, efficiency)
    shared = SharedSource(call.data)
    trial = Trial(replace(call, data=shared), seed, efficiency)
    if shared.source and shared.source.parsed and call.options.client is None:
        trial.notes.append("The text was parsed once, and the times leave that out.")
    if streamed:
        trial.notes.append("The stream was read once, and the times leave that out.")
    return trial
