"""What the driver says of the binaries that fits launch. Run on a card, this prints it all as JSON."""

import json
import re
import sys

from oocore_kernels import word2vec
from tests.kernel_checks import MODES, check_word2vec, word2vec_problem

WORD2VEC = ["skipgram-shared", "skipgram-textbook", "skipgram-tree", "cbow-mean-shared", "cbow-mean-tree"]
SIZES = dict.fromkeys(WORD2VEC, (100, 300)) | {"lda-em": (50, 200), "lda-vb": (50, 200)}
KERNELS = [(name, size) for name, sizes in SIZES.items() for size in sizes]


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
    # Arguments such as lda-em:50 pick some kernels, and word2vec's are then checked against the reference too.
    picked = [(name, int(size)) for name, size in (argument.split(":") for argument in sys.argv[1:])]
    for name, size in picked:
        if name in MODES:
            check_word2vec("cuda", word2vec.Settings(size, 5, 5, *MODES[name]), *word2vec_problem(size, [40, 3]))
    kernels = {f"{name}, {size}": main_kernel(name, size) for name, size in picked or KERNELS}
    print(json.dumps({name: kernel.resources._asdict() for name, kernel in kernels.items()}))
