"""The first pass over text files, which counts their rows and makes them partitions."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, groupby
from operator import itemgetter
from typing import NamedTuple

import pyarrow as pa

from keyrows.progress import task
from keyrows.sources.base import Batch, Partition, Workers
from keyrows.sources.delimited import records
from keyrows.sources.delimited.bundles import Bundle
from keyrows.sources.delimited.findings import Survey
from keyrows.sources.delimited.layout import Layout, Position
from keyrows.sources.delimited.parser import Parser
from keyrows.sources.delimited.records import chunk_multiple
from keyrows.sources.delimited.totals import data_chunks
from keyrows.sources.pipeline import pipelined
from keyrows.sources.spill import Spill

_CHUNKS_IN_FLIGHT = 3  # Polars has threads of its own; more would only cost memory
_PARTITION_BYTES = 64 << 20


Files = Sequence[tuple[Layout, Parser]]


class _Parsed(NamedTuple):
    bundle: Bundle
    table: pa.Table
    survey: Survey


@dataclass(frozen=True)
class TextPartition:
    """Records that are parsed anew on each pass, by whichever process is asked."""

    start: int
    size: int
    layout: Layout
    parser: Parser
    position: Position

    def batches(self) -> Iterator[Batch]:
        start = self.start
        for chunk in data_chunks(self.layout, self.position):
            if chunk.size:
                yield Batch.from_table(self.parser.parse(Bundle([chunk], start))[0], chunk.size)
            if (start := start + chunk.size) >= self.start + self.size:
                return

    def only(self, columns: Sequence[str]) -> TextPartition:
        return replace(self, parser=self.parser.only(columns))


def load(files: Files, workers: Workers) -> tuple[list[Partition], Survey]:
    """Parse the files once, and keep the result if the workers can reach it."""
    if workers.local:
        return _parse_and_keep(files, workers.count)
    return _survey_on_cluster(files, workers)


def _parse_and_keep(files: Files, threads: int) -> tuple[list[Partition], Survey]:
    spill, survey = Spill(), Survey()
    known = all(layout.seekable for layout, _ in files)
    total = sum(layout.file.size for layout, _ in files) if known else None
    at_once = max(_CHUNKS_IN_FLIGHT // chunk_multiple(files[0][0]), 2)
    with task("Reading text", total) as advance:
        for bundle, table, found in pipelined(_parse, _bundles(files), min(threads, at_once)):
            survey.add(found)
            if bundle.size:
                spill.append(table, bundle.size)
            advance(sum(len(chunk.data) for chunk in bundle.chunks))
    return spill.partitions, survey


def _bundles(files: Files) -> Iterator[tuple[Parser, Bundle]]:
    """All records in order. A bundle is closed when it is half as large as a full chunk."""
    start = 0
    for parser, alike in groupby(files, key=itemgetter(1)):
        chunks, size = [], 0
        for chunk in (chunk for layout, _ in alike for chunk in data_chunks(layout)):
            chunks.append(chunk)
            if 2 * (size := size + len(chunk.data)) >= records.CHUNK_BYTES:
                yield parser, (bundle := Bundle(chunks, start))
                chunks, size, start = [], 0, start + bundle.size
        yield parser, (bundle := Bundle(chunks, start))
        start += bundle.size


def _survey_on_cluster(files: Files, workers: Workers) -> tuple[list[Partition], Survey]:
    # Only a parser that leaves some rows blank needs their numbers, which take a pass to find.
    counts = workers.map(_count_rows, files) if files[0][1].request.only_in else [0] * len(files)
    surveys = workers.map(_survey, list(zip(files, accumulate(counts, initial=0), strict=False)))
    partitions: list[Partition] = []
    survey, start = Survey(), 0
    for (layout, parser), (sizes, found) in zip(files, surveys, strict=True):
        survey.add(found)
        for position, size in sizes.items():
            partitions.append(TextPartition(start, size, layout, parser, position))
            start += size
    return partitions, survey


def _count_rows(file: tuple[Layout, Parser]) -> int:
    return sum(chunk.size for chunk in data_chunks(file[0]))


def _survey(work: tuple[tuple[Layout, Parser], int]) -> tuple[dict[Position, int], Survey]:
    """The places at which a file can be entered, each with the number of rows up to the next."""
    (layout, parser), start = work
    sizes: defaultdict[Position, int] = defaultdict(int)
    survey, entry = Survey(), layout.body
    for chunk in data_chunks(layout):
        survey.add(_parse((parser, Bundle([chunk], start))).survey)
        if layout.seekable and chunk.position.offset - entry.offset >= _PARTITION_BYTES:
            entry = chunk.position
        if chunk.size:
            sizes[entry] += chunk.size
        start += chunk.size
    return sizes, survey


def _parse(work: tuple[Parser, Bundle]) -> _Parsed:
    parser, bundle = work
    table, survey = parser.parse(bundle) if bundle.size else (pa.table({}), Survey())
    survey.totals += [place for chunk in bundle.chunks for place in chunk.totals]
    return _Parsed(bundle, table, survey)
