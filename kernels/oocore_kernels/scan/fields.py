"""Records of short fields into columns. Unlike Arrow, it takes comments and runs of blanks, and names a bad record."""

from typing import NamedTuple

import numpy as np

from oocore_kernels.arrays import Array
from oocore_kernels.compiling import inline, kernel
from oocore_kernels.pointers import Pointer, pointer, row_of
from oocore_kernels.scan.bits import SLACK, bytes_equal, copy_word, lowest_bit

_FEED, _RETURN, _TAB, _BLANK, _QUOTE, _BRACE = b'\n\r\t "{'


class Rules(NamedTuple):
    separator: int
    """A space stands for any run of spaces and tabs. A comment or NetworkX's braces may then follow two fields."""
    quoted: bool
    fewest: int
    most: int
    """Any further fields must be empty."""
    comments: Array
    """This has a 1 for each of the 256 bytes that starts a comment."""


class Findings(NamedTuple):
    """An offset is -1 if there is no such place."""

    bad: int
    """This is the offset of a record with the wrong number of fields. Nothing after it was read."""
    fields: int
    """This is that record's number of fields."""
    padded: int
    """This is the offset of the first record in which a wanted field had spaces around it."""
    lookalikes: int
    """These are the comments that would also make a record, and have no space after their mark."""
    first_lookalike: int
    attributes: int
    """This is the offset of the first record that has anything in braces."""


class Fields(NamedTuple):
    data: Array  # (columns, bytes) uint8
    offsets: Array  # (columns, rows + 1) int64
    starts: Array  # (rows,): the offset of each row's record


def split_fields(data: bytes, ends: Array, rules: Rules, places: list[int]) -> tuple[Fields, Findings]:
    """Take some distinct fields of records whose quoting is sound. Comments and records of empty fields are no rows."""
    text, columns = np.frombuffer(data + bytes(SLACK), np.uint8), np.full(rules.most + 1, -1, np.int64)
    columns[places] = np.arange(len(places))
    offsets = np.zeros((len(places), len(ends) + 1), np.int64)
    fields = Fields(np.empty((len(places), len(text)), np.uint8), offsets, np.empty(len(ends), np.int64))
    rows, *found = _split_fields(text, ends, rules, columns, fields)
    return Fields(fields.data, offsets[:, : rows + 1], fields.starts[:rows]), Findings(*found)


@inline
def _is_blank(byte: int, separator: int) -> bool:
    return byte == _BLANK or (byte == _TAB and separator != _TAB)


@inline
def _after_blanks(text: Pointer, at: int, stop: int, separator: int) -> int:
    while at < stop and _is_blank(text[at], separator):
        at += 1
    return at


@inline
def _next_separator(text: Pointer, at: int, stop: int, separator: int) -> int:
    while True:
        found = lowest_bit(bytes_equal(text, at, separator) | bytes_equal(text, at, _TAB if separator == _BLANK else 0))
        at += found
        if found < 64 or at >= stop:
            return min(at, stop)


@inline
def _copy_quoted(text: Pointer, at: int, stop: int, into: Pointer, filled: int, is_wanted: bool) -> tuple[int, int]:
    """Returns the offset after the closing quotation mark, and the size of the value. A NUL stands for nothing."""
    size, at = 0, at + 1
    while at < stop and (text[at] != _QUOTE or text[at + 1] == _QUOTE):
        if is_wanted:
            into[filled + size] = text[at]
        size += text[at] != 0
        at += 1 + (text[at] == _QUOTE)
    return at + 1, size


@kernel
def _split_fields(
    array: Array, ends: Array, rules: Rules, columns: Array, into: Fields
) -> tuple[int, int, int, int, int, int, int]:
    text, separator, comments = pointer(array), rules.separator, pointer(rules.comments)
    rows, lookalikes, padded, first_lookalike, attributes = 0, 0, -1, -1, -1
    for record in range(len(ends)):
        start, stop = pointer(ends)[record - 1] if record else 0, pointer(ends)[record]
        while stop > start and text[stop - 1] in (_FEED, _RETURN):
            stop -= 1
        at, fields, filled = _after_blanks(text, start, stop, separator), 0, 0
        is_comment = comments[text[at]] > 0
        if is_comment and (at + 1 >= stop or text[at + 1] in (_BLANK, _TAB) or comments[text[at + 1]]):
            continue
        for column in range(len(into.offsets)):
            row_of(into.offsets, column)[rows + 1] = row_of(into.offsets, column)[rows]
        at = at if separator == _BLANK else start
        while at < stop + (separator != _BLANK):
            if separator == _BLANK and fields >= 2 and (comments[text[at]] or text[at] == _BRACE):
                attributes = start if attributes < 0 and text[at] == _BRACE and stop - at > 2 else attributes
                break
            column = pointer(columns)[min(fields, rules.most)]
            data, offsets = row_of(into.data, max(column, 0)), row_of(into.offsets, max(column, 0))
            if rules.quoted and text[at] == _QUOTE:
                end, size = _copy_quoted(text, at, stop, data, offsets[rows], column >= 0)
            else:
                end = last = _next_separator(text, at, stop, separator)
                first = _after_blanks(text, at, end, separator)
                while last > first and _is_blank(text[last - 1], separator):
                    last -= 1
                size = last - first
                if column >= 0:
                    copy_word(text, first, size, data, offsets[rows])
                    padded = start if padded < 0 and 0 < size < end - at else padded
            if column >= 0:
                offsets[rows + 1] = offsets[rows] + size
            fields += 1
            filled = fields if size else filled
            at = _after_blanks(text, end, stop, separator) if separator == _BLANK else end + 1
        fits = fields >= rules.fewest and filled <= rules.most
        if is_comment:
            lookalikes, first_lookalike = lookalikes + fits, start if fits and not lookalikes else first_lookalike
        elif filled and not fits:
            return rows, start, fields, padded, lookalikes, first_lookalike, attributes
        elif filled:
            pointer(into.starts)[rows] = start
            rows += 1
    return rows, -1, 0, padded, lookalikes, first_lookalike, attributes
