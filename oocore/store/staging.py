"""Making a store or a file appear whole, or not at all."""

import ctypes
import os
import re
import shutil
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import locket

from oocore.errors import OocoreError
from oocore.kinds import KINDS
from oocore.store.lease import LEASE, leased
from oocore.store.location import Location
from oocore.store.root import MARKER, peek, root_metadata
from oocore.store.writing import Description, Draft


@dataclass(frozen=True)
class NewStore:
    draft: Draft
    _format: str
    _publish: Callable[[bytes], None]

    def commit(self, arrays: dict[str, Description], details: dict[str, Any], **foreign: Any) -> None:
        self._publish(root_metadata(self._format, arrays, details, **foreign))


def check_output(target: Location, format: str, force: bool) -> bool:
    """Refuse a target that holds anything but a store that may be replaced. Returns whether it holds one."""
    names = target.names()
    if not names and (not target.exists() or target.is_folder()):
        return False
    if not target.local and LEASE in names and MARKER not in names:
        return False  # An unfinished run's; the lease decides.
    attributes = peek(target)
    if attributes is None:
        raise OocoreError(f"{target} exists and is not an oocore store, so it stays. Choose another output.")
    if attributes.get("format") not in (list(KINDS) if format in KINDS else [format]):
        raise OocoreError(f"{target} holds another kind of store ({attributes.get('format')}). Choose another output.")
    if not target.local:
        raise OocoreError(f"{target} exists, and an object store cannot replace it safely, even with --force.")
    if not force:
        raise OocoreError(f"{target} exists. Pass --force to replace it, or choose another output.")
    if strangers := set(names) - {MARKER, ".DS_Store", *attributes.get("arrays", ())}:
        raise OocoreError(f"{target} also holds {min(strangers)}, which --force would delete. Move that out first.")
    return True


@contextmanager
def new_store(target: Location, format: str, force: bool = False, durable: bool = False) -> Iterator[NewStore]:
    """Write a store. Nothing is visible, or left behind, unless `commit` is called."""
    if not target.local:
        check_output(target, format, force)
        with leased(target) as (scratch, confirm):

            def mark(metadata: bytes) -> None:
                confirm()
                (target / MARKER).write(metadata)

            yield NewStore(Draft(target, scratch), format, mark)
        return

    with _workshop(target) as (folder, final):
        check_output(target, format, force)
        draft = Draft(*(Location(str(folder / name)).make_folder() for name in ("store", "scratch")))

        def rename(metadata: bytes) -> None:
            (draft.store / MARKER).write(metadata)
            replacing = check_output(target, format, force)
            with target.access():
                if replacing or durable:  # What it supersedes must outlive a power cut until this is on the disk.
                    _flush(folder / "store")
                if not replacing:
                    os.rename(folder / "store", final)
                elif not _exchange(folder / "store", final):
                    os.rename(final, folder / "old")
                    os.rename(folder / "store", final)

        yield NewStore(draft, format, rename)


@contextmanager
def new_file(target: Location, force: bool) -> Iterator[BinaryIO]:
    """Write a file, which appears when the block ends without an error."""
    if target.exists() and (not force or target.is_folder() or (target.local and not os.path.isfile(target.url))):
        hint = "Only a file can be replaced." if force else "Pass --force to replace it."
        raise OocoreError(f"{target} exists. {hint}")
    if target.local:
        with _workshop(target) as (folder, final), target.access():
            with open(folder / "file", "wb") as file:
                yield file
            _flush(folder)
            os.replace(folder / "file", final)
        return
    with target.access() as (fs, path):
        with fs.open(path, "wb", autocommit=False) as upload:
            yield upload
        upload.commit()


@contextmanager
def _workshop(target: Location) -> Iterator[tuple[Path, Path]]:
    """A locked folder beside the target, and the target's real path. Folders of dead runs are cleared away."""
    final = Path(target.url).resolve()
    prefix = f".{final.name[:50]}.partial-{uuid.uuid5(uuid.NAMESPACE_URL, ascii(final.name)).hex[:8]}"
    folder = final.parent / (prefix + uuid.uuid4().hex[:16])
    with target.access():
        folder.mkdir(parents=True)
    lock = locket.lock_file(folder / "lock", timeout=0)
    try:
        with target.access():
            lock.acquire()
            for other in final.parent.iterdir():
                if other != folder and re.fullmatch(re.escape(prefix) + "[0-9a-f]{16}", other.name):
                    with suppress(FileNotFoundError), locket.lock_file(other / "lock", timeout=0):
                        _clear(other, final)
        yield folder, final
    except locket.LockError:
        raise OocoreError(f"Another run is writing {target}. Wait for it, or choose another output.") from None
    finally:
        _clear(folder, final)
        with suppress(locket.LockError, RuntimeError):
            lock.release()


def _clear(folder: Path, final: Path) -> None:
    if (folder / "old").exists() and not final.exists():  # Stopped between the two renames.
        os.rename(folder / "old", final)
    shutil.rmtree(folder, ignore_errors=True)


def _flush(folder: Path) -> None:
    for path in folder.rglob("*"):
        if path.is_file() and path.name != "lock":
            with open(path, "rb+") as file:
                os.fsync(file.fileno())


def _exchange(first: Path, second: Path) -> bool:
    """Swap two folders in one step, where the system can."""
    try:
        renameat2 = ctypes.CDLL(None).renameat2
    except (AttributeError, OSError, TypeError):
        return False
    working_folder, exchange = -100, 2
    return bool(renameat2(working_folder, os.fsencode(first), working_folder, os.fsencode(second), exchange) == 0)
