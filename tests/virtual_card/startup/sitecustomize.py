"""Runs at the start of every Python on the virtual card, and makes the one change to NVIDIA's libraries.

The card runs PTX, but a driver is given machine code. So each cubin that `cuda.core` links is followed by the PTX from
which that machine code was made. The two stay together in any cache, and ELF ignores what follows its tables.
"""

import sys
from dataclasses import replace
from importlib.machinery import PathFinder

MARKER = b"\nvirtual card PTX\n"


def _replace_linker(core):
    real_linker = core.Linker

    class Linker:
        def __init__(self, *inputs, options):
            self._inputs, self._options, self._real = inputs, options, real_linker(*inputs, options=options)

        def __getattr__(self, name):
            return getattr(self._real, name)

        def link(self, target):
            linked = self._real.link(target)
            if target != "cubin":
                return linked
            if self._options.link_time_optimization:
                sources = [real_linker(*self._inputs, options=replace(self._options, ptx=True)).link("ptx")]
            else:
                sources = self._inputs
            ptx = b"\n".join(bytes(source.code).rstrip(b"\0") for source in sources)
            return core.ObjectCode.from_cubin(bytes(linked.code) + MARKER + ptx + b"\0")

    core.Linker = Linker


class _AfterImport:
    """Waits for `cuda.core` to be imported, because importing it here would slow every process down."""

    def find_spec(self, name, path, target=None):
        spec = PathFinder.find_spec(name, path) if name == "cuda.core" else None
        if spec:
            execute = spec.loader.exec_module

            def execute_and_replace(module):
                execute(module)
                _replace_linker(module)

            spec.loader.exec_module = execute_and_replace
        return spec


sys.meta_path.insert(0, _AfterImport())
