"""Results as the types that strict JSON has."""

import math
from typing import Any

import numpy as np


def plain(value: Any) -> Any:
    """Dicts, lists, text and numbers. A number that is not finite becomes None."""
    if isinstance(value, np.ndarray) and np.isfinite(value).all():
        return value.tolist()
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
