"""A handle on rows that are dealt out over workers. It works in the client and in any task."""

import asyncio
import threading
import uuid
from collections import defaultdict, deque
from collections.abc import Iterator
from concurrent.futures import Future
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from distributed import Client, default_client, get_worker

from oocore.cluster import dask_internals
from oocore.cluster.session import Session
from oocore.cluster.waiting import clear_up
from oocore.errors import OocoreError
from oocore.options import Work
from oocore.tables import shards
from oocore.tables.shards import Request
from oocore_kernels.arrays import Array

_MESSAGE_VALUES = 2**23
"""A larger request is split, so that no message holds up an event loop for long."""
_MOST_UNDER_WAY = 16
"""A process waits when it has this many unfinished adds to a table, which bounds their memory."""
_SECONDS_BETWEEN_CHECKS = 1.0
"""While an answer is late, the scheduler is asked this often whether the shard's worker is still there."""


class _Message(NamedTuple):
    shard: int
    request: Request
    arrays: list[Array]


class ShardLostError(OocoreError):
    """A table's rows are gone."""


@dataclass
class _Outbox:
    """The adds that one process has sent to one table."""

    sent: deque[Future[Any]] = field(default_factory=deque)
    errors: list[BaseException] = field(default_factory=list)
    lock: threading.Lock = field(default_factory=threading.Lock)

    def settle(self, keep: int = 0) -> None:
        with self.lock:
            while len(self.sent) > keep or (self.sent and self.sent[0].done()):
                if (error := self.sent.popleft().exception()) and not self.errors:
                    self.errors.append(error)


_outboxes: dict[str, _Outbox] = defaultdict(_Outbox)


async def _settle_here(name: str, report: bool) -> list[BaseException]:
    outbox = _outboxes.get(name) or _Outbox()
    await asyncio.to_thread(outbox.settle)
    errors, outbox.errors = (outbox.errors, []) if report else ([], outbox.errors)
    return errors


def forget(name: str) -> None:
    shards.drop(name)
    _outboxes.pop(name, None)


class Sharded:
    """Row r lies in shard r % shards, so that the first rows, which are often the busiest, are spread."""

    def __init__(self, shape: tuple[int, int], session: Session | None) -> None:
        """Without a session, the rows stay in this process. Otherwise `close` releases its hold on the workers."""
        (rows, self.columns), self.name, self._session = shape, uuid.uuid4().hex, session
        self._owners = [worker.address for worker in session.workers()[:rows]] if session else [""]
        for shard, owner in enumerate(self._owners):
            arguments = self._key(shard), (len(range(shard, rows, len(self._owners))), self.columns)
            if session is None:
                shards.create(*arguments)
            else:
                session.on_one(owner, shards.create, *arguments)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_session": None}

    def get(self, rows: Array) -> Array:
        self.flush(report=False)
        result = np.empty((len(rows), self.columns), np.float32)
        for places in self._batches(rows):
            messages = [_Message(shard, Request.READ, [rows[some] // len(self._owners)]) for shard, some in places]
            for (_, some), [values] in zip(places, self._send(messages).result(), strict=True):
                result[some] = values
        return result

    def add(self, rows: Array, deltas: Array, sync: bool) -> None:
        """Add to some rows, which must be distinct. The deltas are copied before this returns."""
        for places in self._batches(rows):
            sent = self._send(
                [
                    _Message(shard, Request.ADD, [rows[some] // len(self._owners), deltas.take(some, axis=0)])
                    for shard, some in places
                ]
            )
            if sync:
                sent.result()
            else:
                _outboxes[self.name].sent.append(sent)
                _outboxes[self.name].settle(_MOST_UNDER_WAY)

    def flush(self, report: bool = True) -> None:
        """Wait for this process's adds; in the client, for those of every worker too."""
        outbox, errors = _outboxes[self.name], []
        outbox.settle()
        if report:
            errors, outbox.errors = outbox.errors, []
        if self._owners[0] and _worker() is None:
            client = self._reach()
            answers = (self._session or Session(client, Work())).on_all(partial(_settle_here, self.name, report))
            errors += [error for answer in answers.values() for error in answer]
        if errors:
            raise errors[0]

    def close(self) -> None:
        forget(self.name)
        if self._session is not None:
            clear_up(self._session.client, forget, self.name)
            self._session.hold.release()

    def _key(self, shard: int) -> str:
        return f"{self.name}-{shard}"

    def _batches(self, rows: Array) -> Iterator[list[tuple[int, Array]]]:
        """For each batch of messages, the shards and the places among `rows` that go to each."""
        step = max(_MESSAGE_VALUES // self.columns, 1)
        for start in range(0, len(rows), step):
            homes = rows[start : start + step] % len(self._owners)
            order = np.argsort(homes, kind="stable") + start
            groups = np.split(order, np.cumsum(np.bincount(homes))[:-1])
            yield [(shard, group) for shard, group in enumerate(groups) if len(group)]

    def _reach(self) -> Client:
        try:
            client = self._session.client if self._session else default_client()
        except ValueError:
            client = None
        if client is None or client.status != "running":
            raise ShardLostError("The table's cluster cannot be reached: its client is closed.")
        return client

    def _send(self, messages: list[_Message]) -> Future[list[list[Array]]]:
        if not self._owners[0]:
            done: Future[list[list[Array]]] = Future()
            done.set_result([self._serve_here(message) for message in messages])
            return done
        node: dask_internals.Node = _worker() or self._reach()

        async def send() -> list[list[Array]]:
            return await asyncio.gather(*(self._ask(node, message) for message in messages))

        return dask_internals.run_on_loop(node, send())

    def _serve_here(self, message: _Message) -> list[Array]:
        return self._checked(message.shard, shards.serve(self._key(message.shard), message.request, message.arrays))

    async def _ask(self, node: dask_internals.Node, message: _Message) -> list[Array]:
        shard, request, arrays = message
        owner, key, relayed = self._owners[shard], self._key(shard), isinstance(node, Client)
        if shards.is_here(key):
            return await asyncio.to_thread(self._serve_here, message)
        content = {"key": key, "request": request.value, "arrays": shards.pack(arrays, relayed), "relayed": relayed}
        task = asyncio.ensure_future(dask_internals.ask_worker(node, owner, shards.HANDLER, **content))
        try:
            # Dask would spend half a minute dialling a dead worker.
            while not (await asyncio.wait([task], timeout=_SECONDS_BETWEEN_CHECKS))[0]:
                if owner not in await dask_internals.list_workers(node):
                    raise self._lost(shard)
            answer = task.result()["arrays"]
        except (OSError, KeyError, ValueError) as error:
            raise self._lost(shard) from error
        finally:
            task.cancel()
        return self._checked(shard, None if answer is None else shards.unpack(answer))

    def _checked(self, shard: int, answer: list[Array] | None) -> list[Array]:
        if answer is None:
            raise self._lost(shard)
        return answer

    def _lost(self, shard: int) -> ShardLostError:
        where = self._owners[shard] or "the process that made it, which had no Dask client"
        return ShardLostError(f"The table's shard in {where} is lost, or the table was closed. Load a saved copy.")


def _worker() -> Any:
    try:
        return get_worker()
    except ValueError:
        return None
