"""From what a user wants to test to the matrix of its restrictions."""

from __future__ import annotations

import itertools
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.linalg import null_space, qr

from keyrows.arrays import Floats, Ints
from keyrows.design.design import Design
from keyrows.errors import OptionError, listing, suggestion
from keyrows.inference.estimate import Estimate
from keyrows.layout import INTERCEPT, SLOPES

_STAND_IN = r"_(\d+)_"
_ARITHMETIC = re.compile(rf"{_STAND_IN}|(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?|[-+*/()=\s]")


def restrictions_of(hypothesis: Any, design: Design, estimate: Estimate) -> tuple[Floats, Floats]:
    """Independent rows R, and r, for R β = r. β always has a place for the intercept."""
    if isinstance(hypothesis, str):
        matrix, values = _from_text(hypothesis, design, estimate)
    elif isinstance(hypothesis, list | tuple) and all(isinstance(h, str) for h in hypothesis):
        matrix, values = _from_text(", ".join(hypothesis), design, estimate)
    else:
        matrix, values = _from_numbers(hypothesis, design)
    names = np.array(["Intercept", *design.names], dtype=object)
    used = matrix.any(axis=0)
    for mask, lack in (
        (~estimate.kept | estimate.unbounded, "estimate"),
        (estimate.lacks_error, "standard error"),
    ):
        if (used & mask).any():
            raise OptionError(
                f"Cannot test {listing(list(names[used & mask]))}: there is no {lack}."
            )
    return _independent(matrix, values)


def all_slopes(estimate: Estimate, constant: Floats | None) -> Floats:
    """The restrictions under which every row has the same fitted value, or zero if none could."""
    kept = estimate.kept.copy()
    kept[INTERCEPT] = False
    each = np.eye(len(kept))[kept]
    return each if constant is None else null_space(constant[None, kept]).T @ each


def _from_text(text: str, design: Design, estimate: Estimate) -> tuple[Floats, Floats]:
    columns = named_columns(design)
    spellings = sorted(columns, key=len, reverse=True)
    # Names hold every kind of symbol, so they are found by their spelling before any parsing.
    present = "|".join(re.escape(own) for own in spellings if own in text) or "(?!)"
    pattern = rf"`(?P<ticked>{present})`|(?<![\w.])(?P<bare>{present})(?![\w.(\[:])"
    found: list[str] = []

    def stand_in(match: re.Match[str]) -> str:
        found.append(match["ticked"] or match["bare"])
        return f" _{len(found) - 1}_ "

    rows, values = [], []
    for part in re.sub(pattern, stand_in, text).split(","):
        if alone := re.fullmatch(rf"\s*{_STAND_IN}\s*(?:=\s*0\s*)?", part):
            own = columns[found[int(alone[1])]]
            own = own[estimate.kept[own]] if estimate.kept[own].any() else own
            rows.append(np.eye(len(estimate.kept))[own])
            values.append(np.zeros(len(own)))
            continue
        if stray := _ARITHMETIC.sub(" ", part).split():
            name = part.strip() if len(stray) > 1 or not re.search("[=_]", part) else stray[0]
            name = re.sub(rf" ?{_STAND_IN} ?", lambda match: found[int(match[1])], name)
            raise OptionError(
                f"There is no term or coefficient {name!r}. {suggestion(name, columns)}"
            )
        matrix, value = _equations(part, text, len(found))
        row = np.zeros((len(matrix), len(estimate.kept)))
        for name, factors in zip(found, matrix.T, strict=True):
            if factors.any() and len(columns[name]) > 1:
                example = design.names[columns[name][0] - 1]
                raise OptionError(f"{name} has several coefficients. Name one, like {example}.")
            row[:, columns[name][0]] += factors
        rows.append(row)
        values.append(value)
    return np.vstack(rows), np.concatenate(values)


def named_columns(design: Design) -> dict[str, Ints]:
    """The places in β of each term, with its factors in any order, and of each coefficient."""
    columns = {"Intercept": np.array([INTERCEPT])} if design.formula.intercept else {}
    places = np.arange(len(design.names) + 1)[SLOPES]
    for number, term in enumerate(design.formula.terms):
        own = places[design.term_of_column == number]
        for order in itertools.islice(itertools.permutations(term), 24):
            columns[":".join(factor.label for factor in order)] = own
    return columns | {name: places[[at]] for at, name in enumerate(design.names)}


def _equations(part: str, text: str, count: int) -> tuple[Floats, Floats]:
    from formulaic.errors import FormulaicError
    from formulaic.utils.constraints import LinearConstraints

    # formulaic reads neither exponents nor chains of equalities.
    part = re.sub(
        r"(?<![\w.])[\d.]+[eE][-+]?\d+", lambda m: np.format_float_positional(float(m[0])), part
    )
    sides: Sequence[str] = part.split("=") if "=" in part else [part, "0"]
    differences = [f"({left}) - ({right})" for left, right in itertools.pairwise(sides)]
    try:
        names = [f"_{at}_" for at in range(count)]
        parsed = LinearConstraints.from_spec(", ".join(differences), variable_names=names)
    except (FormulaicError, RuntimeError, ValueError, ZeroDivisionError, KeyError) as error:
        raise OptionError(
            f'Cannot read {text!r} as linear restrictions, such as "a = b, c + 2*d = 1".'
        ) from error
    return np.array(parsed.constraint_matrix, float), np.array(parsed.constraint_values, float)


def _from_numbers(hypothesis: Any, design: Design) -> tuple[Floats, Floats]:
    width = len(design.names) + design.formula.intercept
    paired = isinstance(hypothesis, tuple) and len(hypothesis) == 2 and np.ndim(hypothesis[0]) > 0
    try:
        matrix = np.atleast_2d(np.asarray(hypothesis[0] if paired else hypothesis, float))
        values = np.broadcast_to(np.ravel(hypothesis[1] if paired else 0.0), len(matrix))
        if matrix.shape != (len(values), width) or not np.isfinite([*matrix.flat, *values]).all():
            raise ValueError
    except (TypeError, ValueError):
        raise OptionError(
            f'Give a term, restrictions such as "a = b", or a matrix with {width} columns.'
        ) from None
    return np.pad(matrix, ((0, 0), (not design.formula.intercept, 0))), values.astype(float)


def _independent(matrix: Floats, values: Floats) -> tuple[Floats, Floats]:
    """Without the restrictions that follow from the others."""
    if matrix.any(axis=1).all() and np.count_nonzero(matrix, axis=0).max() == 1:
        return matrix, values  # no two share a coefficient
    rank = np.linalg.matrix_rank(matrix)
    if not rank:
        raise OptionError("The hypothesis names no coefficient.")
    if rank == len(matrix):
        return matrix, values
    if np.linalg.matrix_rank(np.column_stack([matrix, values])) > rank:
        raise OptionError("The restrictions contradict each other.")
    rows = np.sort(qr(matrix.T, mode="r", pivoting=True)[1][:rank])
    return matrix[rows], values[rows]
