"""One subsample's vote: the terms that a lasso chooses on it."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

from keyrows.arrays import Floats, Ints, Mask
from keyrows.errors import OptionError, suggestion
from keyrows.scratch import Scratch
from keyrows.screening.lars import COLLINEAR
from keyrows.screening.lazy_gram import LazyGram
from keyrows.screening.penalty import SMALLEST_RSS, by_bic, by_cross_validation
from keyrows.screening.standardising import standardised

RULES = ("bic", "cv")


class Vote(NamedTuple):
    """Whether each term was chosen, and whether the lasso converged."""

    terms: Mask
    converged: bool


def lasso_vote(
    x: Floats,
    y: Floats,
    weights: Floats | None,
    term_of_column: Ints,
    forced_terms: Sequence[int] | Ints | Mask,
    rule: str,
    intercept: bool = True,
    scratch: Scratch | None = None,
) -> Vote:
    """Choose terms by minimising ½ Σᵢ wᵢ(yᵢ − β₀ − xᵢᵀβ)² + λ Σⱼ sdⱼ·|βⱼ|.

    Terms are numbered from 0, and `forced_terms` gives numbers or a mask. Those terms are not
    penalised, and are always chosen. `rule` chooses λ, by "bic" or "cv". Without an intercept,
    sdⱼ is measured about zero.

    Copies of a column are chosen together, so the order of the columns does not matter. A term
    of several columns has several chances to enter, so it must also pass a test that allows for
    their number.
    """
    if rule not in RULES:
        raise OptionError(f"Unknown penalty rule {rule!r}. {suggestion(str(rule), RULES)}")
    widths = np.bincount(term_of_column)
    terms = np.zeros(len(widths), dtype=bool)
    if len(forced_terms):
        terms[np.asarray(forced_terms)] = True
    forced = terms[term_of_column]

    scratch = scratch or Scratch()
    columns, rows = standardised(x, y, weights, intercept, scratch), len(y)
    if forced.any():
        columns = _without_forced(columns, forced)
    gram = LazyGram(columns, scratch.array("gram", len(columns), len(columns)))
    if rule == "bic":
        solution = by_bic(gram, rows)
    else:
        solution = by_cross_validation(columns[:, :rows].T, gram.whole())

    chosen = np.flatnonzero(solution.support(gram))
    term_of_chosen = term_of_column[~forced][chosen]
    terms[term_of_chosen] = True
    terms[_chosen_by_luck(gram, rows, chosen, term_of_chosen, widths)] = False
    return Vote(terms, solution.converged)


def _without_forced(columns: Floats, forced: Mask) -> Floats:
    """The other columns' residuals from the forced ones, which leaves the same lasso to solve."""
    kept, rest = columns[:-1][forced], columns[np.append(~forced, True)]
    directions, lengths, _ = np.linalg.svd(kept.T, full_matrices=False)
    basis = directions[:, lengths**2 > COLLINEAR]
    rest -= (rest @ basis) @ basis.T
    return rest


def _chosen_by_luck(
    gram: LazyGram, rows: int, chosen: Ints, term_of_chosen: Ints, widths: Ints
) -> list[int]:
    """The terms of several columns whose chosen ones explain no more than the luckiest would.

    Refit the chosen columns. If a of a term's m columns are among them, the p-value of their Wald
    statistic, times C(m, a), must reach the level at which BIC admits one column: P(χ²₁ > log n).
    """
    wide_terms = sorted(set(term_of_chosen[widths[term_of_chosen] > 1].tolist()))
    if not wide_terms:
        return []
    products = gram.rows(np.append(chosen, -1))
    inverse, with_y = _pseudo_inverse(products[:-1, chosen]), products[-1, chosen]
    refit = inverse @ with_y
    rss = max(products[-1, -1] - refit @ with_y, SMALLEST_RSS)
    variance = rss / max(1, rows - len(chosen) - 1)
    level = chdtrc(1, math.log(rows))

    def is_luck(term: int) -> bool:
        own = np.flatnonzero(term_of_chosen == term)
        wald = refit[own] @ _pseudo_inverse(inverse[np.ix_(own, own)]) @ refit[own] / variance
        return chdtrc(len(own), wald) > level * (1 / math.comb(widths[term], len(own)))

    return [term for term in wide_terms if is_luck(term)]


def _pseudo_inverse(matrix: Floats) -> Floats:
    return np.asarray(np.linalg.pinv(matrix, rtol=SMALLEST_RSS, hermitian=True), np.float64)
