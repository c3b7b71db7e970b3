"""What a comparison's table means for someone who has to choose."""

import math
from typing import Any

import numpy as np
import pandas as pd

from keyrows.methods import Method

EXACT = "exact"


def advise(table: pd.DataFrame, methods: dict[str, Method], precision: float) -> list[str]:
    exact = table[table.method == EXACT].iloc[0]
    sampled = table.assign(failed=table.lost_rank + table.separated)[table.k < exact.k]
    if sampled.empty:
        return [f"Every k is at least the {exact.k:,} usable rows, so every fit is the exact one."]
    if sampled.excess_error.isna().all():
        return ["The model leaves no error, so any rows of full rank give the exact fit."]
    biased = [label for label, method in methods.items() if method.biased]
    informed = [label for label, method in methods.items() if method.uses_response]
    random = [label for label, method in methods.items() if method.random]
    fair = sampled[~sampled.method.isin(biased)].sort_values(["failed", "excess_error"])
    largest = fair[fair.k == fair.k.max()]
    sentences = [
        _best(largest),
        _smallest_k(fair, largest[largest.method.isin(random)].iloc[0], exact, precision),
        _against_exact(largest.iloc[0], exact),
    ]
    if largest.method.isin(informed).any():
        sentences.append(_without_responses(largest, informed))
    if lost := _names(sampled[sampled.lost_rank > 0]):
        sentences.append(
            f"Rank was lost by {lost}. fit refuses such rows; here they are scored by the "
            "minimum-norm fit."
        )
    if separated := _names(sampled[sampled.separated > 0]):
        sentences.append(
            f"Some samples of {separated} were separated. fit refuses such "
            "rows; here they are scored by a fit with a small ridge."
        )
    if failed := _names(sampled[sampled.failed_check > 0.5]):
        sentences.append(
            f"The fit check failed for {failed}: the model is not true at the extremes."
        )
    if biased:
        sentences.append(
            f"Not ranked, because choosing on the response is biased: {', '.join(biased)}."
        )
    return sentences


def percent(share: float) -> str:
    value = 100 * share
    return f"{value:,.0f}%" if 100 <= value < 1e7 else f"{value:.3g}%"


def duration(seconds: float) -> str:
    return f"{seconds:,.1f} s" if seconds >= 1 else f"{1000 * seconds:.3g} ms"


def _best(ranked: pd.DataFrame) -> str:
    best, others = ranked.iloc[0], ranked.iloc[1:]
    passed_over = others[others.excess_error < best.excess_error]
    soundness = "keep rank" if passed_over.lost_rank.any() else "avoid separation"
    among = f" of those that {soundness} most often" if len(passed_over) else ""
    sentence = (
        f"At k = {best.k:,}, the best method{among} is {best.method}, with an excess error of "
        f"{percent(best.excess_error)}"
    )
    for error in others[others.method == "uniform"].excess_error:
        sentence += f" against uniform's {percent(error)}"
    # A method with rare disasters has a large standard error, which must not make it a rival.
    margin = np.minimum(
        2 * np.hypot(others.excess_error_se, best.excess_error_se), best.excess_error
    )
    close = _names(others[(others.excess_error - best.excess_error).abs() <= margin])
    return f"{sentence}. Too close to tell from it: {close}." if close else f"{sentence}."


def _smallest_k(fair: pd.DataFrame, best_random: Any, exact: Any, precision: float) -> str:
    goal = f"an excess error of {percent(precision)}"
    enough = fair[(fair.excess_error <= precision) & (fair.failed == 0)]
    if len(enough):
        first = enough.loc[enough.k.idxmin()]
        return f"The smallest k tried that reaches {goal} is {first.k:,}, with {first.method}."
    if exact.excess_error >= precision:
        return f"No k reaches {goal}: even the exact fit has {percent(exact.excess_error)}."
    if best_random.failed:
        soundness = "keeps rank" if best_random.lost_rank else "avoids separation"
        return f"No k tried reaches {goal} and {soundness}. Try a larger one."
    if not math.isfinite(best_random.excess_error):
        return f"No k tried reaches {goal}, and some predictions overflow. Try a larger one."
    # A probability sample's error, beyond that of the exact fit, falls roughly as 1/k.
    ratio = (best_random.excess_error - exact.excess_error) / (precision - exact.excess_error)
    needed = best_random.k * ratio
    step = 10 ** max(int(math.log10(needed)) - 1, 0)
    amount = f"about {math.ceil(needed / step) * step:,}" if needed < exact.k else "nearly all the"
    return (
        f"No k tried reaches {goal}. If the error falls as 1/k, {best_random.method} needs "
        f"{amount} rows."
    )


def _without_responses(ranked: pd.DataFrame, informed: list[str]) -> str:
    """What to do if responses are costly, which rules out the methods that choose by them."""
    needy = ranked.method.isin(informed)
    sentence = f"Every row's response must be known to choose rows by {_names(ranked[needy])}."
    if not needy.iloc[0]:
        return sentence
    best = ranked[~needy].iloc[0]
    return f"{sentence} The best of the others is {best.method}, with {percent(best.excess_error)}."


def _against_exact(best: Any, exact: Any) -> str:
    times = f"{duration(exact.seconds)} against {duration(best.seconds)} for {best.method}"
    if exact.seconds <= best.seconds:
        return f"The exact fit is cheaper: {times}. If every row has its response, use them all."
    if exact.seconds <= 2 * best.seconds:
        return (
            f"The exact fit costs little more: {times}. It is the better buy, given all responses."
        )
    return f"The exact fit takes {exact.seconds / best.seconds:.1f} times as long: {times}."


def _names(rows: pd.DataFrame) -> str:
    return ", ".join(rows.method.unique())
