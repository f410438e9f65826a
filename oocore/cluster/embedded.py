"""The cluster that oocore starts for itself. No other process can give it tasks."""

import logging
import os
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import dask
from distributed import Client, LocalCluster, Security
from distributed.comm import inproc

_LOOPBACK = "127.0.0.1"
_SETTINGS = {
    # The profiler and the monitors take the GIL many times a second.
    "distributed.worker.profile.enabled": False,
    "distributed.admin.system-monitor.gil.enabled": False,
    "distributed.admin.system-monitor.disk": False,
    # A worker would count shared pages and its caller's arrays as its own. Jobs size their blocks instead.
    "distributed.worker.memory.target": False,
    "distributed.worker.memory.spill": False,
    "distributed.worker.memory.pause": False,
    "distributed.worker.memory.terminate": False,
    # With this set, malloc would map every large array afresh, and each partition would fault its pages in again.
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None,
    # Neither the proxy nor the API: they would let other processes reach through the dashboard.
    "distributed.scheduler.http.routes": [
        "distributed.http.health",
        "distributed.http.statics",
        "distributed.http.scheduler.info",
    ],
    "distributed.worker.http.routes": ["distributed.http.health"],
}
_WORKER_VARIABLES = {*dask.config.get("distributed.nanny.pre-spawn-environ"), "PYTHONHASHSEED"}
"""Dask sets these in this process for its workers to inherit. Left set, they would slow the caller's own children."""


def _forget_variables(names: set[str]) -> None:
    for name in names:
        os.environ.pop(name, None)


@contextmanager
def embedded_client(processes: int, threads: int, memory_limit: int, dashboard: bool) -> Iterator[Client]:
    if processes == 1:
        # Otherwise Dask finds an address by opening a socket towards a public one.
        inproc.global_manager._ip = inproc.global_manager._ip or _LOOPBACK
        transport: dict[str, Any] = {"processes": False, "protocol": "inproc://"}
    else:
        # Any local user can reach a loopback port, so the processes prove themselves with a throwaway certificate.
        transport = {"host": _LOOPBACK, "protocol": "tls://", "security": Security.temporary(), "scheduler_port": 0}
        # Ctrl-C reaches every process of a terminal, and only this one should answer it.
        transport["preload"] = ["import signal\nsignal.signal(signal.SIGINT, signal.SIG_IGN)"]
    with ExitStack() as stack:
        if processes > 1:
            stack.callback(_forget_variables, _WORKER_VARIABLES - set(os.environ))
        with dask.config.set(_SETTINGS), warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="distributed")
            cluster: Any = LocalCluster(
                n_workers=processes,
                threads_per_worker=threads,
                memory_limit=memory_limit,
                dashboard_address=f"{_LOOPBACK}:0",
                worker_dashboard_address=f"{_LOOPBACK}:0",
                scheduler_kwargs={"dashboard": dashboard},
                dashboard=False,
                silence_logs=logging.CRITICAL,
                **transport,
            )
            stack.enter_context(cluster)
            client = Client(cluster, set_as_default=False)
            stack.callback(client.close)
        # Dask gathers messages for milliseconds before it sends them, which a short round would wait for many times.
        streams = [
            client.scheduler_comm,
            *cluster.scheduler.client_comms.values(),
            *cluster.scheduler.stream_comms.values(),
        ]
        for stream in streams + [getattr(worker, "batched_stream", None) for worker in cluster.workers.values()]:
            if stream is not None:
                stream.interval = 0
        yield client
