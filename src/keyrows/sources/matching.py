"""Columns matched by name across files."""

from collections.abc import Iterable, Sequence

import pyarrow as pa

from keyrows.errors import DataError, listing
from keyrows.sources.categories import has_lost_order, is_ordered, noted, value_type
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


def common_field(stored: Sequence[tuple[pa.Field, File]]) -> pa.Field:
    """The field that holds a column from all files, given the first file to have each type."""
    stored = [(f, file) for f, file in stored if not pa.types.is_null(f.type)] or stored
    name, first = stored[0][0].name, stored[0][1]
    kinds = [field.type for field, _ in stored]
    common = value_type(kinds[0])
    for field, file in stored[1:]:
        try:
            schemas = [pa.schema({name: kind}) for kind in (common, value_type(field.type))]
            common = pa.unify_schemas(schemas, promote_options="permissive").types[0]
        except pa.ArrowException:
            raise DataError(
                f"Column {name!r} holds {common} in {first.name}, "
                f"but {value_type(field.type)} in {file.name}."
            ) from None
    ordered = all(map(is_ordered, kinds))
    if all(map(pa.types.is_dictionary, kinds)):
        common = pa.dictionary(pa.int32(), common, ordered)
    lost = not ordered and any(is_ordered(f.type) or has_lost_order(f) for f, _ in stored)
    return noted(pa.field(name, common), ordered=True) if lost else pa.field(name, common)
