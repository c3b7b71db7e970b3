"""Puts the terms' columns side by side, and decides which factors stay codes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import accumulate

import numpy as np

from keyrows.arrays import Array, Floats
from keyrows.design.evaluation import Evaluator
from keyrows.design.expressions import Node
from keyrows.design.products import Numeric, Product
from keyrows.reductions.coded_matrix import AnyMatrix, CodedMatrix, Coding
from keyrows.reductions.matrix import Matrix

_FEWEST_LEVELS = 4  # a term with fewer dummies is quicker to multiply when it is written out
_LEAST_SHARE = 1 / 8  # the same holds for all dummies, if they are a smaller share of the columns
_FEW_FACTORS = 4  # among so few, a small one beside large ones is as quick as codes, in less memory
_CODE_SIZE = 1 / 4  # a code takes 2 bytes, and a number 8


class Assembly:
    def __init__(self, products: Sequence[Product]) -> None:
        self.products, self.stays_coded = products, _worth_coding(products)
        *starts, width = accumulate((product.width for product in products), initial=0)
        factors, self.coded_columns = [], np.zeros(width, bool)
        for product, start, coded in zip(products, starts, self.stays_coded, strict=True):
            if coded:
                factors += list(start + product.columns_by_level())
                self.coded_columns[start : start + product.width] = True
        self.coding = Coding(width, np.flatnonzero(~self.coded_columns), factors)

    def new_cells(self, in_place: Callable[[Node], bool]) -> float:
        """How many floats' worth of memory a row takes. A column that is `in_place` takes none."""
        cells = 0.0
        for product, stays_coded in zip(self.products, self.stays_coded, strict=True):
            if stays_coded:
                multiplied = any(isinstance(part, Numeric) for part in product.parts)
                cells += product.width // product.levels * (_CODE_SIZE + multiplied)
            elif isinstance(only := product.parts[0], Numeric) and len(product.parts) == 1:
                cells += product.width * (not in_place(only.node))
            else:
                cells += product.width
        return cells

    def matrix(self, evaluator: Evaluator) -> AnyMatrix:
        numbers: list[Floats] = []
        coded: list[tuple[Array, Floats | None]] = []
        for product, stays_coded in zip(self.products, self.stays_coded, strict=True):
            if stays_coded:
                coded += product.codes(evaluator)
            else:
                numbers.append(product.columns(evaluator))
        dense = Matrix.stack(numbers, evaluator.batch.size)
        return CodedMatrix.of(self.coding, dense, *zip(*coded, strict=True)) if coded else dense


def _worth_coding(products: Sequence[Product]) -> list[bool]:
    coded = [own.levels >= _FEWEST_LEVELS for own in products]
    dummies = sum(own.width for own, stays in zip(products, coded, strict=True) if stays)
    enough = dummies >= _LEAST_SHARE * sum(own.width for own in products)
    if sum(own.levels > 0 for own in products) <= _FEW_FACTORS:
        coded = [own.levels > 0 for own in products]
    return [stays and enough for stays in coded]
