"""Saying that kernels are being compiled, in this process or on a worker."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, partial
from typing import Any

from oocore.cluster.session import Session
from oocore_kernels.numba_internals import on_compile

_TOPIC = "oocore-compiling"
_NOTICE = "Compiling kernels for this machine. That takes some seconds, and is cached for later runs."

_stop_listening: dict[str, Callable[[], None]] = {}
"""For each worker of this process, by its id, the function that removes its listener."""


def _listen_on_worker(dask_worker: Any) -> None:
    if stop := _stop_listening.pop(dask_worker.id, None):
        stop()
    _stop_listening[dask_worker.id] = on_compile(cache(partial(dask_worker.log_event, _TOPIC, None)))


@contextmanager
def announcing_compilation(session: Session) -> Iterator[None]:
    announce_once = cache(partial(session.progress.say, _NOTICE))
    if not session.in_process:
        session.client.subscribe_topic(_TOPIC, lambda _: announce_once())
        session.on_all(_listen_on_worker)
    stop = on_compile(announce_once)
    try:
        yield
    finally:
        stop()
        with suppress(Exception):  # Nothing was subscribed, or the cluster is gone.
            session.client.unsubscribe_topic(_TOPIC)
