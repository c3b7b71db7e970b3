"""From paths to the source that reads their format."""

import os
from collections.abc import Collection, Sequence

from keyrows.errors import FileError
from keyrows.sources.base import Source
from keyrows.sources.columnar import ColumnarSource
from keyrows.sources.excel_reading import as_text
from keyrows.sources.finding import find_files
from keyrows.sources.ipc import IpcDecoder
from keyrows.sources.locations import FORMATS, File, extension
from keyrows.sources.npy import NpySource
from keyrows.sources.parquet import ParquetDecoder
from keyrows.sources.text_format import TextFormat


def open_files(
    paths: str | os.PathLike[str] | Sequence[str | os.PathLike[str]],
    text: TextFormat,
    wanted: Collection[str] = (),
) -> Source:
    """Open paths, globs, folders or URLs, all of one format, as one table.

    `wanted` holds the names that the formula mentions. They locate the header of a text file,
    and bring a stored index into `names`.
    """
    places = [paths] if isinstance(paths, str | os.PathLike) else paths
    files = find_files([os.fspath(place) for place in places])
    source: Source
    if (kind := _format(files)) != "Excel":
        text.refuse_sheet()
    match kind:
        case "Parquet":
            source = ColumnarSource(files, ParquetDecoder(), wanted)
        case "Arrow":
            source = ColumnarSource(files, IpcDecoder(), wanted)
        case "NumPy":
            source = NpySource(files)
        case _:
            from keyrows.sources.delimited.source import DelimitedSource  # imports Polars

            texts = [
                as_text(own, text, wanted) if kind == "Excel" else (own, text) for own in files
            ]
            source = DelimitedSource(texts, wanted)
    source.files = files
    return source


def _format(files: Sequence[File]) -> str:
    examples: dict[str, File] = {}
    for file in files:
        if extension(file.path) not in FORMATS:
            raise FileError(
                f"Cannot tell the format of {file.name} from its name. keyrows reads .parquet, "
                ".csv, .tsv and .txt (also with .gz), .xlsx, .arrow, .feather, .ipc and .npy."
            )
        if not file.size:
            raise FileError(f"{file.name} is empty.")
        examples.setdefault(FORMATS[extension(file.path)], file)
    if len(examples) > 1:
        mix = " and ".join(f"{file.name} is {kind}" for kind, file in examples.items())
        raise FileError(f"The files must be of one format, but {mix}. Use a pattern, as in *.csv.")
    return next(iter(examples))
