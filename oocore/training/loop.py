"""The loop of epochs and rounds, on one group of workers."""

import time
from collections.abc import Callable
from itertools import chain
from typing import Generic

from oocore.cluster.ledger import Ledger, Sums
from oocore.cluster.progress import rate_text
from oocore.training.algorithm import Algorithm
from oocore.training.checkpoints import Checkpoints, Position
from oocore.training.group import WorkerGroup, WorkerType
from oocore.training.replicas import Replicas
from oocore.training.schedule import CheckpointTimer, Round, rounds
from oocore.training.worker import AttemptLostError


class WorkersJoinedError(Exception):
    """The loop has written a checkpoint and stopped, so that a new attempt can use the new workers too."""


class TrainingLoop(Generic[WorkerType]):
    """Trains from the latest checkpoint to the end. The model must be installed on the workers already."""

    def __init__(
        self,
        algorithm: Algorithm[WorkerType],
        group: WorkerGroup[WorkerType],
        replicas: Replicas[WorkerType],
        checkpoints: Checkpoints,
        ledger: Ledger,
    ) -> None:
        self._algorithm, self._group, self._replicas = algorithm, group, replicas
        self._checkpoints, self._ledger, self._progress = checkpoints, ledger, group.session.progress
        self._timer = CheckpointTimer(checkpoints.interval)
        self.position = checkpoints.position()

    def run(self) -> None:
        while not self._algorithm.is_finished(self.position.history):
            epoch, began, carried = self.position.epoch, time.monotonic(), self.position.sums.entries
            title = f"Epoch {epoch + 1}/{self._algorithm.plan.epochs}"
            self._train_epoch(title)
            sums = self._end_epoch()
            rate = rate_text((sums.entries - carried) / (time.monotonic() - began), self._algorithm.plan.unit)
            self._progress.say(f"{title}  {_losses_text(sums)}  {rate}")
            self._save()
            self._algorithm.after_epoch(epoch)
            if self._group.has_newcomers() and not self._algorithm.is_finished(self.position.history):
                raise WorkersJoinedError

    def _train_epoch(self, title: str) -> None:
        algorithm, plan, (history, visited, carried) = self._algorithm, self._algorithm.plan, self.position
        order, length = algorithm.order(len(history)), algorithm.round_length(self._replicas.placement)
        with self._progress.bar(title, plan.entries, plan.unit, carried.entries) as update_bar:

            def show_progress() -> None:
                if self._progress.shown:
                    sums = self._ledger.total()
                    update_bar(sums.entries, _losses_text(sums))

            for round in rounds(len(history), order, visited, length, self._group.threads, self._timer):
                self._train_round(round, show_progress)
                visited += len(round.visits)
                if not round.closes_epoch:
                    show_progress()
                    self._save_if_due(visited, round)

    def _train_round(self, round: Round, show_progress: Callable[[], None]) -> None:
        began = time.monotonic()
        tasks = self._algorithm.train_round(round, self._group, self._replicas)
        self._group.wait(chain.from_iterable(tasks.values()), show_progress)
        self._timer.note_round(round.entries, time.monotonic() - began)

    def _end_epoch(self) -> Sums:
        """Take the epoch's sums from the ledger, which has added up those of all partitions."""
        sums = _checked(self._ledger.end_epoch(), self._algorithm.plan.entries)
        self.position = Position([*self.position.history, self._algorithm.history_entry(sums)])
        return sums

    def _save_if_due(self, visited: int, round: Round) -> None:
        """Within an epoch, a checkpoint is written when its time has come, or when workers have joined."""
        joined = self._group.has_newcomers()
        if joined or self._timer.is_due():
            sums = _checked(self._ledger.total(), round.visits[0].entries_before + round.entries)
            self.position = Position(self.position.history, visited, sums)
            self._save()
        if joined:
            raise WorkersJoinedError

    def _save(self) -> None:
        if self._checkpoints.enabled:
            picked = self._algorithm.picked(self._replicas.placement)
            self._checkpoints.save(self.position, picked, self._replicas.write_checkpoint)
            self._timer.restart()


def _checked(sums: Sums, entries_trained: int) -> Sums:
    if sums.entries != entries_trained:
        raise AttemptLostError("The ledger does not cover the epoch exactly once.")
    return sums


def _losses_text(sums: Sums) -> str:
    figures = sums.losses() if sums.weight else {}
    return "  ".join(f"{name.replace('holdout_', 'held-out ')} {value:.4f}" for name, value in figures.items())
