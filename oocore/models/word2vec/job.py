"""How word2vec's rounds are laid out: one replica for each host or GPU, merged after every round."""

from collections import defaultdict
from functools import partial
from typing import Any

from oocore.cluster import shared_memory
from oocore.cluster.ledger import Sums
from oocore.cluster.session import Cluster, Pending, Worker
from oocore.cluster.team import Round, Team
from oocore.corpus.partitions import plan
from oocore.errors import OocoreError, warn
from oocore.models.training import PARTITIONS_PER_THREAD, Job, check_fits, shuffled
from oocore.models.word2vec.learner import Seat, Setup, Word2VecLearner
from oocore.options import Replication
from oocore.store.corpus import Partition
from oocore.store.root import Store
from oocore_kernels.arrays import padded
from oocore_kernels.cpu.replicas import Merger, change_width

_LEAST_PARTITIONS = 64
"""For each epoch, so that shuffling them mixes a sorted corpus and threads finish together."""
_THREADS_IN_A_GPU = 64
"""A rough guess at a card's pace, which only spaces merges."""


def _merge_interval(tokens: int, words: int, replicas: int, threads: int) -> int:
    """More replicas drift further apart, so they merge more often.

    A long run merges more often still, but not so often that exchanging the words takes over a tenth of its time.
    """
    merges = min(12 * (replicas - 1) ** 2, 200)
    return max(min(tokens // (replicas * merges), max(2**23, 64 * words * threads)), 2**13)


class Word2VecJob(Job):
    fixed_shares = False
    unit = "words"
    learned = "vectors", "output_vectors"

    def __init__(self, cluster: Cluster, setup: Setup, replication: Replication, picked: dict[str, Any]) -> None:
        self._setup, self._replication, self._picked, self.epochs = setup, replication, picked, setup.options.epochs
        self._sharing = replication.replicas == "host" and setup.device == "cpu"
        self._entries, size = len(setup.corpus.arrays["indices"]), setup.options.partition_size
        if size == "auto":
            size = min(max(self._entries // _LEAST_PARTITIONS, 2**12), 2**18) if setup.device == "cpu" else 2**22
            if len(replicas := self._group(cluster, cluster.workers())) > 1:
                size = min(size, max(self._interval(replicas) // _threads(replicas), 2**10))
        self._size = picked.setdefault("partition_size", int(size))
        self.title = f"word2vec, {setup.options.dim} dimensions, on {setup.corpus.location.name}"
        self.partitions = plan(setup.corpus, self._size, cut_documents=True)

    def _interval(self, replicas: list[list[Worker]]) -> int:
        if self._replication.merge_every != "auto":
            return int(self._replication.merge_every)
        threads = _threads(replicas) if self._setup.device == "cpu" else _THREADS_IN_A_GPU
        return _merge_interval(self.epochs * self._entries, len(self._setup.counts), len(replicas), threads)

    def _group(self, cluster: Cluster, workers: list[Worker]) -> list[list[Worker]]:
        if len(workers) == 1 or not self._sharing:
            return [[worker] for worker in workers]
        hosts, groups = cluster.on_all(shared_memory.host_identity), defaultdict(list)
        for worker in workers:
            groups[hosts.get(worker.address, worker.address)].append(worker)
        return list(groups.values())

    def start(self, team: Team, state: Store | None) -> None:
        try:
            self._install(team, state)
        except OSError as error:
            team.check_present()
            if not any(len(replica) > 1 for replica in self._replicas):
                raise
            warn(f"The workers cannot share memory ({error}), so each trains a replica of its own.")
            self._sharing = False
            self._install(team, state)
        self._picked["replicas"] = len(self._replicas)
        self._picked["merge_every"] = self._interval(self._replicas) if len(self._replicas) > 1 else None

    def _install(self, team: Team, state: Store | None) -> None:
        cluster, words, dim = team.cluster, len(self._setup.counts), self._setup.options.dim
        self._replicas = self._group(cluster, team.workers)
        leaders = [replica[0] for replica in self._replicas]
        # With several replicas, each also keeps the last merged model, a shard of the sums, and changes in bytes.
        copies = 1 if len(leaders) == 1 else 2.5 + 1.25 / len(leaders)
        hosts = [replica[0]._replace(memory=sum(worker.memory for worker in replica)) for replica in self._replicas]
        mend = "Lower --dim, or convert with a higher --min-count or with --max-vocab."
        check_fits(
            hosts, lambda _: int(8 * words * padded(dim) * copies), f"{words:,} words and {dim} dimensions", mend
        )
        merges = team.totals(Merger, (2 * words, change_width(dim)), leaders) if len(leaders) > 1 else None
        setup, installed = cluster.share(self._setup), []
        for leader, *others in self._replicas:
            seat = Seat(sum(worker.threads for worker in [leader, *others]), bool(others), merges)
            installed.append(team.install(leader, partial(Word2VecLearner, seat, state), setup))
            if others:
                handle, follower = team.call(leader, "handle", after=installed[-1:]), seat._replace(merges=None)
                installed += [
                    team.install(other, partial(Word2VecLearner, follower, None), setup, handle) for other in others
                ]
        team.wait(installed)

    def order(self, epoch: int) -> list[Partition]:
        return shuffled(self.partitions, self._setup.options.seed, epoch)

    def round_length(self, team: Team) -> int:
        most, replicas = PARTITIONS_PER_THREAD * team.threads, len(self._replicas)
        if replicas == 1:
            return most
        rounds = max(round(self._entries / (replicas * self._interval(self._replicas))), 1)
        return min(team.threads * max(round(len(self.partitions) / (rounds * team.threads)), 1), most)

    def update(self, team: Team, round: Round) -> list[Pending]:
        if len(self._replicas) == 1:
            return [team.call(worker, "end_round") for worker in team.workers]
        sent = [
            team.call(leader, "send_changes", after=[team.call(other, "end_round") for other in others])
            for leader, *others in self._replicas
        ]
        barrier = team.meet(await_changes, sent)
        return [team.call(replica[0], "merge_changes", round, after=[barrier]) for replica in self._replicas]

    def finished(self, history: list[dict[str, float]]) -> bool:
        if super().finished(history) and not any(entry["examples"] for entry in history):
            mend = "Documents need two tokens or more; in a tiny corpus, also pass --sample 0."
            raise OocoreError(f"There was nothing to learn from: no two tokens ever shared a window. {mend}")
        return super().finished(history)

    def record(self, sums: Sums) -> dict[str, float]:
        return sums.losses() | {"examples": int(sums.weight)}


def _threads(replicas: list[list[Worker]]) -> int:
    """Of the largest."""
    return max(sum(worker.threads for worker in replica) for replica in replicas)


def await_changes(*_: None) -> None:
    """The changes are in the table, so nothing is left to add up."""
