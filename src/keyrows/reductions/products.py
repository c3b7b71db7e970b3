"""A whole matrix times a vector, with its numbers and its factors each taken in their own way."""

import numpy as np

from keyrows.arrays import Floats
from keyrows.reductions import code_kernels
from keyrows.reductions.coded_matrix import AnyMatrix, CodedMatrix
from keyrows.reductions.rules import DISTANCE, LINEAR, Rule
from keyrows.reductions.strip_kernels import add_gradient, add_products, add_squares
from keyrows.reductions.strips import contiguous, layout, vector


def add_scores(x: AnyMatrix, rule: Rule, scores: Floats) -> None:
    """Add each row's LINEAR or DISTANCE score. Unlike a sweep, this judges no row."""
    mode, a, b = rule.mode, vector(rule.a, x.width), vector(rule.b, x.width)
    if vector(scores, x.size) is not scores:
        raise ValueError("The scores must be a contiguous array of float64.")
    if isinstance(x, CodedMatrix):
        table = code_kernels.score_table(x.factors, mode, a, b)
        code_kernels.add_factor_scores(x.factors, mode, table, 0, scores)
        a, b = a[x.coding.numbers], b[x.coding.numbers]
        x = x.numbers
    x = contiguous(x)
    {LINEAR: add_products, DISTANCE: add_squares}[mode](layout(x), 0, a, b, scores)


def column_totals(x: CodedMatrix, center: Floats, weights: Floats) -> Floats:
    """Σ weight (x - center). A row whose weight is zero may hold NaN."""
    center, weights, numbers = vector(center, x.width), vector(weights, x.size), x.coding.numbers
    totals, own, by_level = (
        np.empty(x.width),
        np.zeros(len(numbers)),
        code_kernels.new_level_sums(x.factors),
    )
    add_gradient(layout(x.numbers), 0, center[numbers], weights, own)
    code_kernels.add_level_sums(x.factors, center, 0, weights, by_level)
    code_kernels.column_sums(x.factors, center, by_level, (totals, np.empty(x.width)))
    totals[numbers] = own
    return totals
