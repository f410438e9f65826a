"""How LDA's rounds are laid out, and what its `auto` options come to."""

import math
from functools import partial
from itertools import count
from typing import Any

import numpy as np

from oocore.cluster.session import Pending, Worker
from oocore.cluster.team import Round, Team
from oocore.corpus.partitions import plan
from oocore.errors import OocoreError
from oocore.models.checkpoints import Checkpoints
from oocore.models.inference import most_documents
from oocore.models.lda.learner import LDALearner, Setup
from oocore.models.training import PARTITIONS_PER_THREAD, Job, Run, check_fits, shuffled
from oocore.options import LDAOptions
from oocore.store.corpus import UNITS, Partition
from oocore.store.root import MARKER, Store, open_store
from oocore.store.staging import new_store
from oocore.store.writing import finish_all
from oocore_kernels.arrays import Array, padded
from oocore_kernels.cpu.tallies import Tally

_ONLINE_FROM = 2**23
"""Entries. Below this, a pass is so quick that updates within it cost more than they gain."""
_STALL = 1e-4
"""A held-out loss that falls by less than this many nats has not improved."""


def pick(options: LDAOptions, entries: int, words: int, threads: int, device: str) -> dict[str, Any]:
    """The values of the options that were left to `auto`."""
    online = options.update == "online" or (options.update == "auto" and entries >= _ONLINE_FROM)
    # On a CPU, an update costs about as much as inference on twice as many entries as there are words. A card needs
    # thousands of documents in a launch, and several launches in a round so that decoding overlaps them.
    least, most = (2**19, 2**18) if device == "cpu" else (2**23, 2**21)
    batch = max(min(max(least, 8 * words, 2**16 * threads), entries // 8), 1)
    size = options.partition_size
    if size == "auto" and online:
        size = min(max(batch // (2 * threads), 1), most)
    elif size == "auto":
        # As many for each thread, so that they end together.
        size = max(-(-entries // (threads * math.ceil(entries / (threads * most)))), 2**10)
    return {
        "update": "online" if online else "batch",
        "update_every": batch if online else None,
        "partition_size": int(size),
        "warm_start": "on" if options.warm_start == "on" else "off",
        "iterations": (10 if options.method == "vb" else 6)
        if options.iterations == "auto"
        else int(options.iterations),
    }


class LDAJob(Job):
    fixed_shares = True  # So that float32 sums group the same way in every run.
    learned = "statistics", "alpha"

    def __init__(self, setup: Setup, options: LDAOptions, picked: dict[str, Any]) -> None:
        self._setup, self._picked, self.epochs, self._patience = setup, picked, options.epochs, options.patience
        self.title = f"LDA, {options.topics} topics, on {setup.corpus.location.name}"
        self.pinned = setup.device == "cuda"  # A card keeps its partitions, and decoding costs far more than a launch.
        self.unit = UNITS[setup.corpus.attributes["kind"]]
        self.partitions = plan(setup.corpus, picked["partition_size"], min(most_documents(options.topics), 2**15))

    def start(self, team: Team, state: Store | None) -> None:
        words, topics = len(self._setup.word_ids), self._setup.settings.topics

        def needs(worker: Worker) -> int:
            """Counts, two more tables and a float64 tally; a table for each thread; a shard, and rows on their way."""
            exchange = 2 + 3 / len(team.workers) if len(team.workers) > 1 else 0
            return int(4 * words * padded(topics) * (6 + worker.threads + exchange))

        check_fits(
            team.workers, needs, f"{words:,} words and {topics} topics", "Lower --topics or --threads, or set --min-df."
        )
        setup, first = team.cluster.share(self._setup), team.workers[0]
        totals = team.totals(Tally, (words, topics), team.workers) if len(team.workers) > 1 else None
        team.wait(
            [team.install(each, partial(LDALearner, state, each is first, totals), setup) for each in team.workers]
        )
        self._turns, self._tallying = count(), False

    def order(self, epoch: int) -> list[Partition]:
        return shuffled(self.partitions, self._setup.seed, epoch) if self._setup.online else self.partitions

    def round_length(self, team: Team) -> int:
        if not self._setup.online:
            return PARTITIONS_PER_THREAD * team.threads
        # Equal rounds: a short last one would make a noisy update.
        rounds = max(round(len(self._setup.corpus.arrays["indices"]) / self._picked["update_every"]), 1)
        return max(round(len(self.partitions) / rounds), 1)

    def update(self, team: Team, round: Round) -> list[Pending]:
        self._tallying = not (self._setup.online or round.closes_epoch)
        if self._tallying:
            return [team.call(worker, "end_round") for worker in team.workers]
        pooled = self._pool(team, team.workers)
        return [team.call(worker, "update_topics", after=pooled[worker]) for worker in team.workers]

    def _pool(self, team: Team, takers: list[Worker]) -> dict[Worker, list[Pending]]:
        """For each taker, the tasks after which its tally is that of all the workers."""
        if len(team.workers) == 1:
            return {taker: [] for taker in takers}
        sums = team.meet(add_sums, [team.call(worker, "send_statistics") for worker in team.workers])
        turn = next(self._turns)
        return {taker: [team.call(taker, "fetch_statistics", turn, inputs=[sums])] for taker in takers}

    def gather_state(self, team: Team) -> None:
        if self._tallying:
            team.wait(self._pool(team, team.workers[:1])[team.workers[0]])

    def end_epoch(self, checkpoints: Checkpoints, epoch: int) -> None:
        if self._setup.settings.warm:
            checkpoints.drop_weights_before(epoch)

    def finished(self, history: list[dict[str, float]]) -> bool:
        if history and self._setup.holdout and ("holdout_loss" not in history[0] or not history[0]["loss"]):
            raise OocoreError(
                "The corpus is too small for this --holdout: it leaves nothing to score or to learn from."
            )
        losses = [entry.get("holdout_loss", 0.0) for entry in history]
        # While the topics are still parting from their even start, the loss may stand still for an epoch or two.
        waited = self._patience and len(losses) > self._patience + 3 * (not self._setup.online)
        stalled = waited and min(losses[-(self._patience or 0) :]) > min(losses[: -(self._patience or 0)]) - _STALL
        return bool(stalled) or super().finished(history)

    def conclude(self, run: Run, team: Team) -> None:
        """Write each document's topics under the final model."""
        target, documents = self._setup.folder / "documents", len(self._setup.corpus.arrays["indptr"]) - 1
        if not (target / MARKER).exists():
            with new_store(target, "documents") as new:
                writers = {
                    "doc_topic": new.draft.array("doc_topic", (documents, self._setup.settings.topics), np.float32),
                    "doc_lengths": new.draft.array("doc_lengths", (documents,), np.float64),
                }
                team.wait([team.call(worker, "begin_describing", writers) for worker in team.workers])
                pieces = []
                for _, _, watch in run.rounds(team, "Documents", self.partitions, PARTITIONS_PER_THREAD * team.threads):
                    results = team.wait([team.call(worker, "take_written") for worker in team.workers], watch)
                    pieces += [piece for result in results for piece in result]
                ids = {"doc_ids": self._setup.corpus.arrays["ids"]} if "ids" in self._setup.corpus.arrays else {}
                new.commit(finish_all(writers, pieces, team.cluster.map) | new.draft.write(ids), {})
        self.documents = open_store(target, "documents")


def add_sums(*sums: Array) -> Array:
    return sum(sums[1:], sums[0])
