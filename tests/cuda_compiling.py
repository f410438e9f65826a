"""What the driver says of the binaries that fits launch. Run on a card, this prints it all as JSON."""

import json
import re
import sys

from oocore_kernels import word2vec
from tests.kernel_checks import MODES

WORD2VEC = ["skipgram-shared", "skipgram-textbook", "skipgram-tree", "cbow-mean-shared", "cbow-mean-tree"]
SIZES = dict.fromkeys(WORD2VEC, (100, 300)) | {"lda-em": (50, 200), "lda-vb": (50, 200)}


def main_kernel(name, size):
    """With the default window and negatives. The size is the number of dimensions or of topics."""
    from oocore_kernels.cuda import lda as cuda_lda
    from oocore_kernels.cuda import word2vec as cuda_word2vec

    if name in MODES:
        return cuda_word2vec.kernel_for(word2vec.Settings(size, 5, 5, *MODES[name]))
    return cuda_lda.kernel_for(size, name == "lda-vb")


def lda_helpers():
    from oocore_kernels.cuda import evidence, launching, topics

    updating = [value for value in vars(topics).values() if isinstance(value, launching.Kernel)]
    return updating + [evidence.evidence_kernel(size, method) for size in (50, 200) for method in (False, True)]


def ptx_of(kernel):
    """Only the virtual card's binaries carry their PTX."""
    return re.split(rb"\nvirtual card PTX\n", kernel.binary())[1].decode()


if __name__ == "__main__":
    places = list(map(int, sys.argv[1:])) or [0, 1]  # An argument picks the smaller or the larger sizes.
    kernels = {f"{name}, {sizes[at]}": main_kernel(name, sizes[at]) for name, sizes in SIZES.items() for at in places}
    print(json.dumps({name: kernel.resources._asdict() for name, kernel in kernels.items()}))
