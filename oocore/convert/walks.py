"""Random walks on a graph into a corpus. They are set aside and counted, and then written under their words' ids."""

import math
from collections.abc import Mapping
from functools import partial
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from oocore.cluster.connecting import connect
from oocore.cluster.session import Session, Shared
from oocore.cluster.worker_state import stop_if_closed
from oocore.convert.inputs import check_inputs_visible
from oocore.convert.vocabulary import by_count, write_words
from oocore.convert.walk_tables import Metapath, choices_of, metapath_of, walk_tables
from oocore.corpus.core import Corpus
from oocore.errors import warn
from oocore.options import PathLike, Walking, checked
from oocore.store import spill
from oocore.store.corpus import CorpusWriter, Pieces, commit_corpus
from oocore.store.location import Location
from oocore.store.recipe import Recipe
from oocore.store.root import Store
from oocore.store.staging import new_store
from oocore.store.strings import TEXT
from oocore.store.writing import CHUNK_VALUES, Description, Draft
from oocore.tables.host_copy import HostCopy
from oocore_kernels.arrays import Array
from oocore_kernels.graphs.walks import Steps, count_visits, walk
from oocore_kernels.scan.word_table import Words

_TOKENS_AT_ONCE = 2**20
_FEWEST_TOKENS, _USUAL_TOKENS, _MOST_TOKENS, _TOKENS_PER_NODE = 2**18, 2**23, 2**30, 16
"""A task's counts have a row for each node, so on a large graph it walks for longer."""
_GOLDEN_SHARE = (math.sqrt(5) - 1) / 2


class _Plan(NamedTuple):
    options: Walking
    metapath: Metapath
    nodes: int
    is_mutual: bool
    scratch: Location

    def steps(self) -> Steps:
        path = np.resize(self.metapath.path, self.options.length)
        [key] = np.random.SeedSequence(int(self.options.seed)).generate_state(1, np.uint64)
        return Steps(path, 1 / float(self.options.p), 1 / float(self.options.q), self.is_mutual, key)

    def start_places(self, first: int, stop: int) -> Array:
        """Each round goes through the starting nodes in long strides, so that walks in a row are far apart."""
        size = self.metapath.starts
        stride = next(each for each in range(int(size * _GOLDEN_SHARE), size + 2) if math.gcd(each, size) == 1)
        rounds, places = np.divmod(np.arange(first, stop), size)
        return np.asarray((places * stride + rounds * rounds + int(self.options.seed) % size) % size)


class _Batch(NamedTuple):
    """Walks that are set aside."""

    files: Location
    first: int
    tokens: int


def walks_of(graph: Store, output: PathLike, options: Mapping[str, Any]) -> Corpus:
    chosen = checked(Walking, options)
    target, metapath = Location.of(output, chosen.storage_options), metapath_of(graph, chosen.metapath)
    plain = Walking(length=int(chosen.length), walks=int(chosen.walks), p=chosen.p, q=chosen.q, seed=chosen.seed)
    is_mutual = not (graph.attributes["directed"] or "data" in graph.arrays or metapath.names)
    with new_store(target, "corpus", chosen.force) as new, connect(chosen) as session:
        check_inputs_visible(session, [], new)
        session.check_visible(graph.location)
        plan = _Plan(plain, metapath, len(graph.arrays["nodes"]), is_mutual, new.draft.scratch)
        tables = Shared(walk_tables(graph, metapath, not chosen.p == chosen.q == 1, not session.in_process))
        tasks, counts = _walk_all(session, plan, tables)
        del tables
        arrays = _write_corpus(session, new.draft, graph, plan, tasks, counts)
        if unvisited := int(np.count_nonzero(counts[:, 0] == 0)):
            warn(f"No walk came to {unvisited:,} of the {plan.nodes:,} nodes. They are words with a count of 0.")
        origin = {"format": "walks", "graph": graph.attributes["fingerprint"], "length": plain.length}
        origin |= {"walks": plain.walks, "p": float(plain.p), "q": float(plain.q), "seed": int(plain.seed)}
        details = {"origin": origin | {"metapath": metapath.names or None}, "dropped_tokens": 0, "skipped_records": 0}
        commit_corpus(new, arrays, {"tokenizer": None, **details, **Recipe(None).details})
    return Corpus(target)


def _walk_all(session: Session, plan: _Plan, tables: Shared) -> tuple[list[list[_Batch]], Array]:
    """Returns each task's batches, and each node's visits and walks."""
    walks, length = plan.metapath.starts * plan.options.walks, plan.options.length
    most = min(max(_USUAL_TOKENS, _TOKENS_PER_NODE * plan.nodes), _MOST_TOKENS)
    size = -(-min(max(walks * length // (2 * session.threads()), _FEWEST_TOKENS), most) // length)
    spans = [(first, min(first + size, walks)) for first in range(0, walks, size)]
    tasks, counts = [], np.zeros((plan.nodes, 2), np.int64)
    with session.progress.bar("Walking", walks, "walks") as update:
        results = session.asking_for_workers(session.stream(partial(take_walks, plan), spans, tables), len(spans))
        for (_, stop), (batches, tally) in zip(spans, results, strict=True):
            tasks.append(batches)
            counts += tally
            update(stop, "")
    return tasks, counts


def take_walks(plan: _Plan, span: tuple[int, int], tables: HostCopy) -> tuple[list[_Batch], Array]:
    arrays, steps, batches = tables.arrays(), plan.steps(), []
    choices, tally = choices_of(arrays, plan.metapath), np.zeros((plan.nodes, 3), np.int32)
    for first in range(*span, size := max(_TOKENS_AT_ONCE // plan.options.length, 1)):
        stop_if_closed()
        places = plan.start_places(first, min(first + size, span[1]))
        nodes, ends = walk(choices, steps, first, arrays["starts"][places] if plan.metapath.names else places)
        count_visits(nodes, ends, first - span[0], tally)
        batches.append(batch := _Batch(plan.scratch / f"walks-{first}", first, len(nodes)))
        spill.put(batch.files.with_ending("nodes"), nodes)
        spill.put(batch.files.with_ending("ends"), ends)
    return batches, tally[:, :2].copy()


def _write_corpus(
    session: Session, draft: Draft, graph: Store, plan: _Plan, tasks: list[list[_Batch]], counts: Array
) -> dict[str, Description]:
    names, ids = Words.from_strings(graph.arrays["nodes"].read_whole().tolist()), np.empty(plan.nodes, np.int32)
    ids[order := by_count(names, counts[:, 0])] = np.arange(plan.nodes)
    *starts, tokens = accumulate(sizes := [sum(batch.tokens for batch in task) for task in tasks], initial=0)
    writer = CorpusWriter.create(draft, plan.metapath.starts * plan.options.walks, tokens)
    placed = list(zip(tasks, starts, strict=True))
    results = session.map_shown("Writing", partial(write_walks, writer), placed, sizes, "tokens", Shared(ids))
    arrays = writer.finish([piece for pieces in results for piece in pieces], session.map)
    sources = {"source_names": np.array([str(graph.location)], TEXT), "source_rows": np.zeros(1, np.int64)}
    arrays |= draft.write({"word_counts": counts[order, 0], "document_counts": counts[order, 1], **sources})
    return arrays | {"words": write_words(draft, "words", names, order)}


def write_walks(writer: CorpusWriter, placed: tuple[list[_Batch], int], ids: Array) -> Pieces:
    """Tokens wait until they fill a chunk, so that only the task's two ends are set aside again."""
    (batches, start), pieces, waiting = placed, [], np.zeros(0, np.int32)
    for batch in batches:
        stop_if_closed()
        ends = spill.get(batch.files.with_ending("ends"), np.int64) + (start + len(waiting))
        pieces.append(writer.write("indptr", batch.first + 1, ends))
        waiting = np.concatenate(
            [waiting, ids.take(spill.get(batch.files.with_ending("nodes"), np.int32, 0, batch.tokens))]
        )
        ready = len(waiting) if batch is batches[-1] else max(len(waiting) - (start + len(waiting)) % CHUNK_VALUES, 0)
        pieces.append(writer.write("indices", start, waiting[:ready]))
        start, waiting = start + ready, waiting[ready:]
    return pieces
