"""Choosing between the CPU and a GPU, on the workers that will do the work."""

import asyncio
import ctypes
import os
from contextlib import suppress
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from itertools import cycle
from typing import Any

from oocore.cluster.session import Cluster, Worker
from oocore.errors import OocoreError, size_text, warn

_BUFFERS = 2**28
"""A card's memory for partitions on their way."""
_DRIVER = "nvcuda.dll" if os.name == "nt" else "libcuda.so.1"
_NO_DRIVER = "no NVIDIA driver was found. Install one, or use --device cpu"


def kernels(device: str, model: str) -> Any:
    return import_module(f"oocore_kernels.{device}.{model}")


def simulated() -> bool:
    return os.environ.get("NUMBA_ENABLE_CUDASIM") == "1"


@cache
def check_gpu() -> str | None:
    """Why this process cannot train on a GPU, with the mend; or None."""
    if not simulated():
        try:
            ctypes.CDLL(_DRIVER)
        except OSError:
            return _NO_DRIVER
    if find_spec("numba_cuda") is None:
        return "numba-cuda is not installed. Run pip install 'oocore[cuda13]', or 'oocore[cuda12]' for an older driver"
    try:
        return import_module("oocore_kernels.cuda.self_test").problem()  # type: ignore[no-any-return]
    except Exception as error:  # Drivers and compilers fail in many ways.
        return (
            f"a test kernel failed ({type(error).__name__}: {error}). Does the extra match the driver's CUDA version?"
        )


async def _check_gpu_aside() -> str | None:
    """The check compiles, which must not hold up a worker's event loop."""
    return await asyncio.to_thread(check_gpu)


def check_card(device: str, needs: int, model: str) -> None:
    """On a worker, before a model goes to its card."""
    if device == "cuda" and (needs := needs + _BUFFERS) > (free := kernels("cuda", "runtime").free_memory()):
        figures = f"needs {size_text(needs)} on the GPU, which has {size_text(free)} free"
        raise OocoreError(f"A model of {model} {figures}. Make it smaller, or use --device cpu.")


def _deal_cards(cluster: Cluster) -> None:
    """Give each of the embedded cluster's processes a card of its own, before any of them starts CUDA."""
    count = ctypes.c_int()
    with suppress(OSError):
        driver = ctypes.CDLL(_DRIVER)
        driver.cuInit(0)
        driver.cuDeviceGetCount(ctypes.byref(count))
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    cards = visible.split(",") if visible else list(map(str, range(count.value)))
    for worker, card in zip(cluster.workers(), cycle(cards), strict=False):
        cluster.client.run(_use_card, card, workers=[worker.address])


def _use_card(card: str) -> None:
    os.environ["CUDA_VISIBLE_DEVICES"] = card


def choose_device(cluster: Cluster, asked: str, beyond_cuda: str | None = None) -> str:
    """`beyond_cuda` says which option the CUDA kernels cannot take, if any."""
    if beyond_cuda and asked == "cuda":
        raise OocoreError(f"--device cuda cannot be used: {beyond_cuda}.")
    if asked == "cpu" or (asked == "auto" and (simulated() or beyond_cuda)):
        return "cpu"
    if cluster.in_process:
        problems = {"this machine": check_gpu()}
    else:
        if cluster.embedded:
            _deal_cards(cluster)
        problems = cluster.on_all(_check_gpu_aside)
    faults = [f"on {where}, {problem}." for where, problem in problems.items() if problem]
    if faults and asked == "cuda":
        raise OocoreError(f"--device cuda cannot be used: {faults[0]}")
    if faults and set(problems.values()) != {_NO_DRIVER}:
        warn(f"Using the CPU, because {faults[0]}")
    return "cpu" if faults else "cuda"


def recruit(cluster: Cluster, device: str) -> list[Worker]:
    """A GPU is fed by one thread."""
    return [worker._replace(threads=1) if device == "cuda" else worker for worker in cluster.workers()]
