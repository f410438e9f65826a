"""Choosing between the CPU and a GPU, on the workers that will do the work."""

import ctypes
import os
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from oocore.cluster.session import Cluster, Worker
from oocore.errors import OocoreError, warn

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
            ctypes.CDLL("nvcuda.dll" if os.name == "nt" else "libcuda.so.1")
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


def choose_device(cluster: Cluster, asked: str) -> str:
    if asked == "cpu" or (asked == "auto" and simulated()):
        return "cpu"
    if cluster.in_process:
        problems = {"this machine": check_gpu()}
    else:
        checks = {worker.address: cluster.submit(check_gpu, on=worker.address) for worker in cluster.workers()}
        problems = {address: cluster.result(check) for address, check in checks.items()}
    faults = [f"on {where}, {problem}." for where, problem in problems.items() if problem]
    if faults and asked == "cuda":
        raise OocoreError(f"--device cuda cannot be used: {faults[0]}")
    if faults and set(problems.values()) != {_NO_DRIVER}:
        warn(f"Using the CPU, because {faults[0]}")
    return "cpu" if faults else "cuda"


def recruit(cluster: Cluster, device: str) -> list[Worker]:
    """A GPU is fed by one thread."""
    return [worker._replace(threads=1) if device == "cuda" else worker for worker in cluster.workers()]
