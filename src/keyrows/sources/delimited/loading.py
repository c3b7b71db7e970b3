"""The first pass over text files, which counts their rows and makes them partitions."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import pyarrow as pa

from keyrows.progress import task
from keyrows.sources.base import Batch, Partition, Workers
from keyrows.sources.delimited.findings import Survey
from keyrows.sources.delimited.layout import Position
from keyrows.sources.delimited.parser import Parser
from keyrows.sources.delimited.records import Chunk, chunk_multiple
from keyrows.sources.delimited.totals import data_chunks
from keyrows.sources.pipeline import pipelined
from keyrows.sources.spill import Spill

_CHUNKS_IN_FLIGHT = 3  # Polars has threads of its own; more would only cost memory
_PARTITION_BYTES = 64 << 20


class _TypedChunk(NamedTuple):
    chunk: Chunk
    table: pa.Table
    survey: Survey


@dataclass(frozen=True)
class TextPartition:
    """Records that are parsed anew on each pass, by whichever process is asked."""

    start: int
    size: int
    parser: Parser
    position: Position

    def batches(self) -> Iterator[Batch]:
        left = self.size
        for chunk in data_chunks(self.parser.layout, self.position):
            if chunk.size:
                yield Batch.from_table(self.parser.parse(chunk)[0], chunk.size)
            if (left := left - chunk.size) <= 0:
                return

    def only(self, columns: Sequence[str]) -> TextPartition:
        return replace(self, parser=self.parser.only(columns))


def load(parsers: Sequence[Parser], workers: Workers) -> tuple[list[Partition], Survey]:
    """Parse the files once, and keep the result if the workers can reach it."""
    return (
        _parse_and_keep(parsers, workers.count)
        if workers.local
        else _survey_on_cluster(parsers, workers)
    )


def _parse_and_keep(parsers: Sequence[Parser], threads: int) -> tuple[list[Partition], Survey]:
    spill, survey = Spill(), Survey()
    layouts = [parser.layout for parser in parsers]
    known = all(layout.seekable for layout in layouts)
    with task(
        "Reading text", sum(each.file.size for each in layouts) if known else None
    ) as advance:
        for chunk, table, found in _parse_all(parsers, threads):
            survey.add(found)
            if chunk.size:
                spill.append(table, chunk.size)
            advance(len(chunk.data))
    return spill.partitions, survey


def _survey_on_cluster(
    parsers: Sequence[Parser], workers: Workers
) -> tuple[list[Partition], Survey]:
    partitions: list[Partition] = []
    survey, start = Survey(), 0
    for parser, (sizes, found) in zip(parsers, workers.map(_survey, parsers), strict=True):
        survey.add(found)
        for position, size in sizes.items():
            partitions.append(TextPartition(start, size, parser, position))
            start += size
    return partitions, survey


def _survey(parser: Parser) -> tuple[dict[Position, int], Survey]:
    """The places at which a file can be entered, each with the number of rows up to the next."""
    sizes: defaultdict[Position, int] = defaultdict(int)
    survey, entry = Survey(), parser.layout.body
    for chunk, _, found in _parse_all([parser], threads=1):
        survey.add(found)
        if parser.layout.seekable and chunk.position.offset - entry.offset >= _PARTITION_BYTES:
            entry = chunk.position
        if chunk.size:
            sizes[entry] += chunk.size
    return sizes, survey


def _parse_all(parsers: Sequence[Parser], threads: int) -> Iterator[_TypedChunk]:
    work = ((parser, chunk) for parser in parsers for chunk in data_chunks(parser.layout))
    at_once = max(_CHUNKS_IN_FLIGHT // chunk_multiple(parsers[0].layout), 1)
    return pipelined(_parse, work, min(threads, at_once))


def _parse(work: tuple[Parser, Chunk]) -> _TypedChunk:
    parser, chunk = work
    table, survey = parser.parse(chunk) if chunk.size else (pa.table({}), Survey())
    survey.totals += chunk.totals
    return _TypedChunk(chunk, table, survey)
