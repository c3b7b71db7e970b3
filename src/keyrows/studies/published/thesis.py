"""Zheng (2017): Figures 2.1 to 2.13, Tables 2.1 and 2.2, and Tables 3.1 to 3.3."""

from dataclasses import dataclass, replace
from functools import partial

from keyrows.studies.published import determinants, variable_choice
from keyrows.studies.published import thesis_runs as runs
from keyrows.studies.published.study import Exhibit, Experiment, Study, figure
from keyrows.studies.published.timing import TIMING_REMARK

CASES = ("normal", "t2", "lognormal", "mixture")
_ALL_FOUR = ("slope_error", "intercept_error", "prediction_error", "log_det")


@dataclass(frozen=True)
class Size:
    rows: tuple[int, ...]
    repeats: int
    robustness_repeats: int
    timed_rows: tuple[int, ...]
    screened_rows: int
    false_variables: tuple[int, ...]

    @property
    def screening_repeats(self) -> int:
        """A tenth of `repeats`, since each takes a cross-validated lasso on all rows."""
        return max(1, self.repeats // 10)


QUICK = Size(
    rows=(5000, 10_000, 100_000),
    repeats=10,
    robustness_repeats=3,
    timed_rows=(5000, 50_000),
    screened_rows=10_000,
    false_variables=(100, 500),
)
FULL = Size(
    rows=(5000, 10_000, 100_000, 1_000_000),
    repeats=100,
    robustness_repeats=100,
    timed_rows=(5000, 50_000, 500_000),
    screened_rows=100_000,
    false_variables=(100, 500, 1000),
)


def study(full: bool, seed: int, repeats: int | None = None) -> Study:
    size = FULL if full else QUICK
    if repeats:
        size = replace(size, repeats=repeats, robustness_repeats=repeats)
    remarks = [
        "Unless a caption says otherwise: 50 predictors of correlation 0.5, coefficients of 1, "
        "errors of variance 9, and k = 1,000. Uniform sampling is added to the thesis's methods.",
        f"A point is the mean of {size.repeats} tables in Figures 2.1 to 2.6, and comes from "
        f"{size.robustness_repeats} tables in the others. A bar is one standard error each way.",
        TIMING_REMARK,
    ]
    parts = (_convergence, _times, _correlation, _wrong_models, _variables)
    return Study(
        "SSDA and variable selection by votes (Zheng 2017), measured with keyrows",
        remarks,
        [exhibit for part in parts for exhibit in part(size, seed)],
    )


def _convergence(size: Size, seed: int) -> list[Exhibit]:
    measure = partial(runs.true_model, repeats=size.repeats, seed=seed)
    main = Experiment("convergence", measure, {"distribution": CASES, "n": size.rows})
    normal = {"distribution": ["normal"], "n": size.rows}
    apart = Experiment("uncorrelated", measure, normal | {"correlation": [0.0]})
    close = Experiment("correlated", measure, normal | {"correlation": [0.9]})
    return [
        figure("Figure 2.1", "The slopes' error as n grows and k stays.", main, "slope_error"),
        figure("Figure 2.2", "The error of the intercept.", main, "intercept_error"),
        figure("Figure 2.3", "The error on 5,000 new rows.", main, "prediction_error"),
        figure("Figure 2.4", "The information in the chosen rows.", main, "log_det"),
        figure("Figure 2.5", "All four measures with no correlation.", apart, _ALL_FOUR),
        figure("Figure 2.6", "All four measures with correlation 0.9.", close, _ALL_FOUR),
    ]


def _times(size: Size, seed: int) -> list[Exhibit]:
    timed = partial(runs.timed, repeats=size.repeats, seed=seed)
    by_n = Experiment("time-by-n", timed, {"n": size.timed_rows, "p": [500]})
    by_p = Experiment("time-by-p", timed, {"n": size.timed_rows[-1:], "p": [10, 100, 500]})
    return [
        Exhibit("Table 2.1", "Milliseconds for a whole fit, by n.", by_n, runs.time_quartiles),
        Exhibit("Table 2.2", "Milliseconds for a whole fit, by p.", by_p, runs.time_quartiles),
    ]


def _correlation(size: Size, seed: int) -> list[Exhibit]:
    experiment = Experiment(
        "determinants",
        partial(determinants.ratios, repeats=size.robustness_repeats, seed=seed),
        {"distribution": CASES, "correlation": (0.0, 0.25, 0.5, 0.75, 0.9), "n": size.rows},
    )
    return [
        Exhibit(
            name,
            f"The median determinant of {method}'s rows, over the lesser of the whole table's and "
            "the bound from the columns' ranges.",
            experiment,
            partial(determinants.median_ratios, method),
            determinants.draw_ratios,
        )
        for name, method in (("Figure 2.7", "ssda"), ("Figure 2.8", "iboss"))
    ]


def _wrong_models(size: Size, seed: int) -> list[Exhibit]:
    def experiment(name: str, measure: runs.Measure, cases: tuple[str, ...]) -> Experiment:
        repeated = partial(measure, repeats=size.robustness_repeats, seed=seed)
        return Experiment(name, repeated, {"distribution": cases, "n": size.rows})

    some = experiment("some-products", runs.some_products, CASES[:1])
    pairs = experiment("all-pairs", runs.all_pairs, CASES)
    omitted = experiment("omitted-variable", runs.omitted_variable, CASES[:3])
    false = experiment("false-variables", runs.false_variables, CASES[:3])
    blind = "Rows are chosen on the main effects alone."
    return [
        figure("Figure 2.9", f"20 predictors and 30 products. {blind}", some, _ALL_FOUR[:2]),
        figure("Figure 2.10", f"10 predictors and all pairs. {blind}", pairs, "slope_error"),
        figure("Figure 2.11", "The intercept of the same model.", pairs, "intercept_error"),
        figure("Figure 2.12", "One true variable is left out.", omitted, "prediction_error"),
        figure("Figure 2.13", "200 false variables are put in.", false, "prediction_error"),
    ]


def _variables(size: Size, seed: int) -> list[Exhibit]:
    count = partial(
        variable_choice.mistakes, n=size.screened_rows, repeats=size.screening_repeats, seed=seed
    )
    grid = {"distribution": ("t2", "normal"), "false_variables": size.false_variables}
    structures = {
        "independent": "no correlation",
        "equicorrelated": "correlation 0.8",
        "autoregressive": "correlation 0.8^|i − j|",
    }
    return [
        Exhibit(
            f"Table 3.{number}",
            f"True variables missed (of 50) and false ones kept, with {words}: means of "
            f"{size.screening_repeats} table(s) of {size.screened_rows:,} rows.",
            Experiment(f"variables-{covariance}", count, grid | {"covariance": [covariance]}),
            variable_choice.mean_mistakes,
        )
        for number, (covariance, words) in enumerate(structures.items(), 1)
    ]
