"""The keys of a model file and the values that they may have, as docs/formats.md describes.

These classes are the format. They follow no class of the program, which may change freely.
"""

import sys
from typing import Annotated, Any

from msgspec import Meta, Struct

from keyrows import limits

FORMAT, VERSION = "keyrows model", 2

_LARGEST = sys.float_info.max
Finite = Annotated[float, Meta(ge=-_LARGEST, le=_LARGEST)]
Variance = Annotated[float, Meta(ge=0, le=_LARGEST)]
Count = Annotated[int, Meta(ge=0, le=2**63 - 1)]
_MOST_KNOTS = limits.SPLINE_COLUMNS + 2 * (limits.POLYNOMIAL_DEGREE + 1)


class FactorState(Struct):
    levels: Annotated[list[str | bool | int | float], Meta(min_length=1)]

    def __post_init__(self) -> None:
        if len(set(self.levels)) < len(self.levels):
            raise ValueError("a factor's levels are not distinct")


class ScaleState(Struct):
    center: Finite
    scale: Finite

    def __post_init__(self) -> None:
        if not self.scale:
            raise ValueError("a scale is zero")


class PolynomialState(Struct):
    centers: list[Finite]
    lengths: list[Annotated[float, Meta(gt=0, le=_LARGEST)]]

    def __post_init__(self) -> None:
        if len(self.centers) != len(self.lengths):
            raise ValueError("a polynomial's centers and lengths differ in number")


class SplineState(Struct):
    """Every key is required, or formulaic would learn it from the rows to be predicted."""

    lower_bound: Finite
    upper_bound: Finite
    knots: Annotated[list[Finite], Meta(max_length=_MOST_KNOTS)]


class CubicSplineState(SplineState):
    cyclic: bool
    constraints: list[list[Finite]] | None


STATES: dict[str, type[Struct]] = {
    "C": FactorState,
    "center": ScaleState,
    "scale": ScaleState,
    "poly": PolynomialState,
    "bs": SplineState,
    "cr": CubicSplineState,
    "cc": CubicSplineState,
}


class StoredEstimate(Struct):
    center: list[Finite]
    coefficients: list[Finite]
    covariance: list[list[Finite | None]]
    kept: list[bool]
    unbounded: list[bool]
    unsure: list[bool]
    coefficient_df: list[Variance | None]  # None is infinite
    df: Count
    cov_type: str
    clusters: dict[str, Count]
    scale: Variance | None
    rows: Count
    observations: Count
    rsquared: Finite | None
    deviance: Finite | None
    null_deviance: Finite | None
    log_likelihood: Finite | None
    constant: list[Finite] | None

    def __post_init__(self) -> None:
        lists: list[list[Any]] = [self.coefficients, self.kept, self.unbounded, self.unsure]
        lists += [self.coefficient_df, self.constant or self.kept, self.covariance]
        if any(len(own) != len(self.center) + 1 for own in [*lists, *self.covariance]):
            raise ValueError("its lists of figures differ in length")
        # Only a fit with no residual degrees of freedom lacks variances.
        if self.df and (self.scale is None or any(None in row for row in self.covariance)):
            raise ValueError("its variances are not all numbers")


class StoredRows(Struct):
    read: Count
    dropped: dict[str, Count]
    where: str = ""  # only a record: it is never read as a condition


class StoredCheck(Struct):
    excess: Finite | None
    pvalue: Finite | None


class StoredEffects(Struct):
    levels: list[list[str | bool | int | float]]  # for each factor of the term, each level's label
    effects: Annotated[list[Finite | None], Meta(min_length=1)]
    slack: list[Finite | None] | None = None

    def __post_init__(self) -> None:
        if {*map(len, self.levels), len(self.slack or self.effects)} != {len(self.effects)}:
            raise ValueError("an absorbed factor's levels and effects differ in number")


class StoredAbsorbed(Struct):
    terms: list[StoredEffects]
    rank: Count
    rsquared_within: Finite | None


class ModelFile(Struct):
    format: str
    version: int
    formula: str
    family: str
    quantile: Finite | None
    weights: str | None  # the column of precision weights
    text_columns: list[str]
    states: list[dict[str, Any]]  # each is checked against STATES, once the formula is read
    columns: list[str]
    array_width: Count | None
    estimate: StoredEstimate
    method: str
    rows: StoredRows
    check: StoredCheck | None
    notes: list[str]
    absorbed: StoredAbsorbed | None = None


def upgraded(document: dict[str, Any]) -> dict[str, Any]:
    """A file of format 1 with the keys of format 2. It was always least squares."""
    old = document.get("estimate")
    if document["version"] != 1 or not isinstance(old, dict):
        return document
    size = len(old["kept"]) if isinstance(old.get("kept"), list) else 0
    estimate: dict[str, Any] = {
        **dict.fromkeys(("deviance", "null_deviance", "log_likelihood", "constant")),
        "unbounded": [False] * size,
        "coefficient_df": [old.get("df")] * size,
        "clusters": {},
        "observations": old.get("rows"),
    }
    new = {"family": "gaussian", "quantile": None, "weights": None, "estimate": estimate | old}
    return document | new
