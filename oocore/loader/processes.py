"""Worker processes that take orders and hand batches over through shared memory.

The memory has no name, so nothing is left of it however the processes end. A slot holds one pickle at a time, and a
socket carries only the slots' numbers.
"""

import os
import pickle
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from typing import Any, Self

import cloudpickle

from oocore.errors import OocoreError
from oocore.loader.batches import Failed

_START_SECONDS = 120
_START = "import sys; sys.path[:] = sys.argv[2:]; from oocore.loader.processes import serve; serve(int(sys.argv[1]))"


def _put(slot: int, value: Any) -> None:
    with open(slot, "wb", closefd=False) as file:
        file.seek(0)
        cloudpickle.dump(value, file, protocol=5)


def _take(slot: int) -> Any:
    """The arrays are copies, so they outlive the slot's next use."""
    with open(slot, "rb", closefd=False) as file:
        os.lseek(slot, 0, os.SEEK_SET)
        return pickle.load(file)


def portable(result: Any) -> Any:
    """An error that cannot be rebuilt in another process is replaced by one that can."""
    if isinstance(result, Failed):
        try:
            pickle.loads(cloudpickle.dumps(result.error))
        except Exception:
            return result._replace(error=OocoreError(f"batch_fn raised {result.error!r}"))
    return result


def serve(descriptor: int) -> None:
    """A worker's life. It ends when its parent closes the socket, or dies."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    with Connection(descriptor) as connection:
        try:
            maker = _take(connection.recv())
            connection.send(None)
            while True:
                slot = connection.recv()
                _put(slot, portable(maker(_take(slot))))
                connection.send(slot)
        except (EOFError, ConnectionError):
            return


class ProcessPool:
    def __init__(self, maker: Any, count: int, slots: int, timeout: float, stuck: Callable[[float], Exception]) -> None:
        self._timeout, self._stuck, self._sent = timeout, stuck, 0
        with ExitStack() as stack:
            self._slots = [self._new_slot(stack) for _ in range(slots)]
            self._workers = [self._start(stack, maker) for _ in range(count)]
            for process, connection in self._workers:  # Starting Python does not count against a batch's time.
                self._answer(process, connection, max(timeout, _START_SECONDS))
            self._resources = stack.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._resources.close()

    def submit(self, order: Any) -> Callable[[], Any]:
        """Fewer orders than there are slots may be under way."""
        slot = self._slots[self._sent % len(self._slots)]
        process, connection = self._workers[self._sent % len(self._workers)]
        self._sent += 1
        _put(slot, order)
        try:
            connection.send(slot)
        except OSError:
            raise _died(process) from None
        return lambda: _take(self._answer(process, connection, self._timeout))

    def _answer(self, process: "subprocess.Popen[bytes]", connection: Connection, timeout: float) -> Any:
        try:
            if not connection.poll(timeout):
                raise self._stuck(timeout)
            return connection.recv()
        except (EOFError, OSError):
            raise _died(process) from None

    @staticmethod
    def _new_slot(stack: ExitStack) -> int:
        if not hasattr(os, "memfd_create"):
            return stack.enter_context(tempfile.TemporaryFile()).fileno()
        stack.callback(os.close, slot := os.memfd_create("oocore-batch"))
        return slot

    def _start(self, stack: ExitStack, maker: Any) -> Any:
        if os.name != "posix":  # Only there can a child process be given open files by number.
            raise OocoreError("A loader cannot start worker processes on this system. Use threads= or client= instead.")
        own = self._new_slot(stack)
        try:
            _put(own, maker)
        except (pickle.PicklingError, TypeError) as error:
            raise OocoreError(
                f"batch_fn and the sequence must be picklable for processes; or use threads: {error}"
            ) from error
        ours, theirs = Pipe()
        with theirs:
            command = [sys.executable, "-c", _START, str(theirs.fileno()), *sys.path]
            process = subprocess.Popen(command, stdin=subprocess.DEVNULL, pass_fds=[theirs.fileno(), own, *self._slots])
        for end in (process.wait, process.kill, ours.close):
            stack.callback(end)
        ours.send(own)
        return process, ours


def _died(process: "subprocess.Popen[bytes]") -> OocoreError:
    return OocoreError(
        f"A worker process died with status {process.wait()}. It may have run out of memory (-9), crashed in compiled "
        "code (-11), called exit, or printed an error above. Try without workers to see which."
    )
