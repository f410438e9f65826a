import pytest

from tests.cuda_compiling import KERNELS, compiled, launches_of


@pytest.mark.parametrize("capability", [(7, 5), (8, 0), (9, 0)], ids=["sm_75", "sm_80", "sm_90"])
@pytest.mark.parametrize("name", KERNELS)
def test_a_kernel_compiles_without_spills_or_float64_arithmetic(name, capability):
    main, *helpers = (compiled(*launch, capability) for launch in launches_of(name))
    assert ".target sm_{}{}".format(*capability) in main.ptx
    assert "shfl.sync" in main.ptx
    # Only the final sums are in float64.
    operations = {line.split()[0].split(".")[0] for line in main.ptx.splitlines() if ".f64" in line}
    assert operations <= {"", "mov", "cvt", "atom", "red"}
    assert ".local" not in main.ptx, "an array is in memory rather than in registers"
    assert [kernel.spilled for kernel in (main, *helpers)] == [0] * (6 if name.startswith("lda") else 1)
