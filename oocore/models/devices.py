"""Choosing between the CPU and a GPU, on the workers that will do the work."""

import asyncio
import ctypes
import gc
import os
from collections import defaultdict
from contextlib import suppress
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any, NamedTuple, TypeAlias

from distributed import WorkerPlugin

from oocore.cluster.session import Cluster, Worker
from oocore.errors import OocoreError, size_text, warn
from oocore_kernels import lda, word2vec
from oocore_kernels.errors import CardMemoryError, WrongAnswerError

KernelSettings: TypeAlias = word2vec.Settings | lda.Settings

_DRIVER = "nvcuda.dll" if os.name == "nt" else "libcuda.so.1"
_NO_DRIVER = "no NVIDIA driver was found. Install one, or use --device cpu"


def kernels(device: str, model: str) -> Any:
    return import_module(f"oocore_kernels.{device}.{model}")


def check_gpu() -> str | None:
    """Why this process cannot use a GPU, and what to do about it; or None."""
    try:
        ctypes.CDLL(_DRIVER)
    except OSError:
        return _NO_DRIVER
    if find_spec("numba_cuda") is None:
        return "numba-cuda is not installed. Install oocore with its cuda13 extra, or cuda12 for an older driver"
    try:
        return kernels("cuda", "runtime").problem()  # type: ignore[no-any-return]
    except Exception as error:  # Mismatched libraries fail in many ways.
        return f"CUDA did not start ({type(error).__name__}: {error}). Install the extra again"


def check_kernels(settings: KernelSettings) -> str | None:
    """The same, after a self-test of the kernels for these settings."""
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
    """On a worker, before a model goes to its card. The worker may have joined since the device was chosen."""
    if device != "cuda":
        return
    if problem := check_kernels(settings):
        raise OocoreError(f"A worker cannot train on its GPU: {problem}.")
    if isinstance(settings, lda.Settings):
        kernel = kernels("cuda", "lda").kernel_for(settings.topics, settings.variational)
    else:
        kernel = kernels("cuda", "word2vec").kernel_for(settings)
    card = kernels("cuda", "card")
    if (needs := needs + kernel.local_memory + card.RESERVE) > card.memory()[0]:
        gc.collect()  # An earlier model may be garbage that still holds its memory.
        kernels("cuda", "runtime").flush_pending_frees()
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
    """As CUDA_VISIBLE_DEVICES would name them. Counting them makes no context, so it takes none of their memory."""
    count = ctypes.c_int()
    with suppress(OSError):
        driver = ctypes.CDLL(_DRIVER)
        driver.cuInit(0)
        driver.cuDeviceGetCount(ctypes.byref(count))
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    return visible.split(",")[: count.value] if visible else list(map(str, range(count.value)))


def choose_device(cluster: Cluster, asked: str, settings: KernelSettings, beyond_cuda: str | None = None) -> str:
    """`beyond_cuda` says which option the CUDA kernels cannot take, if any."""
    if beyond_cuda and asked == "cuda":
        raise OocoreError(f"--device cuda cannot be used: {beyond_cuda}.")
    if asked == "cpu" or beyond_cuda:
        return "cpu"
    if cluster.in_process:
        findings = {"this machine": _try_card(settings)}
    else:
        if cluster.embedded and (cards := _visible_cards()):
            cluster.client.register_plugin(_DealCards(cards))
        answers = cluster.on_all(partial(_try_card_aside, settings))
        findings = {where: _Finding(repr(one)) if isinstance(one, Exception) else one for where, one in answers.items()}
    faults = [f"on {where}, {finding.problem}." for where, finding in findings.items() if finding.problem]
    if not faults:
        _warn_of_shared_cards(findings, cluster.embedded)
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


def recruit(cluster: Cluster, device: str) -> list[Worker]:
    """A GPU is fed by one thread."""
    return [worker._replace(threads=1) if device == "cuda" else worker for worker in cluster.workers()]
