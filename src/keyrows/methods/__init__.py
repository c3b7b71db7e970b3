"""The ways to choose rows. Pass one by name, or as one of these objects to set its options."""

from keyrows.errors import OptionError, suggestion
from keyrows.methods.base import Method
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


def resolve(method: str | Method | None) -> Method:
    if isinstance(method, Method):
        return method
    name = "spread" if method is None else str(method)
    if name.lower() not in METHODS:
        raise OptionError(f"There is no method {name!r}. {suggestion(name, METHODS)}")
    return METHODS[name.lower()]
