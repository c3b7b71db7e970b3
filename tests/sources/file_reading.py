"""What the tests of files share."""

import pickle

import numpy as np

from keyrows.sources.files import open_files
from keyrows.sources.text_format import TextFormat


class Here:
    count = 2
    local = True

    def map(self, function, items):
        return [function(item) for item in items]


class Afar(Here):
    """Everything travels by pickle, as on a cluster."""

    local = False

    def map(self, function, items):
        return [travel(function(travel(item))) for item in items]


def travel(value):
    return pickle.loads(pickle.dumps(value))


def values(reading):
    """Each column as a list, after checking that the partitions follow one another."""
    found, start = {name: [] for name in reading.types}, 0
    for partition in reading.partitions:
        assert partition.start == start
        for batch in partition.batches():
            table = batch.to_arrow()
            for name in found:
                found[name] += table[name].to_pylist()
            start += batch.size
        assert start == partition.start + partition.size
    return found


def read(paths, columns=None, expect=None, **text):
    source = open_files(paths, TextFormat(**text), columns or ())
    return values(source.read(columns or source.names, Here(), expect))


def pick(paths, rows, **text):
    return open_files(paths, TextFormat(**text)).pick(np.array(rows, np.int64), Here())
