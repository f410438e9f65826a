"""Choosing between the CPU and a GPU, on the workers that will do the work."""

import asyncio
import ctypes
import gc
import os
from collections import defaultdict
from collections.abc import Hashable, Sequence
from contextlib import suppress
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any, NamedTuple, TypeAlias

from distributed import WorkerPlugin

from oocore.cluster.roster import Worker
from oocore.cluster.session import Session
from oocore.errors import OocoreError, size_text, warn
from oocore_kernels.errors import CardMemoryError, WrongAnswerError, install_command
from oocore_kernels.numba_internals import flush_pending_cuda_frees

KernelSettings: TypeAlias = Hashable
"""The settings of a model's kernels, which `oocore_kernels.cuda.self_test` must know."""


class CpuOnly(NamedTuple):
    """It stands in for the settings when a model has no CUDA kernel for its options."""

    reason: str


THREADS_IN_A_GPU = 64
"""This is a rough guess at a card's pace. It only spaces merges, and weighs cards against workers that have none."""
_DRIVER = "nvcuda.dll" if os.name == "nt" else "libcuda.so.1"
_NO_DRIVER = "no NVIDIA driver was found. Install one, or use --device cpu"


def kernels(device: str, model: str) -> Any:
    return import_module(f"oocore_kernels.{device}.{model}")


def check_gpu() -> str | None:
    """Return why this process cannot use a GPU and what to do about it, or None if it can."""
    try:
        ctypes.CDLL(_DRIVER)
    except OSError:
        return _NO_DRIVER
    if find_spec("numba_cuda") is None:
        return f"numba-cuda is not installed. Run {install_command(13)}, or for an older driver {install_command(12)}"
    try:
        return kernels("cuda", "runtime").problem()  # type: ignore[no-any-return]
    except Exception as error:  # Mismatched libraries fail in many ways.
        return f"CUDA did not start ({type(error).__name__}: {error}). Run {install_command(13)} in a new environment"


def check_kernels(settings: KernelSettings) -> str | None:
    """Like `check_gpu`, but it also runs a self-test of the kernels for these settings."""
    if problem := check_gpu():
        return problem
    try:
        kernels("cuda", "self_test").check(settings)
    except WrongAnswerError as error:
        return f"{error}. Update the driver and numba-cuda"
    except CardMemoryError as error:
        return f"the GPU has too little free memory even for a test ({error}). Stop the other programs that use it"
    except Exception as error:  # Drivers and compilers fail in many ways.
        return f"a test kernel failed ({type(error).__name__}: {error}). Does the extra support this card?"
    return None


class _Finding(NamedTuple):
    """What a worker found on trying its card."""

    problem: str | None
    card: Any = None


def _try_card(settings: KernelSettings) -> _Finding:
    problem = check_kernels(settings)
    return _Finding(problem) if problem else _Finding(None, kernels("cuda", "card").cards()[0])


async def _try_card_aside(settings: KernelSettings) -> _Finding:
    """The test may compile, which must not hold up a worker's event loop."""
    return await asyncio.to_thread(_try_card, settings)


def check_card(device: str, settings: KernelSettings, needs: int, model: str) -> None:
    """Refuse a model that this worker's card cannot take."""
    if device != "cuda":
        return
    kernel, card = kernels("cuda", "self_test").main_kernel(settings), kernels("cuda", "card")
    if (needs := needs + kernel.local_memory + card.RESERVE) > card.memory()[0]:
        gc.collect()  # An earlier model may be garbage that still holds its memory.
        flush_pending_cuda_frees()
    if needs > (free := card.memory()[0]):
        figures = f"needs {size_text(needs)} on the GPU, which has {size_text(free)} free"
        hint = "Make it smaller" if free > card.RESERVE else "No model fits: stop other programs that use the card"
        raise OocoreError(f"A model of {model} {figures}. {hint}, or use --device cpu.")


class _DealCards(WorkerPlugin):
    """Gives each of the embedded cluster's processes a card, before it starts CUDA.

    Dask runs this in a restarted worker too, which has the same number for a name and so gets the same card.
    """

    name = "oocore-cards"

    def __init__(self, cards: list[str]) -> None:
        self._cards = cards

    def setup(self, worker: Any) -> None:
        os.environ["CUDA_VISIBLE_DEVICES"] = self._cards[worker.name % len(self._cards)]


def _visible_cards() -> list[str]:
    """The cards, as CUDA_VISIBLE_DEVICES would name them. Counting makes no context, so it takes no card memory."""
    count = ctypes.c_int()
    with suppress(OSError):
        driver = ctypes.CDLL(_DRIVER)
        driver.cuInit(0)
        driver.cuDeviceGetCount(ctypes.byref(count))
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    return visible.split(",")[: count.value] if visible else list(map(str, range(count.value)))


class Device:
    """Where a run's kernels run, and which workers suit that."""

    def __init__(self, session: Session, asked: str, settings: KernelSettings | CpuOnly) -> None:
        """With `auto`, the cards are used unless the workers that have none would together be faster."""
        self._session, self._settings, self.name = session, settings, "cpu"
        self._findings: dict[str, _Finding] = {}
        if isinstance(settings, CpuOnly) and asked == "cuda":
            raise OocoreError(f"--device cuda cannot be used: {settings.reason}.")
        if isinstance(settings, CpuOnly) or asked == "cpu":
            return
        if session.embedded and not session.in_process and (visible := _visible_cards()):
            session.client.register_plugin(_DealCards(visible))
        others = self._try_cards(session.workers())
        cards = {address: finding for address, finding in self._findings.items() if not finding.problem}
        if cards and (asked == "cuda" or sum(worker.threads for worker in others) <= THREADS_IN_A_GPU * len(cards)):
            self.name = "cuda"
            self._warn_of_leaving_out(others)
            _warn_of_shared_cards(cards, session.embedded)
        elif asked == "cuda":
            raise OocoreError(f"--device cuda cannot be used: {self._fault(others[0])}")
        elif {finding.problem for finding in self._findings.values()} != {_NO_DRIVER}:
            warn(f"Using the CPU, because {self._fault(others[0])}")

    def _try_cards(self, workers: Sequence[Worker]) -> list[Worker]:
        """Test the cards of any workers that are new, and return those of them that cannot train on one."""
        new = [worker for worker in workers if worker.address not in self._findings]
        addresses, in_process = [worker.address for worker in new], self._session.in_process
        answers = {} if in_process else self._session.on_all(partial(_try_card_aside, self._settings), addresses)
        for address in addresses:
            answer = _try_card(self._settings) if in_process else answers.get(address, _Finding("it did not answer"))
            self._findings[address] = _Finding(repr(answer)) if isinstance(answer, Exception) else answer
        return [worker for worker in new if self._findings[worker.address].problem]

    def _fault(self, worker: Worker) -> str:
        where = "this machine" if self._session.in_process else worker.address
        return f"on {where}, {self._findings[worker.address].problem}."

    def _warn_of_leaving_out(self, workers: Sequence[Worker]) -> None:
        if workers:
            warn(f"Only the workers with a GPU train. That leaves out {len(workers)}: {self._fault(workers[0])}")

    def suitable(self, workers: Sequence[Worker]) -> list[Worker]:
        """Those of some workers that can train on this device, with the threads to use. One thread feeds a GPU."""
        if self.name == "cpu":
            return list(workers)
        self._warn_of_leaving_out(self._try_cards(workers))
        return [worker._replace(threads=1) for worker in workers if not self._findings[worker.address].problem]

    def select(self, workers: Sequence[Worker]) -> list[Worker]:
        """Like `suitable`, but it is an error if there are workers and none is."""
        if workers and not self.suitable(workers):
            hint = "Any checkpoint is kept, and --resume --device cpu continues from it."
            raise OocoreError(f"No worker with a GPU is left: {self._fault(workers[0])} {hint}")
        return self.suitable(workers)


def _warn_of_shared_cards(findings: dict[str, _Finding], embedded: bool) -> None:
    users = defaultdict(list)
    for address, finding in findings.items():
        users[finding.card].append(address)
    if len(users) < len(findings):
        card = max(users, key=lambda card: len(users[card]))
        hint = f"Pass --processes {len(users)}." if embedded else "Start one worker for each card, as dask-cuda does."
        sharing = f"{len(users[card])} workers share one GPU, {card.name}"
        warn(f"{sharing}. They take turns on it, and each keeps its own copy of the model there. {hint}")
