"""Saying that kernels are being compiled, in this process or on a worker."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, partial
from typing import Any

from numba.core import event

from oocore.cluster.session import Cluster

_COMPILE, _TOPIC = "numba:compile", "oocore-compiling"
_NOTICE = "Compiling kernels for this machine. That takes some seconds, and is cached for later runs."


class _FirstCompile(event.Listener):  # type: ignore[misc]
    def __init__(self, action: Callable[[], object]) -> None:
        self._action = cache(action)

    def on_start(self, started: Any) -> None:
        self._action()

    def on_end(self, ended: Any) -> None:
        pass


def _listen_on_worker(dask_worker: Any) -> None:
    if earlier := dask_worker.extensions.get(_TOPIC):
        event.unregister(_COMPILE, earlier)
    dask_worker.extensions[_TOPIC] = listener = _FirstCompile(partial(dask_worker.log_event, _TOPIC, None))
    event.register(_COMPILE, listener)


@contextmanager
def announcing_compilation(cluster: Cluster) -> Iterator[None]:
    announce = cache(partial(cluster.progress.say, _NOTICE))
    if not cluster.in_process:
        cluster.client.subscribe_topic(_TOPIC, lambda _: announce())
        cluster.client.run(_listen_on_worker, on_error="ignore")
    try:
        with event.install_listener(_COMPILE, _FirstCompile(announce)):
            yield
    finally:
        with suppress(Exception):  # Nothing was subscribed, or the cluster is gone.
            cluster.client.unsubscribe_topic(_TOPIC)
