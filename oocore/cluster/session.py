"""A session is one call's use of a cluster: it gives the cluster tasks, and leaves it as it was found."""

import concurrent.futures
import sys
import time
import uuid
from collections.abc import Callable, Coroutine, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple, TypeVar

import dask
from dask.delayed import Delayed
from distributed import Client, Future, KilledWorker

from oocore.cluster import dask_internals
from oocore.cluster.progress import Progress
from oocore.cluster.worker_state import Failure, close_session, run_task
from oocore.errors import OocoreError
from oocore.options import Work
from oocore.pipelines import pipelined
from oocore.store.location import Location
from oocore.version import __version__

Result = TypeVar("Result")

WORKERS_WAIT, SCHEDULER_WAIT = 60, 60
"""The seconds that a session waits when the cluster has no workers, and when its scheduler does not answer."""

_TICK = 0.2
"""The seconds between two looks at the cluster, while waiting for it."""
_SMALL_RESULTS_AHEAD, _SHOWN_RESULTS_AHEAD = 4096, 256
"""Tasks under way at once. They keep the workers busy while an earlier, slower task is waited for."""


class ClusterGoneError(OocoreError):
    """There is nothing left to run on."""

    def __init__(self, message: str = "The connection to the Dask scheduler was lost.") -> None:
        super().__init__(message)


class Worker(NamedTuple):
    address: str
    threads: int
    memory: int


class Session:
    def __init__(self, client: Client, options: Work, embedded: bool = False) -> None:
        self.client, self.id, self.progress = client, uuid.uuid4().hex, Progress(options.progress)
        self.embedded, self.in_process = embedded, embedded and options.processes == 1
        if client.status != "running" or client.asynchronous:
            raise OocoreError("The Dask client must be open, and not asynchronous.")
        self._most_threads = options.threads or sys.maxsize

    def workers(self) -> list[Worker]:
        """The workers that are there now. If there are none, this waits for one."""
        deadline = time.monotonic() + WORKERS_WAIT
        while not (found := self.ask(dask_internals.list_workers(self.client))):
            if time.monotonic() > deadline:
                hint = "Start some, and retry."
                raise ClusterGoneError(f"The cluster has had no workers for {WORKERS_WAIT} seconds. {hint}")
            time.sleep(_TICK)
        return [
            Worker(address, min(threads, self._most_threads), memory or sys.maxsize)
            for address, (threads, memory) in sorted(found.items())
        ]

    def threads(self) -> int:
        return sum(worker.threads for worker in self.workers())

    def ask(self, request: Coroutine[Any, Any, Result]) -> Result:
        """Wait for the scheduler's answer to a request."""
        # Ticks are counted, not seconds, so that a process that was suspended does not give up on waking.
        ticks = iter(range(round(SCHEDULER_WAIT / _TICK)))

        def check_patience() -> None:
            if self.client.status != "running" or next(ticks, None) is None:
                raise ClusterGoneError

        try:
            return self._await(request, check_patience)
        except OSError as error:
            raise ClusterGoneError from error

    def _await(self, coroutine: Coroutine[Any, Any, Result], watch: Callable[[], object]) -> Result:
        """Run a coroutine on the client's event loop, and call `watch` at each tick until it is done."""
        if self.client.status != "running":
            coroutine.close()
            raise ClusterGoneError
        answer = dask_internals.run_on_loop(self.client, coroutine)
        try:
            while not concurrent.futures.wait([answer], _TICK).done:
                watch()
            return answer.result()
        finally:
            answer.cancel()

    def submit(
        self,
        function: Callable[..., Result],
        *inputs: Any,
        after: Sequence[Future[Any]] = (),
        on: Worker | None = None,
        name: str | None = None,
    ) -> Future[Result]:
        """Start a task on the results of `inputs`, once the tasks in `after` have succeeded too.

        Constant arguments belong in a `partial`, where Dask leaves them be. The dashboard shows the function's name,
        unless another is given.
        """
        key = f"{(name or _name_of(function)).strip('_').replace('_', '-')}-{uuid.uuid4().hex}"
        task = partial(run_task, self.id, function, len(inputs))
        if any(isinstance(value, Delayed) for value in inputs):
            future: Future[Result] = self.client.compute(dask.delayed(task)(*inputs, dask_key_name=key))
            return future
        return self.client.submit(task, *inputs, *after, key=key, workers=[on.address] if on else None)

    def share(self, value: Result) -> Future[Result]:
        """Send a large value to the workers once."""
        [future] = self.client.scatter([value], hash=False, broadcast=True, direct=self.in_process)
        return future  # type: ignore[no-any-return]

    def results(self, futures: Sequence[Future[Result]], watch: Callable[[], object] | None = None) -> list[Result]:
        """Wait for tasks, and raise the first one's error if any failed. `watch` is called a few times a second."""
        try:
            values: list[Any] = self._await(self.client.gather(list(futures), asynchronous=True), watch or self.workers)
        except KilledWorker as error:
            raise OocoreError(f"Workers keep dying in {error.task}. They may need more memory.") from error
        except concurrent.futures.CancelledError as error:
            self.workers()  # If the whole cluster is gone, this says so.
            raise OocoreError(f"The cluster dropped a task: {error}") from error
        for value in values:
            if isinstance(value, Failure):
                raise value.error
        return values

    def result(self, future: Future[Result], watch: Callable[[], object] | None = None) -> Result:
        return self.results([future], watch)[0]

    def stream(
        self, function: Callable[..., Result], items: Iterable[Any], *shared: Future[Any], ahead: int = 0
    ) -> Iterator[Result]:
        """Yield `function(item, *shared)` for each item, in order, with a bounded number of tasks under way."""

        def start(item: Any) -> Callable[[], Result]:
            if isinstance(item, Delayed):
                return partial(self.result, self.submit(function, item, *shared))
            return partial(self.result, self.submit(partial(function, item), *shared))

        return pipelined(start, items, ahead or 2 * self.threads())

    def map(self, function: Callable[[Any], Result], items: Iterable[Any]) -> list[Result]:
        """Like `stream`, for results that are small enough to wait in any number."""
        return list(self.stream(function, items, ahead=_SMALL_RESULTS_AHEAD))

    def map_shown(
        self, title: str, function: Callable[[Any], Result], items: Sequence[Any], sizes: Sequence[int], unit: str
    ) -> Iterator[Result]:
        """Like `stream`, with a progress bar that each item advances by its size."""
        with self.progress.bar(title, sum(sizes), unit) as update:
            done, results = 0, self.stream(function, items, ahead=_SHOWN_RESULTS_AHEAD + 4 * self.threads())
            for size, result in zip(sizes, results, strict=True):
                done += size
                update(done, "")
                yield result

    def check_visible(self, location: Location, hint: str = "Put it on storage that they share.") -> None:
        """Raise an error that names any workers that cannot see a file or folder."""
        if not self.in_process and (blind := [name for name, seen in self.on_all(location.exists).items() if not seen]):
            raise OocoreError(f"These workers cannot see {location.url}: {', '.join(blind)}. {hint}")

    def check_versions(self) -> None:
        def version() -> str:  # A local function is sent by value, so it runs on workers that cannot import oocore.
            try:
                return str(__import__("oocore").__version__)
            except ImportError:
                return "none"

        versions = {"the scheduler": self.client.run_on_scheduler(version)} | self.on_all(version)
        if others := [f"{name} has {found}" for name, found in versions.items() if found != __version__]:
            raise OocoreError(f"The whole cluster needs oocore {__version__}, but {', '.join(others)}.")

    def on_all(self, function: Callable[[], Any]) -> dict[str, Any]:
        """Call a function on each worker's event loop. Workers that cannot be reached are left out of the answers."""
        answers = self.client.run(function, on_error="return")
        for answer in answers.values():
            if isinstance(answer, OocoreError):
                raise answer
        return {name: answer for name, answer in answers.items() if not isinstance(answer, OSError)}

    def close(self) -> None:
        if self.client.status != "running":
            return
        with suppress(Exception):  # A lost cluster has nothing to release, and the first error matters more.
            self.client.run(close_session, self.id, on_error="ignore")


def _name_of(function: Callable[..., Any]) -> str:
    if isinstance(function, partial):
        return _name_of(function.func)
    return getattr(function, "__name__", type(function).__name__).strip("<>")
