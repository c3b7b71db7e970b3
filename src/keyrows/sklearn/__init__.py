"""scikit-learn estimators. They need the extra `sklearn`."""

from keyrows.extras import require

require("sklearn", "sklearn")

from keyrows.sklearn.classifier import SubdataClassifier  # noqa: E402
from keyrows.sklearn.regressor import SubdataRegressor  # noqa: E402
from keyrows.sklearn.selector import VoteSelector  # noqa: E402

__all__ = ["SubdataClassifier", "SubdataRegressor", "VoteSelector"]
