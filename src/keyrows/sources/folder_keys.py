"""The types of the columns that folders such as year=2024 add to Parquet and Arrow files."""

from collections.abc import Mapping, Sequence
from typing import Any

import pyarrow as pa

from keyrows.sources.base import Expect
from keyrows.sources.categories import noted
from keyrows.sources.delimited.cells import Cells, Spelling


def typed_keys(
    name: str, keys: Sequence[pa.Scalar], expect: Expect | None, described: Mapping[str, Any]
) -> tuple[pa.Field, pa.Array]:
    """The field and values of one key, read as the cells of a text file would be.

    `described` is what pandas noted in the files about the column that it made the folders from.
    """
    text = pa.array([key.as_py() for key in keys], pa.string())
    kind = described.get("pandas_type", "")
    categorical = kind == "categorical"
    cells = Cells(text, Spelling(".", missing=()))
    values = None if kind in ("unicode", "object") else cells.values()
    if values is not None and (categorical or expect in (Expect.LABEL, Expect.TEXT)):
        styles = cells.whole_styles()
        values = values if styles is not None and len(styles) < 2 else None
    # Whole numbers serve as text too, and stay numbers where they are only copied to an output.
    if values is None or (expect is Expect.TEXT and values.type != pa.int64()):
        values = text
    elif kind.startswith("float"):
        values = values.cast(pa.float64(), safe=False)
    field = pa.field(name, values.type)
    return (noted(field, described["metadata"]["ordered"]) if categorical else field), values
