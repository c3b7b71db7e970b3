"""Linear regression on very tall tables, through their k most informative rows."""

from keyrows.errors import KeyrowsError, KeyrowsWarning

__all__ = ["KeyrowsError", "KeyrowsWarning"]
