"""The first pass over text files, which counts their rows and makes them partitions."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import pyarrow as pa

from keyrows.progress import task
from keyrows.sources.base import Batch, Partition, Workers
from keyrows.sources.delimited.findings import Findings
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
    columns: dict[str, pa.Array]
    findings: dict[str, Findings]


@dataclass
class Survey:
    """What a pass over the text has found in each column."""

    findings: defaultdict[str, Findings] = field(default_factory=lambda: defaultdict(Findings))
    totals: list[str] = field(default_factory=list)  # where rows of totals were left out

    def add(self, findings: dict[str, Findings], totals: Iterable[str]) -> None:
        for name, found in findings.items():
            self.findings[name].add(found)
        self.totals += totals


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
                yield Batch(self.parser.parse(chunk)[0], chunk.size)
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
        for chunk, columns, findings in _parse_all(parsers, threads):
            survey.add(findings, chunk.totals)
            if chunk.size:
                spill.append(Batch(columns, chunk.size))
            advance(len(chunk.data))
    return spill.partitions, survey


def _survey_on_cluster(
    parsers: Sequence[Parser], workers: Workers
) -> tuple[list[Partition], Survey]:
    partitions: list[Partition] = []
    survey, start = Survey(), 0
    for parser, (sizes, found) in zip(parsers, workers.map(_survey, parsers), strict=True):
        survey.add(found.findings, found.totals)
        for position, size in sizes.items():
            partitions.append(TextPartition(start, size, parser, position))
            start += size
    return partitions, survey


def _survey(parser: Parser) -> tuple[dict[Position, int], Survey]:
    """The places at which a file can be entered, each with the number of rows up to the next."""
    sizes: defaultdict[Position, int] = defaultdict(int)
    survey, entry = Survey(), parser.layout.body
    for chunk, _, findings in _parse_all([parser], threads=1):
        survey.add(findings, chunk.totals)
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
    return _TypedChunk(chunk, *parser.parse(chunk)) if chunk.size else _TypedChunk(chunk, {}, {})
