"""The loss ledger: each partition's sums, kept and added up on the scheduler."""

import math
import time
from collections import Counter, deque
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from distributed import SchedulerPlugin, get_worker
from distributed.protocol.pickle import dumps

from oocore.cluster.dashboard import add_page
from oocore.cluster.resident import close_run
from oocore.cluster.session import Cluster
from oocore.errors import OocoreError

_TOPIC = "oocore-loss"


class Sums(NamedTuple):
    """Numerators and denominators."""

    loss: float = 0.0
    weight: float = 0.0
    held_loss: float = 0.0
    held_weight: float = 0.0
    entries: float = 0.0

    def losses(self) -> dict[str, float]:
        held = {"holdout_loss": self.held_loss / self.held_weight} if self.held_weight else {}
        return {"loss": self.loss / (self.weight or 1), **held}


@dataclass
class _Account:
    client: str
    attempt: int
    plan: dict[str, Any]  # title, epochs, and entries in an epoch
    history: list[dict[str, float]]
    epochs: dict[int, dict[int, list[float]]]  # by epoch and partition
    began: float = field(default_factory=time.monotonic)
    last: float = field(default_factory=time.monotonic)
    entries: Counter[str] = field(default_factory=Counter)  # by worker, in this attempt

    def total(self, epoch: int) -> Sums:
        columns = zip(*self.epochs.get(epoch, {}).values(), strict=True)
        return Sums(*(math.fsum(column) if all(map(math.isfinite, column)) else math.nan for column in columns))

    def view(self, state: str) -> dict[str, Any]:
        """What the dashboard shows."""
        sums, seconds = self.total(len(self.history)), max(self.last - self.began, 1e-3)
        done = min(len(self.history) + sums.entries / self.plan["entries"], self.plan["epochs"])
        rates = {worker: entries / seconds for worker, entries in self.entries.items()}
        left = (
            (self.plan["epochs"] - done) * self.plan["entries"] / sum(rates.values()) if any(rates.values()) else None
        )
        points = [{"epoch": epoch + 1} | entry for epoch, entry in enumerate(self.history)]
        points += [{"epoch": done} | sums.losses()] if sums.weight and math.isfinite(sums.loss) else []
        return self.plan | {"state": state, "done": done, "rates": rates, "seconds_left": left, "history": points}


class LedgerPlugin(SchedulerPlugin):
    """Keeps sums by (run, epoch, partition), so that a partition reported twice counts once."""

    name = "oocore-ledger"
    idempotent = True

    def start(self, scheduler: Any) -> None:  # type: ignore[override]
        self.accounts: dict[str, _Account] = {}
        self._ended: deque[dict[str, Any]] = deque(maxlen=10)
        scheduler.handlers.update(
            oocore_open=self.open,
            oocore_total=self.total,
            oocore_end_epoch=self.end_epoch,
            oocore_close=self.close_account,
        )
        add_page(scheduler, self.views)

    def views(self) -> list[dict[str, Any]]:
        return [*(account.view("training") for account in self.accounts.values()), *self._ended]

    def open(
        self, run: str, client: str, attempt: int, plan: dict[str, Any], history: Any, carried: list[float]
    ) -> None:
        """Begin an attempt, with the history and sums that its checkpoint holds. Earlier attempts are forgotten."""
        self.accounts[run] = _Account(client, attempt, plan, list(history), {len(history): {-1: carried}})

    def log_event(self, topic: str, msg: Any) -> None:
        account = self.accounts.get(msg["run"]) if topic == _TOPIC else None
        if account and account.attempt == msg["attempt"]:
            account.epochs.setdefault(msg["epoch"], {})[msg["partition"]] = msg["sums"]
            account.entries[msg["worker"]] += Sums(*msg["sums"]).entries  # type: ignore[assignment]
            account.last = time.monotonic()

    def total(self, run: str, epoch: int) -> list[float]:
        return list(self.accounts[run].total(epoch))

    def end_epoch(self, run: str) -> list[float]:
        account = self.accounts[run]
        sums = account.total(len(account.history))
        account.epochs.pop(len(account.history), None)
        account.history.append(sums.losses())
        return list(sums)

    def close_account(self, run: str, state: str = "stopped") -> None:
        if account := self.accounts.pop(run, None):
            self._ended.appendleft(account.view(state))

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
        if cluster.progress.shown:
            cluster.progress.say(f"Loss and progress: {cluster.client.dashboard_link.removesuffix('status')}oocore")

    def open(self, attempt: int, plan: dict[str, Any], history: list[dict[str, float]], carried: Sums) -> None:
        self._ask(
            "open", client=self._cluster.client.id, attempt=attempt, plan=plan, history=history, carried=list(carried)
        )

    def total(self, epoch: int) -> Sums:
        return Sums(*self._ask("total", epoch=epoch))

    def end_epoch(self) -> Sums:
        return Sums(*self._ask("end_epoch"))

    def close(self, state: str) -> None:
        with suppress(OocoreError):
            self._ask("close", state=state)

    def _ask(self, request: str, **message: Any) -> Any:
        return self._cluster.ask(f"oocore_{request}", run=self._cluster.run, **message)
