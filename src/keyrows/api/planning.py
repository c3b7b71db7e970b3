"""`plan`: the standard errors to expect, before the rows are paid for."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from keyrows import models
from keyrows.api.notes import Notes
from keyrows.api.open_study import OpenStudy, StudyOptions, places_of
from keyrows.api.options import DataOptions
from keyrows.api.plan_result import Plan
from keyrows.arguments import whole_number
from keyrows.arrays import Floats
from keyrows.engines.blas import serial_blas
from keyrows.errors import OptionError, listing
from keyrows.measuring.error_curve import trace_curve
from keyrows.measuring.pilot import Pilot
from keyrows.measuring.study import Study
from keyrows.methods import MethodLike, name_of, resolve
from keyrows.models.base import Model
from keyrows.sources.text_format import TextFormat

_USUAL_K = (100, 200, 500, 1000, 2000)
_MEANING_OF_SD = {
    "binomial": "√(p(1 − p)) for the probability p that you expect",
    "poisson": "the square root of the mean count that you expect",
    "gamma": "the response's standard deviation over its mean",
}


@serial_blas()
def plan(
    data: Any,
    formula: str | None = None,
    k: int | Iterable[int] | None = None,
    *,
    sd: float | None = None,
    precision: float | Mapping[str, float] | None = None,
    measured: Any = None,
    proxy: str | list[str] | None = None,
    focus: str | list[str] | None = None,
    family: str | Model = "gaussian",
    method: MethodLike = "spread",
    seed: int = 0,
    where: Any = None,
    weights: Any = None,
    sampling_weights: Any = None,
    frequency_weights: Any = None,
    text: TextFormat | None = None,
    threads: int | None = None,
    client: Any = None,
) -> Plan:
    """Forecast each coefficient's standard error, if the k rows that `select` chose were measured.

    Args:
        k: A number of new rows, or a list of them. By default, a few from 100 to 2,000.
        sd: Your guess at the residual standard deviation: how far responses lie from what the
            model, and any proxy, would predict. With `measured`, it is estimated for you.
        precision: The standard error that you want. The plan then finds the k that reaches it.
            One number applies to the `focus`, or with no focus to every slope. A dict gives a
            number for each term that it names.

    The other arguments are those of `select`.
    """
    model, chosen_by = models.resolve(family, None), resolve(method)
    asked, seed = StudyOptions(measured, proxy, focus), whole_number("seed", seed, None)
    asked.require_method(chosen_by)
    if chosen_by.uses_response or model.name == "quantile":
        raise OptionError(
            "plan cannot forecast for a quantile, or for a method that looks at the responses. "
            "Use compare, which measures the error at each k if the responses are known."
        )
    options = DataOptions(
        where=where,
        weights=weights,
        sampling_weights=sampling_weights,
        frequency_weights=frequency_weights,
        text=text,
        threads=threads,
        client=client,
    )
    opened, notes = OpenStudy.of(data, formula, asked, options, model), Notes()
    study = opened.study
    opened.require_same_table()
    ks, wanted = _checked_ks(k, study), _wanted_errors(precision, study)
    sd = _checked_sd(sd, study, notes)
    curve = trace_curve(study, chosen_by, ks, wanted**2, sd, seed)
    notes.extend([str(study.long.where)] if study.long.where else [])
    notes.on_rows(study.long)
    if ks[-1] > curve.k[-1]:
        notes.append(f"Only {curve.k[-1]:,} rows are left, so a larger k measures just those.")

    names = ["Intercept", *study.design.names]
    if unbounded := [names[at] for at in np.flatnonzero(study.unbounded)]:
        notes.doubt(
            f"The measured rows give no finite estimate for {listing(unbounded)} (separation), so "
            "the figures for those are only a guess. Measure another round, and plan again."
        )
    notes.on_aliased([names[at] for at in np.flatnonzero(np.isnan(curve.variances[-1])) if at])
    places = range(0 if study.long.intercept else 1, len(names))
    lines = [(names[at], own, np.sqrt(curve.at(own)[at])) for at in places for own in ks]
    goals = [
        (names[at], wanted[at], curve.needed(at, wanted[at] ** 2), np.sqrt(curve.variances[-1, at]))
        for at in places
        if np.isfinite(wanted[at])
    ]
    needed = pd.DataFrame(goals, columns=["term", "precision", "k", "least_std_error"])
    return Plan(
        table=pd.DataFrame(lines, columns=["term", "k", "std_error"]),
        needed=needed.astype({"k": "Int64"}).set_index("term"),
        formula=str(study.design.formula),
        family=model.name,
        method=name_of(chosen_by),
        sd=sd,
        rows=study.long.counts.usable,
        measured=curve.measured,
        focus=[names[at] for at in study.focus],
        notes=list(notes),
        inputs=opened.inputs,
    )


def _checked_ks(k: Any, study: Study) -> list[int]:
    count, earlier = study.width + study.long.intercept, len(study.earlier)
    if k is None:
        usual = [own for own in _USUAL_K if 2 * count <= own + earlier < study.long.size]
        return usual or [min(2 * count, study.long.size)]
    given = list(k) if isinstance(k, Iterable) and not isinstance(k, str) else [k]
    if not (ks := sorted({whole_number("k", own, 0 if earlier else 1) for own in given})):
        raise OptionError("k is an empty list. Give at least one number of rows, or leave it out.")
    study.require_enough(ks[0])
    return ks


def _wanted_errors(precision: Any, study: Study) -> Floats:
    """The wanted standard error of each coefficient, or infinity if none is wanted."""
    wanted = np.full(study.width + 1, np.inf)
    if isinstance(precision, Mapping):
        for term, error in precision.items():
            wanted[places_of(study.design, term, "precision")] = _positive("precision", error)
    elif precision is not None:
        places = study.focus if len(study.focus) else slice(1 if study.width else 0, None)
        wanted[places] = _positive("precision", precision)
    return wanted


def _checked_sd(sd: Any, study: Study, notes: Notes) -> float | None:
    """The sd to plan with, or None if it is estimated from the measured responses."""
    name = study.model.name
    if Pilot.of(study):
        if sd is not None:
            raise OptionError("sd is estimated from the measured responses, so leave sd out.")
        return None
    if sd is None and name != "gaussian":
        raise OptionError(
            f"Without enough measured responses, a {name} plan needs sd: "
            f"{_MEANING_OF_SD.get(name, 'that of the errors')}."
        )
    if sd is None and len(study.earlier):
        raise OptionError(
            "measured has too few responses, or too few different ones, to estimate the residual "
            "standard deviation. Check that the formula names the response, or give sd."
        )
    if sd is None:
        notes.append(
            "No sd was given, so these figures assume a residual standard deviation of 1. The "
            "standard errors grow in proportion to sd, and the k needed with its square."
        )
    if study.has_proxy:
        notes.append(
            "sd is taken to be the spread that is left after the proxy. The figures leave out the "
            "error that would remain if every row were measured, which matters only if k is a "
            "large share of the rows."
        )
    sd = 1.0 if sd is None else _positive("sd", sd)
    if name == "binomial" and sd > 0.5:
        raise OptionError(f"Under binomial, sd is {_MEANING_OF_SD[name]}, so it is at most 0.5.")
    return sd


def _positive(name: str, value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 < float(value) < np.inf:
        raise OptionError(f"{name} must be a positive number, not {value!r}.")
    return float(value)
