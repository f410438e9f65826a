"""The loss ledger: each partition's sums, kept and added up on the scheduler."""

import math
import time
from collections import Counter, deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Concatenate, NamedTuple, ParamSpec, TypedDict, TypeVar

from distributed import SchedulerPlugin, get_worker

from oocore.cluster import dask_internals
from oocore.cluster.dashboard import add_page
from oocore.cluster.session import Session
from oocore.cluster.worker_state import close_session
from oocore.errors import OocoreError

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")
History = list[dict[str, float]]
"""The figures of each finished epoch."""

_TOPIC = "oocore-loss"
_CARRIED = -1
"""The sums that a checkpoint holds are kept as those of a partition with this number."""
_ENDED_RUNS_SHOWN = 10


class Sums(NamedTuple):
    """The numerators and denominators of the losses, and the entries that they cover."""

    loss: float = 0.0
    weight: float = 0.0
    held_loss: float = 0.0
    held_weight: float = 0.0
    entries: float = 0.0

    def losses(self) -> dict[str, float]:
        held = {"holdout_loss": self.held_loss / self.held_weight} if self.held_weight else {}
        return {"loss": self.loss / (self.weight or 1), **held}


class Outline(TypedDict):
    """What the dashboard knows of a run before it starts."""

    title: str
    epochs: int
    entries: int  # This counts one epoch.


@dataclass
class _Account:
    client: str
    attempt: int
    outline: Outline
    history: History
    sums: dict[int, dict[int, list[float]]]
    """The first key is the epoch, and the second is the partition."""
    began: float = field(default_factory=time.monotonic)
    last_report: float = field(default_factory=time.monotonic)
    entries_by_worker: Counter[str] = field(default_factory=Counter)

    def total(self, epoch: int) -> Sums:
        columns = zip(*self.sums.get(epoch, {}).values(), strict=True)
        return Sums(*(math.fsum(column) if all(map(math.isfinite, column)) else math.nan for column in columns))

    def view(self, status: str) -> dict[str, Any]:
        """What the dashboard shows."""
        epochs, entries = self.outline["epochs"], self.outline["entries"]
        sums, seconds = self.total(len(self.history)), max(self.last_report - self.began, 1e-3)
        done = min(len(self.history) + sums.entries / entries, epochs)
        rates = {worker: trained / seconds for worker, trained in self.entries_by_worker.items()}
        left = (epochs - done) * entries / sum(rates.values()) if any(rates.values()) else None
        points = [{"epoch": epoch + 1} | entry for epoch, entry in enumerate(self.history)]
        if sums.weight and math.isfinite(sums.loss):
            points.append({"epoch": done} | sums.losses())
        return {**self.outline, "status": status, "done": done, "rates": rates, "seconds_left": left, "history": points}


class LedgerPlugin(SchedulerPlugin):
    """Keeps sums by (session, epoch, partition), so that a partition that is reported twice counts once."""

    name = "oocore-ledger"
    idempotent = True

    def start(self, scheduler: Any) -> None:  # type: ignore[override]
        self.accounts: dict[str, _Account] = {}
        self._ended: deque[dict[str, Any]] = deque(maxlen=_ENDED_RUNS_SHOWN)
        requests: list[Callable[..., Any]] = [self.open_account, self.total, self.end_epoch, self.close_account]
        for request in requests:
            dask_internals.add_handler(scheduler, _handler_name(request), request)
        add_page(scheduler, self.views)

    def views(self) -> list[dict[str, Any]]:
        return [*(account.view("training") for account in self.accounts.values()), *self._ended]

    def open_account(
        self, session: str, *, client: str, attempt: int, outline: Outline, history: History, carried: list[float]
    ) -> None:
        """Begin an attempt, with the history and sums that its checkpoint holds. Earlier attempts are forgotten."""
        self.accounts[session] = _Account(client, attempt, outline, list(history), {len(history): {_CARRIED: carried}})

    def log_event(self, topic: str, msg: Any) -> None:
        account = self.accounts.get(msg["session"]) if topic == _TOPIC else None
        if account and account.attempt == msg["attempt"]:
            account.sums.setdefault(msg["epoch"], {})[msg["partition"]] = msg["sums"]
            account.entries_by_worker[msg["worker"]] += int(Sums(*msg["sums"]).entries)
            account.last_report = time.monotonic()

    def total(self, session: str) -> list[float]:
        """The sums of the epoch that is under way."""
        account = self.accounts[session]
        return list(account.total(len(account.history)))

    def end_epoch(self, session: str) -> list[float]:
        """Move the sums of the epoch that is under way into the history, and return them."""
        account, sums = self.accounts[session], self.total(session)
        account.sums.pop(len(account.history), None)
        account.history.append(Sums(*sums).losses())
        return sums

    def close_account(self, session: str, *, status: str) -> None:
        if account := self.accounts.pop(session, None):
            self._ended.appendleft(account.view(status))

    def remove_client(self, scheduler: Any, client: str) -> None:
        """Free the workers of the models of a client that died."""
        for session in [session for session, account in self.accounts.items() if account.client == client]:
            self.close_account(session, status="stopped")
            dask_internals.run_on_workers(scheduler, close_session, session)


def _handler_name(request: Callable[..., Any]) -> str:
    return f"oocore_{request.__name__}"


def report(session: str, attempt: int, epoch: int, partition: int, sums: Sums) -> None:
    """Send a partition's sums from a task. They reach the scheduler before the news of the task's end does."""
    place = {"session": session, "attempt": attempt, "epoch": epoch, "partition": partition}
    get_worker().log_event(_TOPIC, place | {"sums": list(map(float, sums))})


class Ledger:
    """A session's account, as its client sees it."""

    def __init__(self, session: Session) -> None:
        self._session = session
        session.client.register_plugin(LedgerPlugin())
        if session.progress.shown:
            session.progress.say(f"Loss and progress: {session.client.dashboard_link.removesuffix('status')}oocore")

    def open(self, attempt: int, outline: Outline, history: History, carried: Sums) -> None:
        client = self._session.client.id
        self._ask(
            LedgerPlugin.open_account,
            client=client,
            attempt=attempt,
            outline=outline,
            history=history,
            carried=list(carried),
        )

    def total(self) -> Sums:
        return Sums(*self._ask(LedgerPlugin.total))

    def end_epoch(self) -> Sums:
        return Sums(*self._ask(LedgerPlugin.end_epoch))

    def close(self, status: str) -> None:
        with suppress(OocoreError):
            self._ask(LedgerPlugin.close_account, status=status)

    def _ask(
        self,
        request: Callable[Concatenate[LedgerPlugin, str, Parameters], Result],
        *_: Parameters.args,
        **message: Parameters.kwargs,
    ) -> Result:
        """Call a method of the plugin on the scheduler. A message can carry only keywords."""
        client, handler = self._session.client, _handler_name(request)
        answer: Result = self._session.ask(
            dask_internals.ask_scheduler(client, handler, session=self._session.id, **message)
        )
        return answer
