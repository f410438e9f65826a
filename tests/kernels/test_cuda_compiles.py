"""These tests inspect the binaries that fits launch: the same `Kernel` objects, as the driver has loaded them."""

import json
import re

import pytest

from tests.cuda_compiling import SIZES, lda_helpers, main_kernel, ptx_of

pytestmark = pytest.mark.cuda
# Compiling is slow, so only one kernel of each of word2vec's steps is inspected at its larger size too.
BOTH_SIZES = ("skipgram-shared", "cbow-mean-tree", "lda-em", "lda-vb")
KERNELS = [(name, size) for name, sizes in SIZES.items() for size in sizes[: 2 if name in BOTH_SIZES else 1]]


@pytest.mark.parametrize(("name", "size"), KERNELS)
def test_a_kernel_keeps_everything_in_registers(name, size):
    resources = main_kernel(name, size).resources
    assert resources.local_bytes == 0
    # A warp with a tile has many independent multiply-adds at hand, so fewer warps keep a multiprocessor busy.
    assert resources.warps >= ((8, 6) if name.endswith(("shared", "skipgram-tree")) else (16, 8))[size > 100]


def test_ldas_other_kernels_keep_everything_in_registers():
    assert [kernel.resources.local_bytes for kernel in lda_helpers()] == [0] * 12


def test_the_driver_does_report_the_spills_of_a_far_larger_kernel():
    assert main_kernel("lda-em", 2000).resources.local_bytes > 0


@pytest.mark.parametrize(
    ("capability", "kernels"),
    [(75, ["skipgram-shared:100", "lda-em:50"]), (80, ["cbow-mean-shared:300", "lda-vb:200"])],
)
def test_older_cards_spill_nothing_and_match_the_reference_without_wide_atomics(on_new_card, capability, kernels):
    process, _ = on_new_card("--capability", capability, "python", "-m", "tests.cuda_compiling", *kernels)
    assert [kernel["local_bytes"] for kernel in json.loads(process.stdout).values()] == [0, 0]


@pytest.mark.usefixtures("watch")
@pytest.mark.parametrize(("name", "size"), KERNELS)
def test_a_kernel_has_no_float64_arithmetic_no_wraparound_and_no_integer_division(name, size):
    ptx = ptx_of(main_kernel(name, size))
    assert "shfl.sync" in ptx
    # Only the final sums are in float64.
    assert set(re.findall(r"\b(\w+)[\w.]*\.f64\b", ptx)) <= {"mov", "cvt", "atom", "red"}
    # A test for a negative index either compares it with zero or spreads its sign bit.
    assert not re.findall(r"setp\.lt\.s64 .*, 0;|shr\.s64 .*, 63;|shr\.s32 .*, 31;|\b(?:div|rem)\.[su]\d\d", ptx)
