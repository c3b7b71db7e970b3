"""Regression on very tall tables: on all their rows, or on a few well-chosen ones.

`fit` fits a regression. `select` chooses rows to measure, and `plan` says how many are needed.
`screen` chooses variables. `compare` and `simulate` are for studying ways to choose rows.
"""

from typing import TYPE_CHECKING, Any

from keyrows.errors import (
    DataError,
    FileError,
    FormulaError,
    KeyrowsError,
    KeyrowsWarning,
    LimitError,
    MissingExtraError,
    OptionError,
    RankError,
)
from keyrows.importing import import_quickly

if TYPE_CHECKING:
    from keyrows import methods
    from keyrows.api.fit_result import Fit, load
    from keyrows.api.fitting import fit
    from keyrows.api.plan_result import Plan
    from keyrows.api.planning import plan
    from keyrows.api.screening import Screening, screen
    from keyrows.api.selecting import select
    from keyrows.api.selection import Selection
    from keyrows.sources.text_format import TextFormat
    from keyrows.studies.comparison import Comparison, compare
    from keyrows.studies.simulation import Simulation, simulate

__version__ = "0.1.0"
__all__ = [
    "Comparison",
    "DataError",
    "FileError",
    "Fit",
    "FormulaError",
    "KeyrowsError",
    "KeyrowsWarning",
    "LimitError",
    "MissingExtraError",
    "OptionError",
    "Plan",
    "RankError",
    "Screening",
    "Selection",
    "Simulation",
    "TextFormat",
    "compare",
    "fit",
    "load",
    "methods",
    "plan",
    "screen",
    "select",
    "simulate",
]

# Imported on first use, so that `keyrows --help` need not wait for NumPy.
_HOMES = {
    "api.fit_result": ("Fit", "load"),
    "api.fitting": ("fit",),
    "api.plan_result": ("Plan",),
    "api.planning": ("plan",),
    "api.screening": ("Screening", "screen"),
    "api.selecting": ("select",),
    "api.selection": ("Selection",),
    "sources.text_format": ("TextFormat",),
    "studies.comparison": ("Comparison", "compare"),
    "studies.simulation": ("Simulation", "simulate"),
}


def __getattr__(name: str) -> Any:
    if name == "methods":
        return import_quickly("keyrows.methods")
    for home, names in _HOMES.items():
        if name in names:
            # Stored, so that this function runs only once for each name.
            globals()[name] = getattr(import_quickly(f"keyrows.{home}"), name)
            return globals()[name]
    raise AttributeError(f"module 'keyrows' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
