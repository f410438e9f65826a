"""A scheduler and workers in processes of their own, which start quickly and can be killed, frozen and retired."""

import asyncio
import concurrent.futures
import logging
import multiprocessing
import os
import signal
import threading
import time
from contextlib import contextmanager
from typing import NamedTuple

import dask
import distributed

from oocore.cluster import dask_internals

_context = multiprocessing.get_context("forkserver")
_context.set_forkserver_preload(
    [__name__, "oocore.models.lda.estimator", "oocore.models.word2vec.estimator", "tests.cluster.planting"]
)


def _serve(pipe, arguments, options):
    async def serve():
        kind = distributed.Worker if arguments else distributed.Scheduler
        addresses = {"host": "127.0.0.1", "port": 0, "dashboard_address": "127.0.0.1:0", "dashboard": False}
        async with kind(*arguments, **addresses | options) as node:
            pipe.send(options.get("contact_address") or node.address)
            await node.finished()

    logging.disable(logging.CRITICAL)
    with dask.config.set({"distributed.worker.profile.enabled": False}):
        asyncio.run(serve())
    os._exit(0)


class Node(NamedTuple):
    process: multiprocessing.Process
    address: str

    def kill(self):
        self.process.kill()

    def freeze(self):
        os.kill(self.process.pid, signal.SIGSTOP)

    def thaw(self):
        if self.process.is_alive():
            os.kill(self.process.pid, signal.SIGCONT)

    @contextmanager
    def throttled(self, share):
        """It runs for only this share of each tenth of a second, as under a cgroup's quota."""
        done = threading.Event()

        def throttle():
            while not done.is_set():
                self.freeze()
                time.sleep(0.1 * (1 - share))
                self.thaw()
                time.sleep(0.1 * share)

        (thread := threading.Thread(target=throttle)).start()
        try:
            yield
        finally:
            done.set()
            thread.join()


class Nodes:
    def __init__(self, folder):
        self._folder, self._started = str(folder), []
        self.scheduler = self._start()
        self.address = self.scheduler.address
        self.client = distributed.Client(self.address, set_as_default=False)

    def _start(self, *arguments, **options):
        here, there = _context.Pipe()
        process = _context.Process(target=_serve, args=(there, arguments, options), daemon=True)
        process.start()
        self._started.append(process)
        assert here.poll(120)
        return Node(process, here.recv())

    def add_worker(self, memory_limit=0, **options):
        options = {"nthreads": 1, "memory_limit": memory_limit, "local_directory": self._folder} | options
        worker = self._start(self.address, **options)
        assert eventually(lambda: self.statuses().get(worker.address) not in (None, "init"))
        return worker

    def retire(self, worker):
        """Start what `--lifetime` and scaling down do."""
        retiring = self.client.retire_workers([worker.address], close_workers=True, asynchronous=True)
        answer = dask_internals.run_on_loop(self.client, retiring)
        # Requests travel on connections of their own, so a moment must pass before the scheduler is sure to know.
        concurrent.futures.wait([answer], 0.2)

    def statuses(self):
        workers = self.client.sync(dask_internals.list_workers, self.client)
        return {address: facts.status for address, facts in workers.items()}

    def close(self):
        self.client.close(timeout=5)
        for process in self._started:
            process.kill()
            process.join()


def eventually(condition, seconds=20):
    return any(condition() or time.sleep(0.05) for _ in range(20 * seconds))
