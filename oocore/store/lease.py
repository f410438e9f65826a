"""One writer at a time for a store on an object store, which has neither locks nor renames."""

import json
import os
import socket
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import psutil

from oocore.errors import OocoreError
from oocore.store.location import Location
from oocore.store.root import MARKER

LEASE = ".oocore-lease"
_SCRATCH = ".oocore-scratch"
_RENEWAL, _EXPIRY = 15, 300


@contextmanager
def leased(target: Location) -> Iterator[tuple[Location, Callable[[], None]]]:
    """Hold the target, and clear what a dead run left there. Gives a scratch folder and a check that it is still held.

    Unless the target has its marker at the end, all that was written is removed.
    """
    file, ended = target / LEASE, threading.Event()
    holder = {"run": uuid.uuid4().hex, "host": socket.gethostname(), "pid": os.getpid()}

    def record() -> bytes:
        return json.dumps(holder | {"renewed": time.time()}).encode()

    def held() -> bool:
        return file.exists() and json.loads(file.read())["run"] == holder["run"]

    def confirm() -> None:
        if not held():
            raise OocoreError(f"Another run took over {target} while this one was stalled.")

    def renew() -> None:
        while not ended.wait(_RENEWAL):
            with suppress(OocoreError):
                confirm()
                file.write(record())

    _acquire(target, record())
    renewer = threading.Thread(target=renew, daemon=True)
    renewer.start()
    try:
        if (target / MARKER).exists():
            raise OocoreError(f"{target} exists: another run has just finished it.")
        _sweep(target)
        yield target / _SCRATCH, confirm
    finally:
        ended.set()
        renewer.join()
        if held():
            _sweep(target)
            file.remove()


def _acquire(target: Location, record: bytes) -> None:
    file = target / LEASE
    if file.exists() and _is_dead(other := json.loads(file.read())):
        # Of several runs that find the same dead lease, only one can create this.
        if not _create(target / _SCRATCH / f"took-over-{other['run']}-{int(time.time() // _EXPIRY)}", b""):
            raise OocoreError(f"Another run is writing {target}. Wait for it, or choose another output.")
        file.write(record)
    elif not _create(file, record):
        raise OocoreError(f"Another run is writing {target}. If it has died, try again in {_EXPIRY // 60} minutes.")


def _create(file: Location, data: bytes) -> bool:
    with file.access() as (fs, path):
        try:
            fs.pipe_file(path, data, mode="create")
        except FileExistsError:
            return False
    return True


def _is_dead(holder: dict[str, Any]) -> bool:
    gone = holder["host"] == socket.gethostname() and not psutil.pid_exists(holder["pid"])
    return bool(gone or time.time() - holder["renewed"] > _EXPIRY)


def _sweep(target: Location) -> None:
    names = target.names()
    for name in [_SCRATCH] if MARKER in names else names:
        if name != LEASE:
            (target / name).remove()
