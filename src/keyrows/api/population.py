"""Checks that measured rows which were drawn under `where` are not used for other rows."""

from dataclasses import replace

from keyrows.api.problem import Problem
from keyrows.design.condition import parse_condition
from keyrows.errors import OptionError
from keyrows.storage.measured import Measured
from keyrows.storage.worksheet_marks import Among


def require_population(sheets: Measured, problem: Problem) -> None:
    for among in sheets.among:
        if not _covers(among, problem):
            raise OptionError(
                f"The rows in measured were chosen with {among.argument}, so their weights stand "
                "for such rows alone. Give the same condition here, or a narrower one."
            )


def _covers(among: Among, problem: Problem) -> bool:
    """Whether every row that is in use now could have been drawn."""
    where = problem.where
    if where and where.rows.digest == among.digest:
        return True
    condition = parse_condition(among.condition) if among.condition else None
    if not condition or not set(condition.columns) <= set(problem.source.names):
        return False
    then = replace(problem, condition=condition).where
    assert then is not None
    return where.rows <= then.rows if where else len(then.rows) == problem.source_size
