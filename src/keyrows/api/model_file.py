"""A model as JSON. docs/formats.md describes the format; every released version must stay readable."""

from __future__ import annotations

import json
import math
import os
from dataclasses import asdict, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from keyrows.design.accounts import RowCounts
from keyrows.design.design import Design
from keyrows.design.learning import learned_calls
from keyrows.design.parsing import parse
from keyrows.errors import FileError, KeyrowsError
from keyrows.regression.check import Check
from keyrows.regression.estimate import Estimate
from keyrows.sources.writing import replacing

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
    factors = design.formula.factors
    document = {
        "format": FORMAT,
        "version": VERSION,
        "formula": fit.formula,
        "text_columns": [
            f.label for f in factors if getattr(f.node, "arguments", ()) == (f.label,)
        ],
        "states": [design.states[call] for call in learned_calls(design.formula)],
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
    parsed = parse(document["formula"])
    formula = parsed.expand(parsed.predictors).with_levels(set(document["text_columns"]))
    design = Design(formula, dict(zip(learned_calls(formula), document["states"], strict=True)))
    if design.names != document["columns"]:
        raise ValueError("its formula does not give its columns")
    stored, q = document["estimate"], len(design.names) + 1

    def array(name: str, shape: tuple[int, ...], dtype: type = float) -> Any:
        return np.array(stored[name], dtype).reshape(shape)

    estimate = Estimate(
        center=array("center", (q - 1,)),
        coefficients=array("coefficients", (q,)),
        covariance=array("covariance", (q, q)),
        kept=array("kept", (q,), bool),
        unsure=array("unsure", (q,), bool),
        scale=float(array("scale", ())),
        df=int(stored["df"]),
        rows=int(stored["rows"]),
        rsquared=float(array("rsquared", ())),
        cov_type=str(stored["cov_type"]),
    )
    check, rows = document["check"], document["rows"]
    return {
        "design": design,
        "estimate": estimate,
        "method": str(document["method"]),
        "counts": RowCounts(int(rows["read"]), {r: int(n) for r, n in rows["dropped"].items()}),
        "notes": [str(note) for note in document["notes"]],
        "array_width": document["array_width"],
        "check": check and Check(float(check["excess"]), float(check["pvalue"])),
    }


def write(fit: Fit, path: str | os.PathLike[str]) -> None:
    entries = (
        f" {json.dumps(key)}: {json.dumps(value)}" for key, value in to_document(fit).items()
    )
    text = "{\n" + ",\n".join(entries) + "\n}\n"
    with replacing(path, fit._inputs) as file:
        file.write(text.encode())


def read(path: str | os.PathLike[str]) -> dict[str, Any]:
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
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise FileError(f"{path} is a damaged keyrows model: {error}.") from error
