"""The numeric functions of a formula that learn from the data.

Each can `summarise` some rows and `merge` two summaries. From the last summary it makes its state,
which is plain JSON, and with that it can `apply` itself to any rows.
"""

from keyrows.design.expressions import Call
from keyrows.design.polynomials import Polynomial, Scale
from keyrows.design.splines import Spline


def transform_of(call: Call) -> Polynomial | Spline:
    options = dict(call.options)
    if call.function in ("center", "scale"):
        return Scale(**({"scale": False} if call.function == "center" else options))
    return Polynomial(**options) if call.function == "poly" else Spline(call.function, **options)
