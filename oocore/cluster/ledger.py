"""The loss ledger: each partition's sums, kept and added up on the scheduler."""

import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from distributed import SchedulerPlugin, get_worker
from distributed.protocol.pickle import dumps

from oocore.cluster.resident import close_run
from oocore.cluster.session import Cluster

_TOPIC = "oocore-loss"


class Sums(NamedTuple):
    """Numerators and denominators."""

    loss: float = 0.0
    weight: float = 0.0
    held_loss: float = 0.0
    held_weight: float = 0.0
    entries: float = 0.0


@dataclass
class _Account:
    client: str
    attempt: int
    epochs: dict[int, dict[int, list[float]]] = field(default_factory=dict)  # by epoch and partition


class LedgerPlugin(SchedulerPlugin):
    """Keeps sums by (run, epoch, partition), so that a partition reported twice counts once."""

    name = "oocore-ledger"
    idempotent = True

    def start(self, scheduler: Any) -> None:  # type: ignore[override]
        self.accounts: dict[str, _Account] = {}
        scheduler.handlers.update(oocore_open=self.open, oocore_total=self.total, oocore_close=self.close_account)

    def open(self, run: str, client: str, attempt: int, epoch: int, carried: list[float]) -> None:
        """Begin an attempt, with the sums that its checkpoint holds. Earlier attempts are forgotten."""
        self.accounts[run] = _Account(client, attempt, {epoch: {-1: carried}})

    def log_event(self, topic: str, msg: Any) -> None:
        account = self.accounts.get(msg["run"]) if topic == _TOPIC else None
        if account and account.attempt == msg["attempt"]:
            account.epochs.setdefault(msg["epoch"], {})[msg["partition"]] = msg["sums"]

    def total(self, run: str, epoch: int) -> list[float]:
        epochs = self.accounts[run].epochs
        epochs.pop(epoch - 1, None)
        columns = zip(*epochs.get(epoch, {}).values(), strict=True)
        return [math.fsum(column) if all(map(math.isfinite, column)) else math.nan for column in columns]

    def close_account(self, run: str) -> None:
        self.accounts.pop(run, None)

    def remove_client(self, scheduler: Any, client: str) -> None:
        """Free the workers of the models of a client that died."""
        for run in [run for run, account in self.accounts.items() if account.client == client]:
            self.close_account(run)
            message = {"op": "run", "function": dumps(close_run), "args": dumps((run,))}
            scheduler.loop.add_callback(scheduler.broadcast, msg=message, on_error="ignore")


def report(run: str, attempt: int, epoch: int, partition: int, sums: Sums) -> None:
    """From a task. It reaches the scheduler before the task's own end does."""
    message = {"run": run, "attempt": attempt, "epoch": epoch, "partition": partition, "sums": list(map(float, sums))}
    get_worker().log_event(_TOPIC, message)


class Ledger:
    """A run's account, as its client sees it."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        cluster.client.register_plugin(LedgerPlugin())

    def open(self, attempt: int, epoch: int, carried: Sums) -> None:
        cluster = self._cluster
        cluster.ask(
            "oocore_open",
            run=cluster.run,
            client=cluster.client.id,
            attempt=attempt,
            epoch=epoch,
            carried=list(carried),
        )

    def total(self, epoch: int) -> Sums:
        return Sums(*self._cluster.ask("oocore_total", run=self._cluster.run, epoch=epoch))

    def close(self) -> None:
        self._cluster.ask("oocore_close", run=self._cluster.run)
