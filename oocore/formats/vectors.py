"""Vector files: word2vec's text and binary formats, GloVe, Parquet, and the TensorBoard projector's."""

import re
from collections.abc import Container, Iterator, Sequence
from itertools import chain
from typing import BinaryIO

import numpy as np

from oocore.errors import OocoreError, OptionError, excerpt, optional, warn
from oocore.formats.parquet import opened_parquet
from oocore.formats.sources import Source
from oocore.formats.streams import head_of, plain_chunks
from oocore.formats.text import END, MOST_WORD_BYTES, Text
from oocore.store.location import Location
from oocore.store.staging import new_file
from oocore_kernels.arrays import Array

FORMATS = ("word2vec", "word2vec-binary", "parquet", "projector")

_HEADER = re.compile(rb"\s*(\d{1,15})[ \t]+(\d{1,15})[ \t]*(\r\n|\r|\n)")
_CONTROL = re.compile(rb"[\0-\x08\x0e-\x1f]")
_MOST_DIMENSIONS = 2**16
_ROWS = 4096

Entry = tuple[bytes, Array]


def read_vectors(source: Source, wanted: Container[str] | None = None) -> tuple[list[str], Array]:
    """All the keys and vectors, or only the wanted ones. Of repeated keys, the first wins."""
    keys: dict[str, None] = {}
    values, dim, repeats, broken = bytearray(), 0, 0, 0
    for raw, vector in _entries(source):
        key, dim = raw.decode(errors="replace"), len(vector)
        broken += key.encode() != raw
        if key in keys:
            repeats += 1
        elif wanted is None or key in wanted:
            keys[key] = None
            values += vector.data
    if not dim:
        raise OocoreError(f"{source.name} is empty: it has no vectors.")
    vectors = np.frombuffer(values, "<f4").reshape(-1, dim)
    if len(bad := np.flatnonzero(~np.isfinite(vectors.sum(axis=1, dtype=np.float64)))):
        raise OocoreError(f"{source.name}: the vector of {excerpt(list(keys)[bad[0]])} has a NaN or an infinity.")
    if repeats:
        warn(f"{source.name} repeats {repeats:,} of its keys. The first vector of each is kept.")
    if broken:
        warn(f"{broken:,} of the keys in {source.name} are not whole UTF-8. Their bad bytes became \ufffd.")
    return list(keys), vectors


def _entries(source: Source) -> Iterator[Entry]:
    head = head_of(source, 2**21)
    if head.startswith(b"PAR1\x15"):
        return _parquet_entries(source)
    if header := _HEADER.match(head):
        count, dim, body = int(header[1]), int(header[2]), head[header.end() :]
        if not 0 < dim <= _MOST_DIMENSIONS:
            raise OocoreError(f"{source.name}, line 1: {dim:,} dimensions, where the limit is {_MOST_DIMENSIONS:,}.")
        first = body.lstrip(b"\r\n").partition(b" ")[2][: 4 * dim]
        try:
            _parse_row(body.lstrip().splitlines()[0], dim)
            binary = dim == 1 and len(first.split()[0]) < 3 and bool(_CONTROL.search(body))
        except (ValueError, IndexError):
            binary = not first.isascii() or bool(_CONTROL.search(body)) or not re.match(rb"[\d\s.,eE+-]{4}", first)
        if binary and body.strip():
            return _binary_entries(source, header.end(), count, dim)
    return _text_entries(Text(source))


def _is_number(field: bytes) -> bool:
    return bool(re.fullmatch(rb"[-+]?(\d+[.,]?\d*|\.\d+)([eE][-+]?\d+)?|[-+]?(nan|inf)", field, re.IGNORECASE))


def _parse_row(line: bytes, dim: int) -> Entry:
    key, *numbers = line.rsplit(None, dim)
    # Some of GloVe's keys have spaces. One that ends in a number is more likely a row that is too long.
    if len(numbers) < dim or (len(parts := key.split()) > 1 and _is_number(parts[-1])):
        raise ValueError(f"expected a key and {dim} numbers, but it has {len(line.split())} fields")
    try:
        with np.errstate(over="ignore"):
            vector = np.array(numbers, np.float32)
    except ValueError:
        vector = np.full(1, np.nan)
    if not np.isfinite(vector).all():
        raise ValueError(f"the vector of {excerpt(key)} has something that is not a finite number")
    return key.strip(), vector


def _text_entries(text: Text) -> Iterator[Entry]:
    lines = (line for line in text.lines() if not line.data.isspace())
    if (first := next(lines, None)) is None:
        return
    header, rows = _HEADER.match(first.data), 0
    dim = int(header[2]) if header else len(first.data.split()) - 1
    if not dim or (not header and not _is_number(first.data.split()[-1])):
        raise text.error(first.offset, f"this is not a vector file: it starts with {excerpt(first.data.strip())}.")
    for rows, line in enumerate(lines if header else chain([first], lines), 1):  # noqa: B007
        try:
            yield _parse_row(line.data, dim)
        except ValueError as fault:
            raise text.error(line.offset, f"{fault}.") from None
    if header and rows != int(header[1]):
        raise text.error(END, f"the file ends after {rows:,} vectors, but its header promises {int(header[1]):,}.")


def _binary_entries(source: Source, at: int, count: int, dim: int) -> Iterator[Entry]:
    chunks, data = plain_chunks(source), b""
    for number in range(count):
        while (space := data.find(b" ", at)) < 0 or space + 1 + 4 * dim > len(data):
            if (more := next(chunks, None)) is None or (space < 0 and len(data) - at > MOST_WORD_BYTES):
                raise OocoreError(f"{source.name} is cut off or damaged: it has {number:,} of its {count:,} vectors.")
            data, at = data[at:] + more, max(at - len(data), 0)
        # The original tool ends each record with a line feed, and gensim does not.
        yield data[at:space].lstrip(b"\n"), np.frombuffer(data, "<f4", dim, space + 1)
        at = space + 1 + 4 * dim
    if any(rest.strip() for rest in chain([data[at:]] if count else [], chunks)):
        raise OocoreError(f"{source.name} has more than the {count:,} vectors of {dim} that its header promises.")


def _parquet_entries(source: Source) -> Iterator[Entry]:
    with opened_parquet(source) as file:
        if not {"word", "vector"} <= set(file.schema_arrow.names):
            raise OocoreError(f"{source.name} needs the columns `word` and `vector`.")
        size = None
        for batch in file.iter_batches(_ROWS, columns=["word", "vector"]):
            for word, vector in zip(batch["word"].to_pylist(), batch["vector"].to_numpy(False), strict=True):
                usable = isinstance(word, str) and isinstance(vector, np.ndarray) and vector.dtype.kind in "fiu"
                if not usable or len(vector) != (size := size or len(vector)):
                    raise OocoreError(
                        f"{source.name}: the row of {word!r:.60} is not a word and a vector like the rest."
                    )
                yield word.encode(), vector.astype("<f4")


def write_vectors(target: Location, format: str, keys: Sequence[str], vectors: Array, force: bool) -> None:
    if format not in FORMATS:
        raise OptionError(f"Vectors export as {', '.join(FORMATS)}, not {format}.")
    forbidden = re.compile(r"[\t\r\n]|^\s*$" if format == "projector" else r"[ \t\r\n\f\v]|^$")
    if format != "parquet" and (key := next(filter(forbidden.search, keys), None)) is not None:
        raise OocoreError(f"The key {excerpt(key)} has white space, which {format} cannot hold. Export as parquet.")
    with new_file(target, force) as file:
        if format == "parquet":
            _write_parquet(file, keys, vectors)
        elif format == "projector":
            with new_file(target.sibling(target.name.removesuffix(".tsv") + ".metadata.tsv"), force) as labels:
                labels.write("\n".join([*keys, ""]).encode())
                np.savetxt(file, vectors, "%.9g", "\t")
        else:
            file.write(b"%d %d\n" % vectors.shape)
            numbers = b" ".join([b"%.9g"] * vectors.shape[1])
            for key, vector in zip(keys, vectors.astype("<f4", copy=False), strict=True):
                row = numbers % tuple(vector.tolist()) if format == "word2vec" else vector.tobytes()
                file.write(b"%b %b\n" % (key.encode(), row))


def _write_parquet(file: BinaryIO, keys: Sequence[str], vectors: Array) -> None:
    arrow, parquet = optional("pyarrow", "parquet"), optional("pyarrow.parquet", "parquet")
    lists = arrow.FixedSizeListArray.from_arrays(vectors.ravel(), vectors.shape[1])
    parquet.write_table(
        arrow.table({"word": keys, "vector": lists}), file, row_group_size=16 * _ROWS, use_dictionary=False
    )
