"""The sentences under a comparison: the best method, the k it needs, and any cautions."""

import math
from collections.abc import Set
from typing import Any

import numpy as np
import pandas as pd

from keyrows.api.runs import EXACT, REFUSALS
from keyrows.methods import Method
from keyrows.studies.comparing.summary import percent

_MANY_MORE_ROWS = 1.05  # than k, which gives a method an unfair lead

# For each reason why `fit` refuses rows: what sound samples do, and what to say of the others.
_SOUND = {
    "lost_rank": "keep rank",
    "separated": "avoid separation",
    "one_cluster": "span several clusters",
}
_REFUSED = {
    "lost_rank": "Some samples of {} lost rank: they cannot estimate every term. fit refuses such "
    "rows; here they are scored by the minimum-norm fit.",
    "separated": "Some samples of {} were separated: they give a term no finite estimate. fit "
    "refuses such rows; here they are scored by a fit with a small ridge penalty.",
    "one_cluster": "Some samples of {} lay in a single cluster. fit refuses such rows, since they "
    "give no standard errors; here their coefficients are scored as usual.",
}


def advise(
    table: pd.DataFrame, methods: dict[str, Method], weighted: Set[str], precision: float
) -> list[str]:
    """`weighted` has the labels of the methods that drew probability samples."""
    exact = table[table.method == EXACT].iloc[0]
    sampled = table.assign(failed=table[REFUSALS].sum(axis=1))[table.k < exact.k]
    if sampled.empty:
        return [f"Every k is at least the {exact.k:,} usable rows, so every fit is the exact one."]
    if sampled.excess_error.isna().all():
        return ["The model leaves no error, so any rows of full rank give the exact fit."]
    biased = [label for label, own in methods.items() if own.biased and label not in weighted]
    informed = [label for label, method in methods.items() if method.uses_response]
    unbiased = sampled[~sampled.method.isin(biased)].sort_values(["failed", "excess_error"])
    largest = unbiased[unbiased.k == unbiased.k.max()]
    sentences = [
        _best(largest),
        _smallest_k(unbiased, largest[largest.method.isin(weighted)].iloc[0], exact, precision),
        _against_exact(largest.iloc[0], exact),
    ]
    if largest.method.isin(informed).any():
        sentences.append(_without_responses(largest, informed))
    for reason, sentence in _REFUSED.items():
        if refused := _names(sampled[sampled[reason] > 0]):
            sentences.append(sentence.format(refused))
    if failed := _names(sampled[sampled.failed_check > 0.5]):
        sentences.append(
            f"The fit check failed for {failed}: the model is not true at the extremes."
        )
    if biased:
        sentences.append(
            f"Not ranked, because choosing on the response is biased: {', '.join(biased)}."
        )
    return sentences


def _duration(seconds: float) -> str:
    return f"{seconds:,.1f} s" if seconds >= 1 else f"{1000 * seconds:.3g} ms"


def _best(ranked: pd.DataFrame) -> str:
    """Name the first method, and those that are within two standard errors of it."""
    best, others = ranked.iloc[0], ranked.iloc[1:]
    passed_over = others[others.excess_error < best.excess_error]
    among = f" of those that {_soundness(passed_over.max())} most often" if len(passed_over) else ""
    sentence = (
        f"At k = {best.k:,}, the best method{among} is {best.method}, with an excess error of "
        f"{percent(best.excess_error)}"
    )
    for error in others[others.method == "uniform"].excess_error:
        sentence += f" against uniform's {percent(error)}"
    if best.rows > _MANY_MORE_ROWS * best.k:
        sentence += f", though it used {best.rows:,.0f} rows"
    # Rare, huge errors give a method a large standard error. The cap keeps that from being a tie.
    margin = np.minimum(
        2 * np.hypot(others.excess_error_se, best.excess_error_se), best.excess_error
    )
    close = _names(others[(others.excess_error - best.excess_error).abs() <= margin])
    return f"{sentence}. Too close to tell from it: {close}." if close else f"{sentence}."


def _smallest_k(unbiased: pd.DataFrame, best_random: Any, exact: Any, precision: float) -> str:
    """Name a k that reached the precision, or else extrapolate from the best random sample."""
    goal = f"an excess error of {percent(precision)}"
    enough = unbiased[(unbiased.excess_error <= precision) & (unbiased.failed == 0)]
    if len(enough):
        first = enough.loc[enough.k.idxmin()]
        return f"The smallest k tried that reaches {goal} is {first.k:,}, with {first.method}."
    if exact.excess_error >= precision:
        return f"No k reaches {goal}: even the exact fit has {percent(exact.excess_error)}."
    if best_random.failed:
        soundness = _soundness(best_random)
        return f"No k tried reaches {goal} with samples that {soundness}. Try a larger one."
    if not math.isfinite(best_random.excess_error):
        return f"No k tried reaches {goal}, and some predictions overflow. Try a larger one."
    needed = _rows_needed(best_random, exact, precision)
    step = 10 ** max(int(math.log10(needed)) - 1, 0)
    needed = math.ceil(round(needed / step, 6)) * step
    amount = f"about {needed:,}" if needed < exact.k else "nearly all the"
    return f"No k tried reaches {goal}. By extrapolation, {best_random.method} needs {amount} rows."


def _rows_needed(tried: Any, exact: Any, precision: float) -> float:
    """The k at which a random sample's excess error falls to `precision`.

    Its error beyond the exact fit's is proportional to 1/k - 1/n, as the variance of a sample's
    mean is. With replacement, which shows as fewer than k distinct rows, the term 1/n is absent.
    """
    finite = 0.0 if tried.rows < tried.k else 1 / exact.k
    share = (precision - exact.excess_error) / (tried.excess_error - exact.excess_error)
    return float(1 / (finite + share * (1 / tried.k - finite)))


def _soundness(shares: Any) -> str:
    return next(words for reason, words in _SOUND.items() if shares[reason])


def _without_responses(ranked: pd.DataFrame, informed: list[str]) -> str:
    """What to do if responses are costly, which rules out the methods that choose by them."""
    by_response = ranked.method.isin(informed)
    sentence = (
        f"Every row's response must be known to choose rows by {_names(ranked[by_response])}."
    )
    if not by_response.iloc[0]:
        return sentence
    best = ranked[~by_response].iloc[0]
    return f"{sentence} The best of the others is {best.method}, with {percent(best.excess_error)}."


def _against_exact(best: Any, exact: Any) -> str:
    times = f"{_duration(exact.seconds)} against {_duration(best.seconds)} for {best.method}"
    if exact.seconds <= best.seconds:
        return f"The exact fit is cheaper: {times}. If every row has its response, use them all."
    if exact.seconds <= 2 * best.seconds:
        return (
            f"The exact fit costs little more: {times}. If every row has its response, prefer it."
        )
    return f"The exact fit takes {exact.seconds / best.seconds:.1f} times as long: {times}."


def _names(rows: pd.DataFrame) -> str:
    return ", ".join(rows.method.unique())
