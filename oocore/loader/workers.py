"""Where batches are made. Each kind of worker turns orders into results, in order, with a bounded number under way."""

import multiprocessing
import time
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from multiprocessing.pool import ThreadPool
from typing import Any

from oocore.errors import OocoreError
from oocore.loader.batches import Failed, Maker, Order
from oocore.loader.processes import ProcessPool, portable
from oocore.options import LoaderWork, Work
from oocore.pipelines import pipelined

Submit = Callable[[Any], Callable[[], Any]]
"""Starts work on an item, and returns a function that waits for its result."""


def stuck(timeout: float) -> OocoreError:
    return OocoreError(
        f"A worker gave no batch for {timeout:g} seconds. batch_fn may be stuck on a lock or on slow storage, or the "
        "machine may be short of memory. Raise timeout= if it is only slow, or try without workers to see where."
    )


@contextmanager
def on_threads(function: Callable[[Any], Any], count: int, timeout: float) -> Iterator[Submit]:
    """The threads are daemons: a stuck one cannot be ended, but it does not keep Python from exiting."""
    pool, abandoned = ThreadPool(count), []

    def wait(result: Any) -> Any:
        try:
            return result.get(timeout)
        except multiprocessing.TimeoutError:
            abandoned.append(result)
            raise stuck(timeout) from None

    try:
        yield lambda item: partial(wait, pool.apply_async(function, [item]))
    finally:
        pool.terminate()
        if not abandoned:
            pool.join()


def make_batch(order: Order, maker: Maker) -> Any:
    return [portable(maker(order))]  # In a list, so that no result is taken for a task's own failure.


def results(maker: Maker, orders: Iterable[Order], options: LoaderWork) -> Generator[Any | Failed, None, None]:
    if options.threads:
        with on_threads(maker, options.threads, options.timeout) as submit:
            yield from pipelined(submit, orders, options.threads * options.prefetch)
    elif options.processes:
        ahead = options.processes * options.prefetch
        with ProcessPool(maker, options.processes, ahead + 1, options.timeout, stuck) as pool:
            yield from pipelined(pool.submit, orders, ahead)
    elif options.client is not None:
        yield from _on_cluster(maker, orders, options)
    else:
        yield from map(maker, orders)


def _on_cluster(maker: Maker, orders: Iterable[Order], options: LoaderWork) -> Iterator[Any]:
    from oocore.cluster.connecting import connect  # Dask takes a second to import.
    from oocore.cluster.session import Shared

    with connect(Work(client=options.client)) as session:
        if maker.sampler:
            session.check_visible(maker.sampler.location)
        shared = Shared(maker)

        def wait(result: Callable[..., Any]) -> Any:
            deadline = time.monotonic() + options.timeout

            def watch() -> None:
                if time.monotonic() > deadline:
                    raise stuck(options.timeout)

            return result(watch)[0]

        def submit(order: Order) -> Callable[[], Any]:
            return partial(wait, session.start(partial(make_batch, order), shared))

        yield from pipelined(submit, orders, session.threads() * options.prefetch)
