"""Finding input files, in a stable order."""

import glob
import os
import shutil
import stat
import sys
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from oocore.errors import OocoreError
from oocore.options import PathLike
from oocore.store.location import Location

_SPARK_NOTES = {"_SUCCESS", "_metadata", "_common_metadata"}
_COMPRESSED = {"gz", "gzip", "bz2", "xz", "zst", "zstd"}


@dataclass(frozen=True)
class Source:
    location: Location
    name: str  # for messages
    size: int
    label: str  # the path within the folder that was asked for, else the name

    @classmethod
    def of(cls, location: Location, size: int | None = None, label: str = "") -> "Source":
        # A file's name need not be UTF-8.
        name, label = (os.fsencode(text).decode(errors="backslashreplace") for text in (str(location), label))
        if size is None and location.is_folder():
            raise OocoreError(f"{name} is a folder, where a file was expected.")
        return cls(location, name, location.size() if size is None else size, label or name)

    @property
    def way_around(self) -> str:
        """For a message that refuses the whole file."""
        return " To leave files of a folder out, give a pattern such as 'FOLDER/**/*.txt'." * (self.label != self.name)

    @property
    def plain_name(self) -> str:
        """The file's name without any extension for compression."""
        stem, _, extension = self.location.name.rpartition(".")
        return stem if stem and extension.lower() in _COMPRESSED else self.location.name

    @property
    def extension(self) -> str:
        return os.path.splitext(self.plain_name)[1].lower()


def find_sources(
    inputs: PathLike | Iterable[PathLike], options: Mapping[str, Any] | None, scratch: Location, output: Location
) -> list[Source]:
    """The inputs in the order given, with the files of each folder or pattern sorted by path.

    What can be read only once (`-`, a pipe) is copied to `scratch`.
    """
    sources: list[Source] = []
    for path in [inputs] if isinstance(inputs, str | os.PathLike) else inputs:
        location = Location.of(path, options)
        if path == "-" or _is_pipe(location):
            copy = _copy(None if path == "-" else location, scratch / f"input-{len(sources)}-{location.name}")
            name = "standard input" if path == "-" else str(location)
            sources.append(Source(copy, name, copy.size(), name))
            continue
        found = [source for source in _expand(location) if not source.location.url.startswith(output.url + "/")]
        if not found:
            raise OocoreError(
                f"{location}: no files there." if location.exists() else f"{location}: no such file or folder."
            )
        sources += found
    if not sources:
        raise OocoreError("No input was given.")
    return sources


def _is_pipe(location: Location) -> bool:
    if not location.local or not os.path.exists(location.url):
        return False
    mode = os.stat(location.url).st_mode
    return stat.S_ISFIFO(mode) or location.url.startswith(("/dev/stdin", "/dev/fd/"))


def _copy(pipe: Location | None, copy: Location) -> Location:
    with copy.access() as (fs, path), fs.open(path, "wb") as sink:
        if pipe is None:
            shutil.copyfileobj(sys.stdin.buffer, sink, 2**20)
        else:
            with pipe.open() as stream:
                shutil.copyfileobj(stream, sink, 2**20)
    return copy


def _expand(location: Location) -> Iterator[Source]:
    if location.is_folder():
        files = _walk(location)
        for label in sorted(files):
            parts = label.split("/")
            if parts[-1] not in _SPARK_NOTES and not any(part.startswith(".") for part in parts):
                yield Source.of(location / label, files[label], label)
    elif location.exists():
        yield Source.of(location)
    elif glob.has_magic(location.url):
        with location.access() as (fs, path):
            matches = glob.glob(path, recursive=True) if location.local else map(fs.unstrip_protocol, fs.glob(path))
        places = (replace(location, url=match.rstrip("/")) for match in sorted(matches))
        # A pattern with ** matches a folder and its files too.
        found = (source for place in places if place.exists() for source in _expand(place))
        yield from {source.location: replace(source, label=source.name) for source in found}.values()


def _walk(folder: Location) -> dict[str, int]:
    """The size of each file, by its path within the folder."""
    with folder.access() as (fs, root):
        if not folder.local:
            found = fs.find(root, detail=True).items()
            return {path[len(root) :].lstrip("/"): facts["size"] for path, facts in found if not path.endswith("/")}
    sizes, seen = {}, set()

    def fail(error: OSError) -> None:
        raise OocoreError(f"{error.filename}: {error.strerror}") from error

    for parent, folders, names in os.walk(root, onerror=fail, followlinks=True):
        if (real := os.path.realpath(parent)) in seen:
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        for path in (os.path.join(parent, name) for name in names if not name.startswith(".")):
            if not os.path.isfile(path):
                raise OocoreError(f"{path} is a broken link, or not a plain file.")
            sizes[os.path.relpath(path, root).replace(os.sep, "/")] = os.path.getsize(path)
    return sizes
