"""What a worker keeps for a run between its tasks, and the wrapper that all of oocore's tasks run in."""

import asyncio
import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from distributed import get_worker

from oocore.cluster import shards
from oocore.errors import OocoreError
from oocore_kernels.errors import CardError, CardMemoryError

_PATIENCE = 10
_RESUMING = "Any checkpoint is kept, and --resume continues from it on either device."


@dataclass
class Residence:
    values: dict[str, Any] = field(default_factory=dict)
    tasks: set[int] = field(default_factory=set)  # the threads at work
    closed: bool = False


class Failure(NamedTuple):
    """An error as a task's result. Dask would log a raised one with a traceback, as if it were a bug."""

    error: Exception


_residences: dict[tuple[str, str], Residence] = {}
_closed: deque[str] = deque(maxlen=1000)
_current = threading.local()


def run_task(run: str, function: Callable[..., Any], used: int, *inputs: Any) -> Any:
    """Call a function on the first few results of other tasks, unless any of them failed."""
    failure = next((value for value in inputs if isinstance(value, Failure)), None)
    if failure or run in _closed:
        return failure or Failure(OocoreError("The run has ended."))
    _current.residence = home = _residences.setdefault((get_worker().id, run), Residence())
    home.tasks.add(threading.get_ident())
    try:
        return function(*inputs[:used])
    except OocoreError as error:
        return Failure(error)
    except MemoryError as error:
        return Failure(OocoreError(f"A worker ran out of memory ({error}). Try fewer --threads."))
    except CardMemoryError as error:
        hint = "Stop other programs that use it, or use --device cpu"
        return Failure(OocoreError(f"The GPU ran out of memory ({error}). {hint}. {_RESUMING}"))
    except CardError as error:
        hint = "The process cannot use the card again until it is restarted; `oocore doctor` tests the card"
        return Failure(OocoreError(f"Work on the GPU failed ({error}). {hint}. {_RESUMING}"))
    finally:
        home.tasks.discard(threading.get_ident())
        del _current.residence


def residence() -> Residence:
    """The running task's."""
    home: Residence = _current.residence
    return home


def stop_if_closed() -> None:
    """Long tasks call this often, so that an error or Ctrl-C ends them."""
    if residence().closed:
        raise OocoreError("The run has ended.")


async def close_run(run: str, dask_worker: Any) -> None:
    """Drop a run's state, and wait until its tasks can write no more."""
    _closed.append(run)
    home = _residences.pop((dask_worker.id, run), Residence())
    home.closed, deadline = True, time.monotonic() + _PATIENCE
    while home.tasks and time.monotonic() < deadline:
        await asyncio.sleep(0.01)
    home.values.clear()
    shards.drop(run)
