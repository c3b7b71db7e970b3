"""The parts of a study: experiments that give runs, and the figures and tables made of them."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import TYPE_CHECKING, Any

import pandas as pd

from keyrows.api import plots
from keyrows.api.runs import averaged

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class Experiment:
    """A setting is one combination of the grid's values. `measure` gives its table of runs."""

    name: str
    measure: Callable[..., pd.DataFrame]
    grid: Mapping[str, Sequence[Any]]

    @property
    def settings(self) -> list[dict[str, Any]]:
        return [dict(zip(self.grid, each, strict=True)) for each in product(*self.grid.values())]


@dataclass(frozen=True)
class Exhibit:
    """Numbers that are made from an experiment's runs. With `draw` it is a figure, else a table."""

    name: str
    caption: str
    experiment: Experiment
    tabulate: Callable[[pd.DataFrame], pd.DataFrame]
    draw: Callable[[pd.DataFrame], Figure] | None = None


@dataclass(frozen=True)
class Study:
    title: str
    remarks: Sequence[str]
    exhibits: Sequence[Exhibit]

    @property
    def experiments(self) -> list[Experiment]:
        return list({each.experiment.name: each.experiment for each in self.exhibits}.values())


def figure(
    name: str,
    caption: str,
    experiment: Experiment,
    measures: str | Sequence[str],
    x: str = "n",
) -> Exhibit:
    """Means of `compare`'s measures against `x`: a panel for each distribution and measure."""
    measures = [measures] if isinstance(measures, str) else measures
    keys = ["distribution", "method", x]

    def tabulate(runs: pd.DataFrame) -> pd.DataFrame:
        errors = [f"{measure}_se" for measure in measures]
        return averaged(runs, keys).filter(dict.fromkeys([*keys, *measures, *errors, "lost_rank"]))

    return Exhibit(name, caption, experiment, tabulate, partial(by_distribution, x, measures))


def by_distribution(
    x: str, measures: Sequence[str], table: pd.DataFrame, lines: str = "method"
) -> Figure:
    groups = table.groupby("distribution", sort=False)
    return plots.curves(
        [plots.Panel(own, x, y, title, lines) for y in measures for title, own in groups]
    )
