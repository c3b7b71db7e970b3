"""The compiled pass over a text's bytes that finds its records and counts their cells."""

import numpy as np

from keyrows.arrays import Array, Mask
from keyrows.jit import kernel
from keyrows.sources.delimited.byte_blocks import BLOCK, copy_block, count_bits, places_of

# Stands for a quote inside an unquoted cell, as in 5" nail, which Polars would take to open one.
LITERAL_QUOTE = 0x10

_LF, _CR, _TAB, _SPACE, _QUOTE = b'\n\r\t "'


@kernel
def scan(data: Array, separator: int, width: int, quoting: bool, found: Array) -> tuple[int, bool]:
    """Fill found[1:] with each record's end, the lines so far, its cells (0 if it is blank), and
    whether its quotes enclose a line end and enough separators to make another record.

    Also mends in place what Polars would misread: CR line ends, spaces outside a cell's quotes,
    and quotes within an unquoted cell. Returns the count, and whether bad quoting stopped it.
    """
    size, padded = len(data), separator != _SPACE
    count = lines = start = i = enclosed = 0
    cells, broken = 1, False
    while True:
        i, passed = _skip_plain(data, i, separator)
        cells += passed
        if i == size or (data[i] != _LF and i + 1 == size):
            return count, False
        if data[i] == _QUOTE:
            left = i
            while padded and left > start and data[left - 1] == _SPACE:
                left -= 1
            if not quoting or (left > start and data[left - 1] != separator):
                data[i] = LITERAL_QUOTE
                continue
            if left < i:  # a needless store would stall the next load of a block
                data[left], data[i] = _QUOTE, _SPACE
            i, passed = _skip_plain(data, i + 1, separator)
            enclosed += passed
            while i + 1 < size and (data[i] != _QUOTE or data[i + 1] == _QUOTE):
                lines += data[i] == _LF
                broken |= (data[i] == _LF) | (data[i] == _CR)
                enclosed += data[i] == separator
                i += 2 if data[i] == _QUOTE else 1
            right = i
            while padded and right + 1 < size and data[right + 1] == _SPACE:
                right += 1
            if right + 1 >= size:
                return count, False
            if i < right:
                data[i], data[right] = _SPACE, _QUOTE
            i = right + 1
            if data[i] != separator and data[i] != _LF and data[i] != _CR:
                return count, True
        elif data[i] == _CR and data[i + 1] == _LF:
            i += 1
        elif width == 1 and data[i] == data[i + 1] == _CR and (i + 2 == size or data[i + 2] == _LF):
            if i + 2 == size:
                return count, False
            data[i] = _SPACE  # CR CR LF ends one line, and a second would be a missing value
        else:
            data[i] = _LF
            if cells != width:
                while start < i and (data[start] <= _SPACE or data[start] == separator):
                    start += 1
                cells *= start < i
            count, lines, i = count + 1, lines + 1, i + 1
            found[count, 0], found[count, 1], found[count, 2] = i, lines, cells
            found[count, 3] = broken and enclosed >= width - 1
            start, cells, enclosed, broken = i, 1, 0, False


@kernel
def tabs_for_spaces(data: Array, quoting: bool) -> None:
    """Start each run of spaces between two cells with a tab, so that it is one separator."""
    run, in_line, quoted, opened = -1, False, False, False
    for i in range(len(data)):
        if quoted:
            quoted = data[i] != _QUOTE
        elif data[i] == _LF or data[i] == _CR:
            run, in_line = -1, False
        elif data[i] == _SPACE or data[i] == _TAB:
            data[i] = _SPACE
            run = i if run < 0 and in_line else run
        else:
            if run >= 0:
                data[run] = _TAB
            # A quote opens a cell at its start, or is the second of a doubled pair.
            quoted = opened = quoting and data[i] == _QUOTE and (run >= 0 or not in_line or opened)
            run, in_line = -1, True


@kernel
def mark_quoted(data: Array, starts: Array, separator: int, column: int, marks: Mask) -> None:
    """Of the marked records, leave marked those whose cell in this column is in quotes."""
    for record in range(len(starts)):
        if marks[record]:
            i, passed, quoted = starts[record], 0, False
            while passed < column:
                quoted ^= data[i] == _QUOTE
                i, passed = i + 1, passed + (data[i] == separator and not quoted)
            marks[record] = data[i] == _QUOTE


def unpadded(text: bytes, separator: str) -> bytes:
    """Records that `scan` has passed, without the spaces around their unquoted cells."""
    out = np.empty(len(text), np.uint8)
    return out[: _unpad(np.frombuffer(text, np.uint8), ord(separator), out)].tobytes()


@kernel
def _unpad(data: Array, separator: int, out: Array) -> int:
    """The text ends in a line end. `size` is that of the output, so it is never past `i`."""
    i, size, quoted = 0, 0, False
    while i < len(data):
        if i + BLOCK < len(data):
            copy_block(data, i, out, size)
            stops = places_of(_SPACE, data, i) | places_of(_QUOTE, data, i) | 1 << BLOCK
            plain = count_bits(~stops & (stops - 1))
            i, size = i + plain, size + plain
        end = i
        while data[end] == _SPACE:
            end += 1
        before, after = data[i - 1], data[end]
        at_edge = before in (separator, _LF) or after in (separator, _LF, _CR)
        if end > i and at_edge and not quoted and separator != _SPACE:
            i = end
        quoted ^= after == _QUOTE
        for j in range(i, end + 1):
            out[size + j - i] = data[j]
        i, size = end + 1, size + end + 1 - i
    return size


@kernel
def _skip_plain(data: Array, i: int, separator: int) -> tuple[int, int]:
    """The next quote or line end from `i`, and the number of separators before it."""
    passed = 0
    while i + BLOCK <= len(data):
        stops = places_of(_LF, data, i) | places_of(_CR, data, i) | places_of(_QUOTE, data, i)
        before = ~stops & (stops - 1)
        passed += count_bits(places_of(separator, data, i) & before)
        if stops:
            return i + count_bits(before), passed
        i += BLOCK
    while i < len(data) and data[i] != _LF and data[i] != _CR and data[i] != _QUOTE:
        i, passed = i + 1, passed + (data[i] == separator)
    return i, passed
