"""Keeping an adaptive cluster from scaling down under a session.

Dask retires a worker that has no tasks, whatever state it holds, and a training worker has none between two rounds.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from distributed import Client, SchedulerPlugin

from oocore.cluster import dask_internals
from oocore.cluster.session import Session
from oocore.cluster.waiting import ask

_HANDLER = "oocore_hold"


class HoldingPlugin(SchedulerPlugin):
    name = "oocore-holding"
    idempotent = True

    def start(self, scheduler: Any) -> None:  # type: ignore[override]
        self.holders: set[tuple[str, str]] = set()
        """These are the clients and the sessions that hold the workers."""
        dask_internals.add_handler(scheduler, _HANDLER, self.set_holding)

    def set_holding(self, client: str, session: str, holding: bool) -> None:
        (self.holders.add if holding else self.holders.discard)((client, session))

    def remove_client(self, scheduler: Any, client: str) -> None:
        self.holders = {holder for holder in self.holders if holder[0] != client}

    def valid_workers_downscaling(self, scheduler: Any, workers: list[Any]) -> list[Any]:
        return [] if self.holders else workers


@contextmanager
def holding_workers(session: Session) -> Iterator[None]:
    client: Client = session.client

    def request(holding: bool) -> Any:
        return dask_internals.ask_scheduler(client, _HANDLER, client=client.id, session=session.id, holding=holding)

    client.register_plugin(HoldingPlugin())
    ask(client, request(True))
    try:
        yield
    finally:
        if client.status == "running":  # Nothing depends on the answer, so a lost scheduler costs no wait.
            dask_internals.run_on_loop(client, request(False))
