"""A fitted model to and from its JSON file."""

from __future__ import annotations

import json
import math
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from keyrows import limits, models
from keyrows.absorbing.effects import Effects
from keyrows.design.design import Design
from keyrows.design.expressions import Call
from keyrows.design.learning import learned_calls
from keyrows.design.parsing import parse
from keyrows.design.polynomials import Polynomial
from keyrows.design.terms import Term
from keyrows.design.transforms import transform_of
from keyrows.errors import FileError, KeyrowsError, LimitError, OptionError
from keyrows.inference.check import Check
from keyrows.inference.estimate import Estimate
from keyrows.inference.fitted import FittedModel
from keyrows.inference.goodness import Goodness
from keyrows.plain import plain
from keyrows.plane import Plane
from keyrows.reductions.roles import Role
from keyrows.sources.destinations import destination, replacing, require_path
from keyrows.sources.inputs import Inputs
from keyrows.storage import model_schema as schema
from keyrows.storage.worksheet_guard import protect_measurements
from keyrows.table.counts import RowCounts


def to_document(fitted: FittedModel) -> dict[str, Any]:
    design, estimate, check = fitted.design, fitted.estimate, fitted.check
    if len(formula := str(design.formula)) > limits.FORMULA_LENGTH:
        raise LimitError(
            f"Written out, this model's formula is longer than the limit of "
            f"{limits.FORMULA_LENGTH:,} characters, so it could not be loaded. Shorten the names."
        )
    goodness, quantile = fitted.goodness, getattr(fitted.model, "quantile", None)
    if quantile is None and models.FAMILIES.get(fitted.model.name) != fitted.model:
        raise OptionError("Only the models that come with keyrows can be saved.")
    stored = schema.ModelFile(
        format=schema.FORMAT,
        version=schema.VERSION,
        formula=formula,
        family="gaussian" if quantile else fitted.model.name,
        quantile=quantile,
        weights=design.weights.get(Role.PRECISION),
        text_columns=sorted(design.formula.text_columns),
        states=[_state(call, design.states[call]) for call in learned_calls(design.formula)],
        columns=design.names,
        array_width=fitted.array_width,
        estimate=schema.StoredEstimate(
            center=plain(estimate.plane.center),
            coefficients=plain(estimate.plane.coefficients),
            covariance=plain(estimate.covariance),
            kept=plain(estimate.kept),
            unsure=plain(estimate.lacks_error),
            unbounded=plain(estimate.unbounded),
            coefficient_df=plain(estimate.df),
            df=int(estimate.df_resid),
            cov_type=estimate.cov_type,
            clusters=estimate.clusters,
            scale=plain(goodness.scale),
            rows=goodness.rows,
            observations=goodness.observations,
            rsquared=plain(goodness.rsquared),
            deviance=plain(goodness.deviance),
            null_deviance=plain(goodness.null_deviance),
            log_likelihood=plain(goodness.log_likelihood),
            constant=plain(goodness.constant),
        ),
        method=fitted.method,
        rows=schema.StoredRows(fitted.counts.read, fitted.counts.dropped, fitted.counts.where),
        check=schema.StoredCheck(plain(check.excess), plain(check.pvalue)) if check else None,
        notes=fitted.notes,
    )
    if fitted.absorbed:
        terms = [
            schema.StoredEffects(own.labels, plain(own.values), plain(own.slack))
            for own in fitted.absorbed
        ]
        within = plain(goodness.rsquared_within)
        stored.absorbed = schema.StoredAbsorbed(terms, goodness.absorbed_rank, within)
    return msgspec.to_builtins(stored)


def from_document(document: dict[str, Any]) -> FittedModel:
    """The formula is read afresh, under the same rules as a typed one."""
    stored = msgspec.convert(schema.upgraded(document), schema.ModelFile)
    design, figures, check = _design(stored), stored.estimate, stored.check
    if len(figures.center) != len(design.names):
        raise ValueError("its coefficients do not match its columns")
    absorbed = stored.absorbed or schema.StoredAbsorbed([], 0, None)
    return FittedModel(
        design=design,
        model=models.resolve(stored.family, stored.quantile),
        estimate=Estimate(
            plane=Plane(np.array(figures.center, float), np.array(figures.coefficients, float)),
            covariance=np.array(figures.covariance, float),
            kept=np.array(figures.kept),
            lacks_error=np.array(figures.unsure),
            unbounded=np.array(figures.unbounded),
            df=np.nan_to_num(np.array(figures.coefficient_df, float), nan=math.inf),
            df_resid=figures.df,
            cov_type=figures.cov_type,
            clusters=figures.clusters,
        ),
        goodness=Goodness(
            rows=figures.rows,
            observations=figures.observations,
            scale=_number(figures.scale),
            rsquared=_number(figures.rsquared),
            deviance=_number(figures.deviance),
            null_deviance=_number(figures.null_deviance),
            log_likelihood=_number(figures.log_likelihood),
            constant=None if figures.constant is None else np.array(figures.constant, float),
            absorbed_rank=absorbed.rank,
            rsquared_within=_number(absorbed.rsquared_within),
        ),
        method=stored.method,
        counts=RowCounts(stored.rows.read, stored.rows.dropped, stored.rows.where),
        notes=stored.notes,
        array_width=stored.array_width,
        check=Check(_number(check.excess), _number(check.pvalue)) if check else None,
        absorbed=_effects(design.formula.absorbed, absorbed.terms),
    )


def _effects(terms: Sequence[Term], stored: list[schema.StoredEffects]) -> tuple[Effects, ...]:
    if [len(term) for term in terms] != [len(own.levels) for own in stored]:
        raise ValueError("its formula does not match its absorbed factors")
    effects = tuple(
        Effects(
            term,
            own.levels,
            np.array(own.effects, float),
            np.array(own.slack, float) if own.slack else None,
        )
        for term, own in zip(terms, stored, strict=True)
    )
    if not all(own.distinct for own in effects):
        raise ValueError("an absorbed factor's levels are not distinct")
    return effects


def _design(stored: schema.ModelFile) -> Design:
    parsed = parse(stored.formula)
    if parsed.response is None:
        raise ValueError("its formula has no response")
    formula = parsed.expand(parsed.predictors).with_levels(set(stored.text_columns))
    calls = learned_calls(formula)
    if len(calls) != len(stored.states):
        raise ValueError("its formula does not match its states")
    pairs = zip(calls, stored.states, strict=True)
    weights = {} if stored.weights is None else {Role.PRECISION: stored.weights}
    design = Design(formula, {call: _state(call, state) for call, state in pairs}, weights)
    if design.names != stored.columns:
        raise ValueError("its formula does not give its columns")
    return design


def _state(call: Call, state: dict[str, Any]) -> dict[str, Any]:
    """Just what prediction needs, checked."""
    transform = None if call.function == "C" else transform_of(call)  # which applies the limits
    checked = msgspec.to_builtins(msgspec.convert(state, schema.STATES[call.function]))
    if type(transform) is Polynomial and not transform.can_use(checked):
        raise ValueError("a polynomial's state does not suit its degree")
    return checked


def _number(stored: float | None) -> float:
    return math.nan if stored is None else stored


def write(
    fitted: FittedModel, path: str | os.PathLike[str], inputs: Inputs, overwrite: bool
) -> None:
    entries = (
        f" {json.dumps(key)}: {json.dumps(value)}" for key, value in to_document(fitted).items()
    )
    text = "{\n" + ",\n".join(entries) + "\n}\n"
    if destination(path, inputs, overwrite).suffix != ".json" and not overwrite:
        protect_measurements(path)
    with replacing(path, inputs, overwrite) as file:
        file.write(text.encode())


def read(path: str | os.PathLike[str]) -> FittedModel:
    require_path(path)
    try:
        with Path(path).expanduser().open("rb") as file:
            # A table given by mistake may be huge, so look before reading it all.
            document = json.load(file) if b"{" in file.peek(16)[:16] else None
    except OSError as error:
        raise FileError(f"Cannot read {path}: {error.strerror}.") from error
    except (ValueError, RecursionError) as error:
        raise FileError(
            f"{path} is not a keyrows model: it is not valid JSON ({error})."
        ) from error
    if not isinstance(document, dict) or document.get("format") != schema.FORMAT:
        raise FileError(f"{path} is not a keyrows model.")
    if document.get("version") not in range(1, schema.VERSION + 1):
        raise FileError(
            f"{path} has format version {document.get('version')!r}, and this keyrows reads "
            f"versions up to {schema.VERSION}. Upgrade keyrows."
        )
    try:
        return from_document(document)
    except KeyrowsError as error:
        raise type(error)(f"{path}: {error}") from error
    except (msgspec.ValidationError, ValueError) as error:
        raise FileError(f"{path} is a damaged keyrows model: {error}.") from error
