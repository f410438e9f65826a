"""A run on a cluster: giving it tasks, and leaving it as it was found."""

import asyncio
import sys
import threading
import time
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple, TypeAlias, TypeVar, cast

import dask
from dask.delayed import Delayed
from dask.utils import funcname
from distributed import Client, Future, KilledWorker

from oocore.cluster.progress import Progress
from oocore.cluster.resident import Failure, close_run, run_task
from oocore.errors import OocoreError
from oocore.options import Work
from oocore.pipelines import pipelined
from oocore.store.location import Location
from oocore.version import __version__

Result = TypeVar("Result")
Pending: TypeAlias = Future[Any]

WORKERS_WAIT, SCHEDULER_WAIT = 60, 60
"""Seconds that a run waits when the cluster has no workers, and when its scheduler does not answer."""

_TICK = 0.2


class ClusterGoneError(OocoreError):
    """There is nothing left to run on."""


class Worker(NamedTuple):
    address: str
    threads: int
    memory: int


class Cluster:
    """One run's handle on a Dask client."""

    def __init__(self, client: Client, options: Work, embedded: bool = False) -> None:
        self.client, self.embedded, self.in_process = client, embedded, embedded and options.processes == 1
        self.progress, self.run = Progress(options.progress), uuid.uuid4().hex
        if client.status != "running" or client.asynchronous:
            raise OocoreError("The Dask client must be open, and not asynchronous.")
        self._loop = cast(Any, client.loop).asyncio_loop
        self._most_threads = options.threads or sys.maxsize

    def workers(self) -> list[Worker]:
        """The workers that are there now. Waits for one if there are none."""
        deadline = time.monotonic() + WORKERS_WAIT
        while not (found := self.ask("identity", n_workers=-1)["workers"]):
            if time.monotonic() > deadline:
                raise ClusterGoneError(
                    f"The cluster has had no workers for {WORKERS_WAIT} seconds. Start some, and retry."
                )
            time.sleep(_TICK)
        return [
            Worker(address, min(facts["nthreads"], self._most_threads), facts["memory_limit"] or sys.maxsize)
            for address, facts in sorted(found.items())
        ]

    def threads(self) -> int:
        return sum(worker.threads for worker in self.workers())

    def ask(self, handler: str, **message: Any) -> Any:
        """Call one of the scheduler's handlers."""
        answer = asyncio.run_coroutine_threadsafe(self._asking(handler, message), self._loop)
        try:
            for _ in range(round(SCHEDULER_WAIT / _TICK)):
                if self.client.status != "running":
                    break
                with suppress(TimeoutError):
                    return answer.result(_TICK)
        except OSError:
            pass
        answer.cancel()
        raise ClusterGoneError("The connection to the Dask scheduler was lost.")

    async def _asking(self, handler: str, message: dict[str, Any]) -> Any:
        return await getattr(self.client.scheduler, handler)(**message)

    def submit(
        self, function: Callable[..., Any], *inputs: Any, after: Sequence[Pending] = (), on: str | None = None
    ) -> Pending:
        """Start a task on the results of `inputs`, once those `after` have also succeeded.

        Constant arguments belong in a `partial`, where Dask leaves them be.
        """
        key = f"{funcname(function).strip('_').replace('_', '-')}-{uuid.uuid4().hex}"
        task = partial(run_task, self.run, function, len(inputs))
        if any(isinstance(value, Delayed) for value in inputs):
            future: Pending = self.client.compute(dask.delayed(task)(*inputs, dask_key_name=key))
            return future
        return self.client.submit(task, *inputs, *after, key=key, workers=on and [on])

    def share(self, value: Any) -> Pending:
        """Send a large value to the workers once."""
        [future] = self.client.scatter([value], hash=False, broadcast=True, direct=self.in_process)
        return future  # type: ignore[no-any-return]

    def result(self, future: Pending, watch: Callable[[], object] | None = None) -> Any:
        """Wait for a task, calling `watch` a few times a second."""
        done = threading.Event()
        future.add_done_callback(lambda _: done.set())
        while not done.wait(_TICK):
            (watch or self.workers)()
        try:
            value = future.result()
        except KilledWorker as error:
            raise OocoreError(f"Workers keep dying in {error.task}. They may need more memory.") from error
        except CancelledError as error:
            self.workers()
            raise OocoreError(f"The cluster dropped a task: {error}") from error
        if isinstance(value, Failure):
            raise value.error
        return value

    def stream(
        self, function: Callable[..., Result], items: Iterable[Any], *shared: Pending, ahead: int = 0
    ) -> Iterator[Result]:
        """`function(item, *shared)` for each item, in order, with a bounded number under way."""

        def start(item: Any) -> Callable[[], Result]:
            task = (function, item) if isinstance(item, Delayed) else (partial(function, item),)
            return partial(self.result, self.submit(*task, *shared))

        return pipelined(start, items, ahead or 2 * self.threads())

    def map(self, function: Callable[[Any], Result], items: Iterable[Any]) -> list[Result]:
        """The same, for small results: one slow item does not hold up the rest."""
        return list(self.stream(function, items, ahead=4096))

    def map_shown(
        self, title: str, function: Callable[[Any], Result], items: Sequence[Any], sizes: Sequence[int], unit: str
    ) -> Iterator[Result]:
        with self.progress.bar(title, sum(sizes), unit) as update:
            done = 0
            for size, result in zip(sizes, self.stream(function, items, ahead=256 + 4 * self.threads()), strict=True):
                done += size
                update(done, "")
                yield result

    def check_visible(self, location: Location, mend: str = "Put it on storage that they share.") -> None:
        """Name the workers that cannot see a file or folder."""
        if not self.in_process and (blind := [name for name, seen in self.on_all(location.exists).items() if not seen]):
            raise OocoreError(f"These workers cannot see {location.url}: {', '.join(blind)}. {mend}")

    def check_versions(self) -> None:
        def version() -> str:  # Sent by value, for workers that cannot import oocore.
            try:
                return str(__import__("oocore").__version__)
            except ImportError:
                return "none"

        versions = {"the scheduler": self.client.run_on_scheduler(version)} | self.on_all(version)
        if others := [f"{name} has {found}" for name, found in versions.items() if found != __version__]:
            raise OocoreError(f"The whole cluster needs oocore {__version__}, but {', '.join(others)}.")

    def on_all(self, function: Callable[[], Any]) -> dict[str, Any]:
        answers = self.client.run(function, on_error="return")
        for answer in answers.values():
            if isinstance(answer, OocoreError):
                raise answer
        return {name: answer for name, answer in answers.items() if not isinstance(answer, OSError)}

    def close(self) -> None:
        if self.client.status != "running":
            return
        with suppress(Exception):  # A lost cluster has nothing to release, and the first error matters more.
            self.client.run(close_run, self.run, on_error="ignore")
