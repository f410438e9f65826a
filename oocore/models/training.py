"""The loop that both models share: epochs of rounds, with checkpoints, and new attempts when workers come or go."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from itertools import accumulate
from typing import Any, ClassVar

import numpy as np

from oocore.cluster.ledger import Ledger, Sums
from oocore.cluster.progress import rate_text
from oocore.cluster.session import Cluster, Pending, Worker
from oocore.cluster.sharding import ShardLostError
from oocore.cluster.team import AttemptLostError, Round, Team, Visit
from oocore.errors import DivergenceError, OocoreError, size_text, warn
from oocore.models.checkpoints import Checkpoints, Position
from oocore.store.corpus import Partition
from oocore.store.root import Store
from oocore.store.writing import Draft
from oocore_kernels.arrays import Array

PARTITIONS_PER_THREAD = 128
"""The most in a round, so that its graph is bounded and a checkpoint is never far off."""

_MOST_FAILURES = 5
"""Attempts in a row that reach no checkpoint."""


class Job(ABC):
    """What the loop needs to know of a model."""

    fixed_shares: ClassVar[bool]  # Each thread's partitions are decided beforehand.
    pinned = False  # Each partition goes to the same worker in every epoch.
    learned: ClassVar[tuple[str, ...]]  # The arrays of a checkpoint that make the model.
    partitions: list[Partition]
    epochs: int
    title: str
    unit: str  # What the corpus's entries are called.

    @abstractmethod
    def start(self, team: Team, state: Store | None) -> None:
        """Install the learners."""

    @abstractmethod
    def order(self, epoch: int) -> list[Partition]: ...

    @abstractmethod
    def round_length(self, team: Team) -> int:
        """In partitions."""

    @abstractmethod
    def update(self, team: Team, round: Round) -> list[Pending]:
        """The tasks that end a round."""

    def gather_state(self, team: Team) -> None:  # noqa: B027
        """Before a checkpoint, bring all that it must hold to the first worker."""

    def record(self, sums: Sums) -> dict[str, float]:
        """An epoch's entry in the history."""
        return sums.losses()

    def end_epoch(self, checkpoints: Checkpoints, epoch: int) -> None:  # noqa: B027
        """Called once the run can no longer go back to before the end of this epoch."""

    def finished(self, history: list[dict[str, float]]) -> bool:
        return len(history) >= self.epochs

    def conclude(self, run: "Run", team: Team) -> None:  # noqa: B027
        """Whatever needs the trained model on the workers."""


def shuffled(partitions: list[Partition], seed: int, epoch: int) -> list[Partition]:
    return [partitions[number] for number in np.random.default_rng([seed, epoch]).permutation(len(partitions))]


def check_fits(workers: list[Worker], needs: Callable[[Worker], int], model: str, mend: str) -> None:
    for worker in workers:
        if needs(worker) > worker.memory:
            figures = f"needs {size_text(needs(worker))} on {worker.address}, which has {size_text(worker.memory)}"
            raise OocoreError(f"A model of {model} {figures}. {mend}")


class Run:
    def __init__(self, cluster: Cluster, job: Job, checkpoints: Checkpoints, checkpoint_every: float) -> None:
        self.cluster, self.checkpoints, self._job, self._every = cluster, checkpoints, job, checkpoint_every
        self.position, self._ledger, self._rounds = checkpoints.position(), Ledger(cluster), 0
        # A worker in this very process cannot be lost while the run survives.
        self._saving = checkpoints.lasting or not cluster.in_process
        self._entries = sum(partition.entries for partition in job.partitions)

    def train(self, recruit: Callable[[], list[Worker]]) -> dict[str, Array]:
        """Returns the job's `learned` arrays."""
        state = "stopped"
        try:
            result, state = self._attempts(recruit), "finished"
        finally:
            self._ledger.close(state)
        return result

    def _attempts(self, recruit: Callable[[], list[Worker]]) -> dict[str, Array]:
        attempt = failures = 0
        if self.checkpoints.latest:
            self.cluster.progress.say(f"Resuming after {self.position.epoch} of {self._job.epochs} epochs.")
        while True:
            attempt, start = attempt + 1, self.checkpoints.latest
            try:
                with Team(self.cluster, attempt, recruit()) as team:
                    if self._attempt(team):
                        self._job.conclude(self, team)
                        return self._learned(team)
            except (AttemptLostError, ShardLostError) as error:
                failures = failures * (self.checkpoints.latest is start) + 1
                if failures >= _MOST_FAILURES:
                    raise OocoreError(f"{error} That is {failures} times without progress, so the run stops.") from None
                warn(f"{error} Going back to the last checkpoint.")
            except DivergenceError:
                self.checkpoints.discard()  # It could only lead here again.
                raise

    def _learned(self, team: Team) -> dict[str, Array]:
        """From the last checkpoint if there is one, since a large model would swamp the scheduler on its way here."""
        if state := self.checkpoints.latest:
            return {name: state.arrays[name].read_whole() for name in self._job.learned}
        [arrays] = team.wait([team.call(team.workers[0], "state")])
        return {name: arrays[name].copy() for name in self._job.learned}

    def _attempt(self, team: Team) -> bool:
        """Train to the end; or, if workers join, to a checkpoint."""
        job, self.position = self._job, self.checkpoints.position()
        plan = {"title": job.title, "epochs": int(job.epochs), "entries": self._entries}
        self._ledger.open(team.attempt, plan, self.position.history, self.position.sums)
        job.start(team, self.checkpoints.latest)
        saved = time.monotonic()
        while not job.finished(self.position.history):
            began, epoch = time.monotonic(), self.position.epoch
            title, carried = f"Epoch {epoch + 1}/{job.epochs}", self.position.sums.entries
            for round, visits, watch in self.rounds(
                team, title, job.order(epoch), job.round_length(team), self.position.visited
            ):
                team.wait(job.update(team, round), watch)
                self.position.visited += len(visits)
                joined = not self.cluster.in_process and team.has_newcomers()
                if not round.closes_epoch and self._saving and (joined or time.monotonic() - saved >= self._every):
                    self.position.sums = self._ledger.total(epoch)
                    saved = self._save(team)
                    if joined:
                        return False
            sums = self._ledger.end_epoch()
            if sums.entries != self._entries:
                raise AttemptLostError("The ledger does not cover the epoch exactly once.")
            self.position = Position([*self.position.history, job.record(sums)])
            rate = (sums.entries - carried) / (time.monotonic() - began)
            self.cluster.progress.say(f"{title}  {self._note(sums)}  {rate_text(rate, job.unit)}")
            if self._saving:
                saved = self._save(team)
            job.end_epoch(self.checkpoints, epoch)
            if joined and not job.finished(self.position.history):
                return False
        return True

    def rounds(
        self, team: Team, title: str, order: list[Partition], length: int, visited: int = 0
    ) -> Iterator[tuple[Round, list[Visit], Callable[[], None]]]:
        """Begin each round of an epoch in turn. Yields it, its visits, and a function that shows the progress."""
        epoch, befores = self.position.epoch, list(accumulate((partition.entries for partition in order), initial=0))
        with self.cluster.progress.bar(title, self._entries, self._job.unit, befores[visited]) as show:

            def watch() -> None:
                if self.cluster.progress.shown:
                    sums = self._ledger.total(epoch)
                    show(sums.entries, self._note(sums))

            for start in range(visited, len(order), length):
                self._rounds += 1
                visits = list(map(Visit, order[start : start + length], befores[start : start + length]))
                round = Round(epoch, self._rounds, start + length >= len(order))
                team.begin(round, visits, self._job.fixed_shares, self._job.pinned)
                yield round, visits, watch
                watch()

    def _note(self, sums: Sums) -> str:
        figures = sums.losses() if sums.weight else {}
        return "  ".join(f"{name.replace('holdout_', 'held-out ')} {value:.4f}" for name, value in figures.items())

    def _save(self, team: Team) -> float:
        def write(draft: Draft) -> Any:
            return team.wait([team.call(team.workers[0], "write_state", draft)])[0]

        self._job.gather_state(team)
        self.checkpoints.save(self.position, write)
        return time.monotonic()
