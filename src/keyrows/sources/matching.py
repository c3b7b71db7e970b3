"""Columns matched by name across files."""

from collections.abc import Iterable, Mapping, Sequence

import pyarrow as pa

from keyrows.errors import DataError, listing
from keyrows.sources.locations import File


def all_names(names_by_file: Iterable[Iterable[str]]) -> list[str]:
    """Each name once, in the order first met."""
    return list(dict.fromkeys(name for names in names_by_file for name in names))


def require_columns(file: File, present: Sequence[str], needed: Sequence[str]) -> None:
    """Each needed column must be in the file exactly once, or come from its folders."""
    seen = set(present)
    if absent := [name for name in needed if name not in seen and name not in file.keys]:
        raise DataError(f"{file.name} has no column {listing(absent)}, which other files have.")
    if len(seen) < len(present) and (twice := [n for n in needed if present.count(n) > 1]):
        raise DataError(f"{file.name} has more than one column called {listing(twice)}.")


def common_type(column: str, files: Mapping[pa.DataType, File]) -> pa.DataType:
    """The type that holds a column from all files, given the first file to have each type."""
    (common, first), *others = files.items()
    for kind, file in others:
        if pa.types.is_null(common):
            common, first = kind, file
            continue
        try:
            schemas = [pa.schema({column: _plain(each)}) for each in (common, kind)]
            common = pa.unify_schemas(schemas, promote_options="permissive").types[0]
        except pa.ArrowException:
            raise DataError(
                f"Column {column!r} holds {_plain(common)} in {first.name}, "
                f"but {_plain(kind)} in {file.name}."
            ) from None
    return common


def _plain(kind: pa.DataType) -> pa.DataType:
    """The type of the values, however they are encoded."""
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    return pa.large_string() if pa.types.is_string_view(kind) else kind
