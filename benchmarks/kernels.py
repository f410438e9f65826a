"""What the CUDA kernels need of a card, from the compiler's report. No GPU is used."""

from collections.abc import Iterator

from benchmarks.gpu_check import bytes_per_entry, bytes_per_word
from benchmarks.measuring import heading, row
from tests.cuda_compiling import KERNELS, compiled, launches_of

# By compute capability: a multiprocessor's most blocks and warps, and its shared memory. All have 65,536 registers.
_CARDS = {(7, 5): (16, 32, 2**16), (8, 0): (32, 64, 164 * 1024), (9, 0): (32, 64, 228 * 1024)}
_TREE_DEPTH = 12


def run() -> Iterator[str]:
    targets = ["sm_{}{}: registers, occupancy".format(*capability) for capability in _CARDS]
    yield heading(
        "100 dimensions, or 50 topics", "kernel", *targets, "spilled", "shared bytes", "bytes a kept word or entry"
    )
    for name in KERNELS:
        cells, spilled = [], 0
        for capability, (blocks, warps, memory) in _CARDS.items():
            kernel = compiled(*launches_of(name)[0], capability)
            # Registers go to each quarter of a multiprocessor, eight at a time. A block is one warp.
            resident = min(
                blocks, 4 * (512 // (kernel.registers + -kernel.registers % 8)), memory // (kernel.shared + 1024)
            )
            cells.append(f"{kernel.registers}, {resident / warps:.0%}")
            spilled += kernel.spilled
        tree = name.endswith("tree")
        traffic = (
            bytes_per_entry(50, 10) if "lda" in name else bytes_per_word(100, 5, _TREE_DEPTH if tree else 7, not tree)
        )
        yield row(name, *cells, spilled, f"{kernel.shared:,}", f"{traffic:,.0f}")
