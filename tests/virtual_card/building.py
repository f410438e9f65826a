"""Building the driver, once for each version of its sources."""

import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

HERE = Path(__file__).parent
_BUILDS = HERE.parent.parent / "build" / "virtual_card"
# Integers wrap, and floats round after each step, as they do in PTX.
_FLAGS = "-std=gnu++17 -O3 -march=native -fwrapv -ffp-contract=off -fno-strict-aliasing -fno-math-errno -fPIC".split()  # noqa: SIM905


def _compiler():
    return shutil.which(os.environ.get("CXX", "c++"))


def obstacle():
    """Why the card cannot be built here, or None."""
    if sys.platform != "linux":
        return "the virtual card needs Linux"
    if not _compiler():
        return "the virtual card needs a C++ compiler, such as g++. Install one, or name it in CXX"
    if not find_spec("numba_cuda"):
        return "the virtual card needs the cuda13 extra: pip install '.[cuda13]'"
    return None


def _digest(paths):
    return hashlib.sha256(b"".join(path.read_bytes() for path in sorted(paths))).hexdigest()[:12]


def driver_folder():
    """The folder of `libcuda.so.1`, which is built unless it is there."""
    sources = _digest([*(HERE / "driver").iterdir(), HERE / "startup" / "sitecustomize.py"])
    # The predefined macros name both the compiler and the instructions of this CPU.
    macros = subprocess.check_output([_compiler(), *_FLAGS, "-dM", "-E", "-xc++", os.devnull])
    folder = _BUILDS / f"{sources}-{hashlib.sha256(macros).hexdigest()[:12]}"
    if not folder.exists():
        print("virtual card: building the driver", file=sys.stderr)
        _BUILDS.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=_BUILDS) as scratch:
            built = _build(Path(scratch), sources)
            with suppress(OSError):  # Another process has built it meanwhile.
                built.rename(folder)
    return folder


def _build(scratch, digest):
    from cuda.pathfinder import find_nvidia_header_directory

    headers = find_nvidia_header_directory("cudart")
    command = [_compiler(), *_FLAGS, "-fvisibility=hidden", f"-I{headers}", f'-DSOURCES_DIGEST="{digest}"']

    def compile_one(source):
        subprocess.run([*command, "-c", source], cwd=scratch, check=True)
        return source.with_suffix(".o").name

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        objects = list(pool.map(compile_one, sorted((HERE / "driver").glob("*.cpp"))))
    (built := scratch / "lib").mkdir()
    linking = [*command, "-shared", "-Wl,-soname,libcuda.so.1", *objects, "-o", built / "libcuda.so.1"]
    subprocess.run(linking, cwd=scratch, check=True)
    (built / "libcuda.so").symlink_to("libcuda.so.1")  # Numba looks for this name first.
    return built
