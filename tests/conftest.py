import os

import pytest

SIMULATED = os.environ.get("NUMBA_ENABLE_CUDASIM") == "1"
if SIMULATED:
    import tests.warp_simulator  # noqa: F401


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def device(request):
    return request.param


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda"):
        from oocore_kernels.cuda.runtime import problem

        if problem():
            pytest.skip("needs a GPU; `make test` runs it in the simulator")
