"""Choosing between the CPU and a GPU, on the workers that will do the work."""

import asyncio
import ctypes
import gc
import os
from collections import defaultdict
from collections.abc import Hashable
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
    """Refuse a model that this worker's card cannot take. The worker may have joined since the device was chosen."""
    if device != "cuda":
        return
    if problem := check_kernels(settings):
        raise OocoreError(f"A worker cannot train on its GPU: {problem}.")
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


def choose_device(session: Session, asked: str, settings: KernelSettings | CpuOnly) -> str:
    """Return `cuda` if every worker's card passes its test, and otherwise `cpu`."""
    if isinstance(settings, CpuOnly) and asked == "cuda":
        raise OocoreError(f"--device cuda cannot be used: {settings.reason}.")
    if isinstance(settings, CpuOnly) or asked == "cpu":
        return "cpu"
    if session.in_process:
        findings = {"this machine": _try_card(settings)}
    else:
        if session.embedded and (cards := _visible_cards()):
            session.client.register_plugin(_DealCards(cards))
        answers = session.on_all(partial(_try_card_aside, settings))
        findings = {where: _Finding(repr(one)) if isinstance(one, Exception) else one for where, one in answers.items()}
    faults = [f"on {where}, {finding.problem}." for where, finding in findings.items() if finding.problem]
    if not faults:
        _warn_of_shared_cards(findings, session.embedded)
        return "cuda"
    if asked == "cuda":
        raise OocoreError(f"--device cuda cannot be used: {faults[0]}")
    if {finding.problem for finding in findings.values()} != {_NO_DRIVER}:
        warn(f"Using the CPU, because {faults[0]}")
    return "cpu"


def _warn_of_shared_cards(findings: dict[str, _Finding], embedded: bool) -> None:
    users = defaultdict(list)
    for address, finding in findings.items():
        users[finding.card].append(address)
    if len(users) < len(findings):
        card = max(users, key=lambda card: len(users[card]))
        hint = f"Pass --processes {len(users)}." if embedded else "Start one worker for each card, as dask-cuda does."
        sharing = f"{len(users[card])} workers share one GPU, {card.name}"
        warn(f"{sharing}. They take turns on it, and each keeps its own copy of the model there. {hint}")


def select_workers(session: Session, device: str) -> list[Worker]:
    """The workers that there are now, with the threads that training may use. One thread feeds a GPU."""
    return [worker._replace(threads=1) if device == "cuda" else worker for worker in session.workers()]
