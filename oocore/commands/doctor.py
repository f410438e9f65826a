"""`oocore doctor`."""

import platform
from typing import Any

import click

from oocore.commands.flags import json_flag
from oocore.commands.printing import print_facts, print_json
from oocore.version import __version__

_PACKAGES = ("numpy", "numba", "dask", "distributed", "zarr", "numba-cuda", "pyarrow", "s3fs", "h5py", "gensim")


@click.command()
@json_flag
def doctor(as_json: bool) -> None:
    """Show versions, the CPU's vector width, and whether a GPU gives the right answers.

    \b
    Example:
      oocore doctor
    """
    from importlib import metadata

    from dask.system import CPU_COUNT

    from oocore.models.devices import check_gpu, kernels
    from oocore_kernels.cpu.simd import LANES

    facts: dict[str, Any] = {"oocore": __version__, "python": platform.python_version()}
    for package in _PACKAGES:
        try:
            facts[package] = metadata.version(package)
        except metadata.PackageNotFoundError:
            facts[package] = "not installed"
    problem = check_gpu()
    facts |= {
        "cores": CPU_COUNT,
        "vector_bits": 32 * LANES,
        "cards": None if problem else kernels("cuda", "runtime").cards(),
    }
    facts["gpu_check"] = f"failed: {problem}" if problem else "passed"
    (print_json if as_json else print_facts)(facts)
