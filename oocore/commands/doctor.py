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

    from oocore.models.devices import check_kernels, kernels
    from oocore.models.word2vec.learner import kernel_settings
    from oocore.options import LDAOptions, Word2VecOptions
    from oocore_kernels import lda
    from oocore_kernels.cpu.simd import LANES

    facts: dict[str, Any] = {"oocore": __version__, "python": platform.python_version()}
    for package in _PACKAGES:
        try:
            facts[package] = metadata.version(package)
        except metadata.PackageNotFoundError:
            facts[package] = "not installed"
    topics = lda.Settings(LDAOptions.topics, variational=False)
    problem = check_kernels(kernel_settings(Word2VecOptions())) or check_kernels(topics)
    facts |= {
        "cores": CPU_COUNT,
        "vector_bits": 32 * LANES,
        "cards": None if problem else list(map(str, kernels("cuda", "card").cards())),
    }
    facts["gpu_check"] = f"failed: {problem}" if problem else "passed"
    (print_json if as_json else print_facts)(facts)
