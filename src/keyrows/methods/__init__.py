"""The ways to choose rows. Pass one by name, or as one of these objects to set its options.

A function f(X, k, seed), or a subclass of `Method`, is a method of your own.
"""

from keyrows.errors import OptionError, suggestion
from keyrows.methods.base import Chosen, Method
from keyrows.methods.function import Chooser, Function
from keyrows.methods.iboss import IBOSS, RBIS
from keyrows.methods.influence import Influence
from keyrows.methods.leverage import BFSLev, Lev, SLev
from keyrows.methods.levss import LevSS
from keyrows.methods.optimal import Optimal
from keyrows.methods.osmac import OSMAC
from keyrows.methods.oss import OSS
from keyrows.methods.spread import Spread
from keyrows.methods.ssda import SSDA
from keyrows.methods.uniform import Uniform

__all__ = [
    "IBOSS",
    "METHODS",
    "OSMAC",
    "OSS",
    "RBIS",
    "SSDA",
    "BFSLev",
    "Chosen",
    "Influence",
    "Lev",
    "LevSS",
    "Method",
    "Optimal",
    "SLev",
    "Spread",
    "Uniform",
]

METHODS: dict[str, Method] = {
    "spread": Spread(),
    "ssda": SSDA(),
    "iboss": IBOSS(),
    "iboss-independent": IBOSS(independent=True),
    "optimal": Optimal(),
    "uniform": Uniform(),
    "lev": Lev(),
    "slev": SLev(),
    "bfslev": BFSLev(),
    "rbis": RBIS(),
    "influence": Influence(),
    "osmac": OSMAC(),
    "levss": LevSS(),
    "oss": OSS(),
}

_KEPT_NAMES = {*METHODS, "exact", "refine", "measured"}  # each says how to treat a result

MethodLike = str | Method | Chooser


def resolve(method: MethodLike | None, label: str | None = None) -> Method:
    """The method that an argument stands for. A function takes the `label` as its name."""
    if isinstance(method, Method):
        return method
    if isinstance(method, type) and issubclass(method, Method):
        raise OptionError(f"Give the method as an object, with brackets: {method.__name__}().")
    if callable(method):
        return Function.of(method, label)
    name = "spread" if method is None else str(method)
    if name.lower() not in METHODS:
        advice = "Give the function itself." if ":" in name else suggestion(name, METHODS)
        raise OptionError(f"There is no method {name!r}. {advice}")
    return METHODS[name.lower()]


def is_built_in(method: Method) -> bool:
    return any(type(method) is type(own) for own in METHODS.values())


def name_of(method: Method) -> str:
    """Its name in results and files, where another's method must not pass for one of ours.

    The name starts with a letter, so that a spreadsheet takes it for text.
    """
    name = " ".join(str(method.name).split())
    if is_built_in(method) or (name[:1].isalpha() and name not in _KEPT_NAMES):
        return name
    return f"own {name}".strip()
