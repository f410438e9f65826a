"""Telling whether a writer is alive, where no lock can: it keeps a record of itself fresh."""

import json
import os
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import psutil

from oocore.errors import OocoreError

EXPIRY = 300
"""A writer counts as dead after this many seconds without a new record."""
WAIT_ADVICE = f"If it has died, try again in {EXPIRY // 60} minutes."
_SECONDS_BETWEEN_RECORDS = 15


def _process_space() -> str | None:
    """A name for the processes whose ids this one shares. Containers may share a host name and not those."""
    try:
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        return f"{socket.gethostname()} {boot} {os.stat('/proc/self/ns/pid').st_ino}"
    except OSError:
        return None


def record(run: str) -> bytes:
    host = _process_space() or f"{socket.gethostname()} unknown"
    return json.dumps({"run": run, "host": host, "pid": os.getpid(), "renewed": time.time()}).encode()


def is_dead(writer: dict[str, Any]) -> bool:
    if time.time() - writer["renewed"] > EXPIRY:
        return True
    try:
        is_here = writer["host"] == _process_space()
        return bool(is_here and psutil.Process(writer["pid"]).status() == psutil.STATUS_ZOMBIE)
    except psutil.NoSuchProcess:
        return True
    except psutil.AccessDenied:
        return False


@contextmanager
def beating(renew: Callable[[], None]) -> Iterator[None]:
    """Call `renew` now and then on another thread. One that fails is simply tried again the next time."""
    ended = threading.Event()

    def beat() -> None:
        while not ended.wait(_SECONDS_BETWEEN_RECORDS):
            with suppress(OocoreError):
                renew()

    (thread := threading.Thread(target=beat, daemon=True)).start()
    try:
        yield
    finally:
        ended.set()
        thread.join()
