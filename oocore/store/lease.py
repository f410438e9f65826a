"""One writer at a time for a store on an object store, which has neither locks nor renames."""

import errno
import json
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from oocore.errors import DeniedError, MissingFileError, OocoreError
from oocore.store import heartbeats
from oocore.store.location import MARKER, Location

LEASE = ".oocore-lease"
_SCRATCH = ".oocore-scratch"
_SECONDS_TO_SETTLE = 1.0
"""Where writes cannot be conditional, a run waits this long to see whether another one's lease replaces its own."""


class Lease(NamedTuple):
    """One run's hold on a target. It can be sent to workers."""

    target: Location
    run: str

    @property
    def file(self) -> Location:
        return self.target / LEASE

    @property
    def scratch(self) -> Location:
        return self.target / _SCRATCH / self.run

    @property
    def token(self) -> Location:
        """A run that takes over removes this first. It shows the loss even if a late renewal brings the lease back."""
        return self.scratch / "token"

    def is_held(self) -> bool:
        holder = _holder(self.file)
        return holder is not None and holder["run"] == self.run

    def confirm(self) -> None:
        if not self.is_held():
            raise self._lost()

    def renew(self) -> None:
        self.confirm()
        self.file.write(heartbeats.record(self.run))

    def publish(self, metadata: bytes) -> None:
        """Write the marker that makes the store visible."""
        self.confirm()
        if not self.token.exists() or not _create(self.target / MARKER, metadata):
            raise self._lost()

    def _lost(self) -> OocoreError:
        return OocoreError(f"Another run took over {self.target} while this one was stalled.")


@contextmanager
def leased(target: Location, can_list: bool) -> Iterator[Lease]:
    """Hold the target. If it can be listed, clear what a dead run left there, and at the end what this one did."""
    lease = Lease(target, uuid.uuid4().hex)
    _acquire(lease)
    try:
        with heartbeats.beating(lease.renew):
            if (target / MARKER).exists():
                raise OocoreError(f"{target} exists: another run has just finished it.")
            if can_list:
                _sweep(target)
            lease.token.write(b"")
            yield lease
    finally:
        if lease.is_held():
            if can_list:
                _sweep(target)
            lease.token.remove()
            lease.file.remove()
        elif can_list:
            lease.scratch.remove()


def _holder(file: Location) -> dict[str, Any] | None:
    try:
        return dict(json.loads(file.read()))
    except (MissingFileError, DeniedError):
        return None
    except ValueError:  # Some file systems show a file before it is whole.
        time.sleep(_SECONDS_TO_SETTLE)
    try:
        return dict(json.loads(file.read()))
    except ValueError:
        raise OocoreError(f"{file} is damaged. Remove it, if no other run is writing there.") from None


def _acquire(lease: Lease) -> None:
    busy = OocoreError(f"Another run is writing {lease.target}. {heartbeats.WAIT_ADVICE}")
    other, record = _holder(lease.file), heartbeats.record(lease.run)
    if other is None:
        if not _create(lease.file, record):
            raise busy
        settled = not _put_if_absent(lease.file, record)  # This succeeds only if the server ignores the condition.
    elif heartbeats.is_dead(other):
        Lease(lease.target, other["run"]).token.remove()
        lease.file.write(record)
        settled = False
    else:
        raise busy
    if not settled:
        time.sleep(_SECONDS_TO_SETTLE)
        if not lease.is_held():
            raise busy


def _create(file: Location, data: bytes) -> bool:
    """Write a file unless it exists, and return whether it was written."""
    return not file.exists() and _put_if_absent(file.make_parent(), data)


def _put_if_absent(file: Location, data: bytes) -> bool:
    with file.access() as (fs, path):
        try:
            fs.pipe_file(path, data, mode="create")
        except FileExistsError:
            return False
        except OSError as error:
            if error.errno != errno.ENOSYS:
                raise
            fs.pipe_file(path, data)  # The server refuses conditions outright.
    return True


def _sweep(target: Location) -> None:
    names = target.names()
    for name in [_SCRATCH] if MARKER in names else names:
        if name != LEASE:
            (target / name).remove()
