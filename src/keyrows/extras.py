"""Optional dependencies."""

import importlib
from typing import Any

from keyrows.errors import MissingExtraError


def require(module: str, extra: str) -> Any:
    """Import `module`, or say which extra brings it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f"This needs {module.partition('.')[0]}, which comes with keyrows's {extra!r} extra. "
            f'In your clone of keyrows, run: pip install ".[{extra}]"'
        ) from error
