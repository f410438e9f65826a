"""A file or folder, on a disk or behind any fsspec URL."""

import os
import re
import shutil
import tempfile
import uuid
import weakref
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import Any, BinaryIO, Self, cast

import fsspec

from oocore.errors import MissingFileError, OocoreError, optional
from oocore.options import PathLike

_URL = re.compile(r"[a-zA-Z][\w+:]+://")


class _Temporary:
    """Removes a folder once nothing in this process refers to it. A copy sent elsewhere owns nothing."""

    def __init__(self, path: str) -> None:
        weakref.finalize(self, shutil.rmtree, path, ignore_errors=True)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(None), ()

    def __deepcopy__(self, memo: Any) -> Self:
        return self


@dataclass(frozen=True)
class Location:
    url: str  # an absolute path, if local
    options: Mapping[str, Any] = field(default_factory=dict, compare=False, repr=False)
    owner: _Temporary | None = field(default=None, compare=False, repr=False)

    @classmethod
    def of(cls, path: "PathLike | Location", options: Mapping[str, Any] | None = None) -> "Location":
        if isinstance(path, Location):
            return path
        if not isinstance(path, str | os.PathLike) or not os.fspath(path):
            raise OocoreError(f"Expected a path or URL, not {path!r:.60}.")
        text = os.fspath(path).removeprefix("file://")
        if _URL.match(text):
            return cls(text.rstrip("/"), options or {})
        return cls(os.path.abspath(os.path.expanduser(text)))

    @classmethod
    def temporary(cls) -> Self:
        """A new folder that lasts as long as any location within it is in use."""
        path = tempfile.mkdtemp(prefix="oocore-")
        return cls(path, owner=_Temporary(path))

    def __truediv__(self, name: str) -> Self:
        return replace(self, url=f"{self.url}/{name}")

    def __str__(self) -> str:
        with suppress(OSError):
            return self.url.removeprefix(os.getcwd() + os.sep)
        return self.url

    @property
    def local(self) -> bool:
        return not _URL.match(self.url)

    @property
    def name(self) -> str:
        return self.url.rsplit("/", 1)[-1]

    def sibling(self, name: str) -> Self:
        return replace(self, url=self.url.removesuffix(self.name) + name)

    @contextmanager
    def access(self) -> Iterator[tuple[Any, str]]:
        """The file system and the path in it. Whatever goes wrong with them is reported under this location's name."""
        try:
            if self.local:
                yield fsspec.filesystem("file"), self.url
                return
            if self.url.startswith("s3://"):
                optional("s3fs", "s3")
            yield fsspec.url_to_fs(self.url, **{**self.options, "use_listings_cache": False})
        except OocoreError:
            raise
        except FileNotFoundError as error:
            raise MissingFileError(f"{self}: no such file or folder.") from error
        except Exception as error:
            if self.local and not isinstance(error, OSError):  # Object stores' libraries raise types of their own.
                raise
            raise OocoreError(f"{self}: {getattr(error, 'strerror', None) or error}") from error

    def exists(self) -> bool:
        with self.access() as (fs, path):
            try:
                fs.info(path)  # Unlike `fs.exists`, this tells a refusal from an absence.
            except (FileNotFoundError, NotADirectoryError):
                return False
            return True

    def is_folder(self) -> bool:
        with self.access() as (fs, path):
            return bool(fs.isdir(path))

    def names(self) -> list[str]:
        """What a folder holds; nothing if there is no such folder."""
        with self.access() as (fs, path):
            entries = fs.ls(path, detail=False) if fs.isdir(path) else []
            return sorted(entry.rstrip("/").rsplit("/", 1)[-1] for entry in entries if entry.rstrip("/") != path)

    def size(self) -> int:
        """The bytes in a file, or in all the files of a folder."""
        with self.access() as (fs, path):
            return int(fs.du(path) if fs.isdir(path) else fs.size(path))

    def open(self) -> BinaryIO:
        with self.access() as (fs, path):
            return cast(BinaryIO, open(path, "rb") if self.local else fs.open(path, "rb"))

    def read(self, start: int | None = None, stop: int | None = None) -> bytes:
        with self.access() as (fs, path):
            return b"" if start is not None and start == stop else bytes(fs.cat_file(path, start=start, end=stop))

    def write(self, data: bytes | memoryview) -> None:
        """Make the file appear whole. Its folder must exist."""
        with self.access() as (fs, path):
            if not self.local:
                fs.pipe_file(path, bytes(data))
                return
            partial = f"{path}.{uuid.uuid4().hex}"
            with open(partial, "wb") as file:
                file.write(data)
            os.replace(partial, path)

    def make_folder(self) -> Self:
        if self.local:
            with self.access():
                os.makedirs(self.url, exist_ok=True)
        return self

    def remove(self) -> None:
        with self.access() as (fs, path), suppress(FileNotFoundError):
            if self.local:
                fs.rm(path, recursive=True)
            else:  # `rm` would read brackets and stars in the name as a pattern.
                for name in fs.find(path):
                    fs.rm_file(name)
