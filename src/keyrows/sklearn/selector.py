"""Screening as a scikit-learn transformer."""

from typing import Any, Self

from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin
from sklearn.utils.validation import check_is_fitted

from keyrows.api.screening import screen
from keyrows.arrays import Mask
from keyrows.sklearn.arguments import seed_of, threads_of, validated


class VoteSelector(SelectorMixin, BaseEstimator):
    """Keeps the features that lasso votes choose: `keyrows.screen` as a transformer.

    Rows with NaN are left out of the vote, and `transform` passes NaN through.

    Attributes:
        support_: Which features are kept.
        votes_: How many of the g lassos chose each.
        result_: The `keyrows.Screening`.
    """

    def __init__(
        self,
        g: int | str = 50,
        *,
        subsample_size: int | None = None,
        penalty: str = "bic",
        confirm: bool = True,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.g = g
        self.subsample_size = subsample_size
        self.penalty = penalty
        self.confirm = confirm
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        X, y, weights = validated(self, X, y, sample_weight)
        self.result_ = screen(
            X,
            y,
            g=self.g,
            subsample_size=self.subsample_size,
            penalty=self.penalty,
            confirm=self.confirm,
            seed=seed_of(self.random_state),
            weights=weights,
            threads=threads_of(self.n_jobs),
        )
        self.support_, self.votes_ = self.result_.kept, self.result_.votes.to_numpy()
        return self

    def _get_support_mask(self) -> Mask:
        check_is_fitted(self)
        return self.support_

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.target_tags.required = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
