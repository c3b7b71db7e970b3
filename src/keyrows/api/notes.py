"""What a result has to say for itself."""

import numpy as np

from keyrows.api.problem import WEIGHT, Problem
from keyrows.design.accounts import missing
from keyrows.design.expressions import columns_of
from keyrows.design.table import Table
from keyrows.errors import DataError, listing, warn
from keyrows.linalg import DOUBTFUL
from keyrows.methods import METHODS
from keyrows.regression.estimate import Estimate

BIASED = "rbis chose these rows by their responses, so the estimates and their errors are biased."


class Notes(list[str]):
    """Sentences for the summary. A doubt is also a warning."""

    def doubt(self, message: str) -> None:
        self.append(message)
        warn(message)

    def on_estimate(self, estimate: Estimate, fitted: Table) -> None:
        """Name the terms that have no figure, or no sound one."""
        names = np.array(["Intercept", *fitted.design.names], dtype=object)
        if aliased := names[1:][~estimate.kept[1:]].tolist():
            self.doubt(
                f"No estimate for {listing(aliased)}: constant, or a combination of earlier terms."
            )
        if doubtful := names[estimate.kept & (fitted.basis.remaining < DOUBTFUL)].tolist():
            self.doubt(f"Nearly a combination of earlier terms, so unstable: {listing(doubtful)}.")
        if unsure := names[estimate.unsure].tolist():
            self.doubt(
                f"No {estimate.cov_type} standard error for {listing(unsure)}: it rests on a "
                "single row, of leverage 1."
            )
        if estimate.df <= 0:
            self.doubt("There are no more rows than coefficients, so there are no standard errors.")

    def on_worksheet(self, problem: Problem) -> None:
        """Say what follows from fitting rows that `select` chose earlier."""
        if (name := problem.earlier_method()) is None:
            return
        method, response = METHODS.get(name), problem.formula.response
        if problem.sampling == WEIGHT:
            self.append(f"These rows were drawn by {name}, so their {WEIGHT} is applied.")
        elif method and method.random and not problem.sampling:
            raise DataError(
                f"These rows were drawn by {name}, and a fit without their weights would be "
                f"biased. Restore the column {WEIGHT} that select wrote."
            )
        if method and method.uses_response:
            self.doubt(BIASED)
        elif method and not method.random:
            self.append(
                f"These rows were chosen by {name}. The fit could not be checked on other rows, "
                "so it is only as good as the linear model is at the extremes."
            )
        assert response is not None
        if blank := problem.table.counts.dropped.get(missing(columns_of(response.node))):
            self.doubt(
                f"{blank:,} of the {problem.table.size:,} chosen rows have no response. If "
                "non-response is related to the response, the fit is biased."
            )

    def on_rows(self, table: Table) -> None:
        """Say if most rows were dropped, and what is doubtful about the levels of factors."""
        counts = table.counts
        if counts.usable < counts.read / 2:
            self.doubt(
                f"Only {counts.usable:,} of {counts.read:,} rows can be used: {counts.reasons}."
            )
        for state in table.design.states.values():
            for doubt in state.get("doubts", ()):
                self.doubt(doubt)
