"""A run: one model's training from its start or its checkpoint to its end, in as many attempts as that takes."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import count
from typing import Any, NamedTuple

from oocore.cluster.ledger import History, Ledger, Outline
from oocore.cluster.roster import Worker
from oocore.cluster.session import Session, TaskLostError
from oocore.cluster.waiting import ClusterGoneError
from oocore.errors import DivergenceError, OocoreError, warn
from oocore.options import Training
from oocore.store.arrays import StoredArray
from oocore.store.root import Store
from oocore.tables.sharding import ShardLostError
from oocore.training.algorithm import Algorithm
from oocore.training.checkpoints import Checkpoints
from oocore.training.devices import CpuOnly, KernelSettings, choose_device, select_workers
from oocore.training.group import WorkerGroup, WorkerType
from oocore.training.identity import Identity
from oocore.training.loop import TrainingLoop, WorkersJoinedError
from oocore.training.replicas import Replicas
from oocore.training.worker import AttemptLostError
from oocore_kernels.arrays import Array

_MOST_FAILURES = 5
"""The run stops when this many attempts in a row are lost without reaching a checkpoint."""


class Trained(NamedTuple):
    """What a run gives back."""

    tables: dict[str, Array]
    """These are the tables that the plan names as results."""
    stored: Mapping[str, StoredArray]
    """These are the arrays from `Algorithm.after_training`."""
    history: History
    device: str
    provenance: dict[str, Any]
    """It has the run's identity, and under `picked` what `auto` came to."""


class Run:
    """An estimator builds its algorithm from a run's attributes, and then calls `train`."""

    def __init__(self, session: Session, checkpoints: Checkpoints, device: str) -> None:
        self.session, self.device, self._checkpoints = session, device, checkpoints
        self.files = checkpoints.files
        """The model may keep files of its own here. They stay for as long as the run's checkpoint does."""
        self.picked: Mapping[str, Any] = checkpoints.latest.attributes["picked"] if checkpoints.latest else {}
        """If the run resumes, this is what `Algorithm.picked` returned before."""

    def workers(self) -> list[Worker]:
        return select_workers(self.session, self.device)

    def train(self, algorithm: Algorithm[WorkerType]) -> Trained:
        ledger, status = Ledger(self.session), "stopped"
        if self._checkpoints.latest:
            epochs = f"{self._checkpoints.position().epoch} of {algorithm.plan.epochs} epochs"
            self.session.progress.say(f"Resuming after {epochs}.")
        try:
            trained, status = self._attempt_until_done(algorithm, ledger), "finished"
        finally:
            ledger.close(status)
        return trained

    def _attempt_until_done(self, algorithm: Algorithm[WorkerType], ledger: Ledger) -> Trained:
        attempts, failures = count(1), 0
        while True:
            started_from = self._checkpoints.latest
            try:
                return self._attempt(next(attempts), algorithm, ledger)
            except WorkersJoinedError:
                failures = 0
            except (AttemptLostError, ShardLostError, TaskLostError) as error:
                failures = failures + 1 if self._checkpoints.latest is started_from else 1
                if failures >= _MOST_FAILURES:
                    raise OocoreError(f"{error} That is {failures} times without progress, so the run stops.") from None
                warn(f"{error} Going back to the last checkpoint.")

    def _attempt(self, number: int, algorithm: Algorithm[WorkerType], ledger: Ledger) -> Trained:
        """Train from the latest checkpoint, on the workers that there are now."""
        plan, checkpoints = algorithm.plan, self._checkpoints
        group = WorkerGroup[WorkerType](self.session, number, self.workers(), plan.dealing)
        with _blaming_lost_workers(group), Replicas(group, plan.layout) as replicas:
            start, outline = checkpoints.position(), Outline(title=plan.title, epochs=plan.epochs, entries=plan.entries)
            ledger.open(number, outline, start.history, start.sums)
            replicas.install(plan.setup, checkpoints.latest)
            loop = TrainingLoop(algorithm, group, replicas, checkpoints, ledger)
            loop.run()
            stored = algorithm.after_training(group)
            if checkpoints.latest:  # On its way from a worker, a large model would swamp the scheduler.
                tables = {name: checkpoints.latest.arrays[name].read_whole() for name in plan.results}
            else:
                tables = replicas.read(plan.results)
            provenance = checkpoints.identity.details() | {"picked": algorithm.picked(replicas.placement)}
            return Trained(tables, stored, loop.position.history, self.device, provenance)


@contextmanager
def _blaming_lost_workers(group: WorkerGroup[Any]) -> Iterator[None]:
    """A worker that dies causes all kinds of errors in the others. If one is gone, that is the error to raise."""
    try:
        yield
    except (AttemptLostError, ClusterGoneError):
        raise
    except (OocoreError, OSError):
        group.check_present()
        raise


@contextmanager
def open_run(
    session: Session, corpus: Store, options: Training, identity: Identity, kernels: KernelSettings | CpuOnly
) -> Iterator[Run]:
    """Check the checkpoint's folder, the workers' view of the files, and the device. No error deletes a checkpoint."""
    # A worker in this very process cannot be lost while the run survives, so it needs a checkpoint only if asked.
    checkpoints = Checkpoints(options, identity, enabled=options.checkpoint is not None or not session.in_process)
    session.check_visible(corpus.location)
    device = choose_device(session, options.device, kernels)
    try:
        checkpoints.open()
        session.check_visible(checkpoints.label, "Pass checkpoint= a folder that they all share.")
        yield Run(session, checkpoints, device)
    except BaseException as error:
        if checkpoints.latest is None:
            session.close()  # This waits until the workers can write no more.
            checkpoints.abandon()
        elif isinstance(error, DivergenceError) and options.checkpoint is not None:
            checkpoints.note_divergence()
            hint = f"The last checkpoint is kept in {checkpoints.folder}, until a run with other options replaces it."
            raise DivergenceError(f"{error} {hint}") from None
        raise
