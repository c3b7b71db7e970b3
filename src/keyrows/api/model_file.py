"""A model as JSON, as docs/formats.md describes. Every released version must stay readable."""

from __future__ import annotations

import json
import math
import os
from dataclasses import asdict, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from keyrows import limits
from keyrows.design.accounts import RowCounts
from keyrows.design.design import Design
from keyrows.design.expressions import Call
from keyrows.design.learning import learned_calls
from keyrows.design.levels import restore_levels
from keyrows.design.parsing import parse
from keyrows.design.transforms import transform_of
from keyrows.errors import FileError, KeyrowsError, LimitError
from keyrows.regression.check import Check
from keyrows.regression.estimate import Estimate
from keyrows.sources.writing import replacing, require_path

if TYPE_CHECKING:
    from keyrows.api.fit_result import Fit

FORMAT, VERSION = "keyrows model", 1


def plain(value: Any) -> Any:
    """As types that strict JSON has: a number that is not finite becomes None."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def to_document(fit: Fit) -> dict[str, Any]:
    design = fit.design
    if len(fit.formula) > limits.FORMULA_LENGTH:
        raise LimitError(
            f"Written out, this model's formula is longer than the limit of "
            f"{limits.FORMULA_LENGTH:,} characters, so it could not be loaded. Shorten the names."
        )
    document = {
        "format": FORMAT,
        "version": VERSION,
        "formula": fit.formula,
        "text_columns": sorted(design.formula.text_columns),
        "states": [_state(call, design.states[call]) for call in learned_calls(design.formula)],
        "columns": design.names,
        "array_width": fit.array_width,
        "estimate": {own.name: getattr(fit.estimate, own.name) for own in fields(Estimate)},
        "method": fit.method,
        "rows": asdict(fit.counts),
        "check": fit.check and asdict(fit.check),
        "notes": fit.notes,
    }
    return plain(document)


def from_document(document: dict[str, Any]) -> dict[str, Any]:
    """The arguments of Fit. The formula is read afresh, under the same rules as a typed one."""
    design = _design(document)
    check, rows, width = document["check"], document["rows"], document["array_width"]
    return {
        "design": design,
        "estimate": _estimate(document["estimate"], len(design.names) + 1),
        "method": str(document["method"]),
        "counts": RowCounts(int(rows["read"]), {r: int(n) for r, n in rows["dropped"].items()}),
        "notes": [str(note) for note in document["notes"]],
        "array_width": None if width is None else int(width),
        "check": None if check is None else Check(*(_number(check[f.name]) for f in fields(Check))),
    }


def _design(document: dict[str, Any]) -> Design:
    parsed = parse(document["formula"])
    if parsed.response is None:
        raise ValueError("its formula has no response")
    formula = parsed.expand(parsed.predictors).with_levels(set(document["text_columns"]))
    calls, stored = learned_calls(formula), document["states"]
    if len(calls) != len(stored):
        raise ValueError("its formula does not match its states")
    pairs = zip(calls, stored, strict=True)
    design = Design(formula, {call: _state(call, state) for call, state in pairs})
    if design.names != document["columns"]:
        raise ValueError("its formula does not give its columns")
    return design


def _state(call: Call, state: Any) -> dict[str, Any]:
    """Just what prediction needs, checked."""
    return restore_levels(state) if call.function == "C" else transform_of(call).restore(state)


def _estimate(stored: dict[str, Any], q: int) -> Estimate:
    def array(name: str, shape: tuple[int, ...], dtype: type = float) -> Any:
        return np.array(stored[name], dtype).reshape(shape)

    estimate = Estimate(
        center=array("center", (q - 1,)),
        coefficients=array("coefficients", (q,)),
        covariance=array("covariance", (q, q)),
        kept=array("kept", (q,), bool),
        unsure=array("unsure", (q,), bool),
        scale=_number(stored["scale"]),
        df=int(np.int64(stored["df"])),
        rows=int(np.int64(stored["rows"])),
        rsquared=_number(stored["rsquared"]),
        cov_type=str(stored["cov_type"]),
    )
    if not (np.isfinite(estimate.center).all() and np.isfinite(estimate.coefficients).all()):
        raise ValueError("its coefficients are not all numbers")
    # Only a fit with no residual degrees of freedom lacks variances.
    known = np.isfinite(estimate.covariance).all() and 0 <= estimate.scale < math.inf
    if estimate.df < 0 or estimate.scale < 0 or (estimate.df and not known):
        raise ValueError("its variances are not all numbers")
    return estimate


def _number(stored: Any) -> float:
    return math.nan if stored is None else float(stored)


def write(fit: Fit, path: str | os.PathLike[str]) -> None:
    entries = (
        f" {json.dumps(key)}: {json.dumps(value)}" for key, value in to_document(fit).items()
    )
    text = "{\n" + ",\n".join(entries) + "\n}\n"
    with replacing(path, fit._inputs) as file:
        file.write(text.encode())


def read(path: str | os.PathLike[str]) -> dict[str, Any]:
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
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise FileError(f"{path} is not a keyrows model.")
    if document.get("version") != VERSION:
        raise FileError(
            f"{path} has format version {document.get('version')!r}, and this keyrows reads "
            f"version {VERSION}. Upgrade keyrows."
        )
    try:
        return from_document(document)
    except KeyrowsError as error:
        raise type(error)(f"{path}: {error}") from error
    except KeyError as error:
        raise FileError(f"{path} is a damaged keyrows model: it lacks {error}.") from error
    except (IndexError, TypeError, ValueError, AttributeError, OverflowError) as error:
        raise FileError(f"{path} is a damaged keyrows model: {error}.") from error
