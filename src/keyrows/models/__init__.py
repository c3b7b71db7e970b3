"""The models that can be fitted. Each finds its own coefficients on a table."""

from keyrows.errors import OptionError, suggestion
from keyrows.models.base import Model
from keyrows.models.families import Binomial, Gamma, Poisson
from keyrows.models.least_squares import LEAST_SQUARES
from keyrows.models.quantile import Quantile

FAMILIES: dict[str, Model] = {
    model.name: model for model in (LEAST_SQUARES, Binomial(), Poisson(), Gamma())
}
_OTHER_NAMES = {"logistic": "binomial", "logit": "binomial", "normal": "gaussian"}


def resolve(family: str | Model | None, quantile: float | None) -> Model:
    """The model that `fit`'s two arguments name."""
    if not isinstance(model := family, Model):
        name = "gaussian" if family is None else str(family).lower()
        if name not in FAMILIES:
            known = suggestion(_OTHER_NAMES.get(name, name), FAMILIES)
            raise OptionError(f"There is no family {family!r}. {known}")
        model = FAMILIES[name]
    if quantile is None:
        return model
    if model != LEAST_SQUARES:
        raise OptionError("A quantile regression assumes no family. Give only one of the two.")
    return Quantile(quantile)
