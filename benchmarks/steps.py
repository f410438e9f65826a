"""word2vec's four modes beside the release's, with this CPU's own vectors and with AVX2's."""

from collections.abc import Iterator

import oocore
from benchmarks import corpora
from benchmarks.measuring import heading, scratch
from benchmarks.release import COLUMNS, both_versions, timed_in_turns
from benchmarks.release_jobs import WHOLE_FITS
from oocore_kernels.cpu.simd import LANES

AVX2 = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma,+bmi,+bmi2,+popcnt,+lzcnt"}
_TURNS = 4


def run() -> Iterator[str]:
    with scratch() as folder:
        oocore.convert_text(corpora.dictionary(), folder / "text")
        for name, environment in {"AVX-512": {}, "AVX2": AVX2}.items() if LANES == 16 else [("This CPU", {})]:
            yield heading(f"{name}, beside the release", *COLUMNS)
            with both_versions(folder, environment) as versions:
                yield from (timed_in_turns(job, *versions, _TURNS, 0) for job in WHOLE_FITS)
