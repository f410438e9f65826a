"""The evidence for LDA's alpha on a GPU. It mirrors `cpu.evidence`, in float64 since its terms nearly cancel."""

import math
from functools import cache

from numpy import float32, float64

from oocore_kernels.arrays import padded
from oocore_kernels.cuda.functions import digamma
from oocore_kernels.cuda.launching import Kernel
from oocore_kernels.cuda.pointers import Doubles, Floats, Int, add_atomically, advance, lane_of_row
from oocore_kernels.cuda.runtime import cuda
from oocore_kernels.cuda.warp import WARP, has_column, own_items, warp_sum


@cache
def evidence_kernel(topics: int, variational: bool) -> Kernel:
    chunks, stride = -(-topics // WARP), padded(topics)

    def add_evidence(gammas: Floats, documents: Int, alphas: Floats, sums: Doubles) -> None:
        gains, alpha = cuda.local.array(chunks, float64), advance(alphas, cuda.laneid)
        alpha_mass, shared = float32(0), 0.0
        for chunk in range(chunks):
            gains[chunk] = 0.0
            alpha_mass += alpha[chunk * WARP] if has_column(chunk, topics) else float32(0)
        alpha_total, filled = float64(warp_sum(alpha_mass)), 0.0

        for document in own_items(documents):
            gamma, tokens = lane_of_row(gammas, document, stride), float32(0)
            for chunk in range(chunks):
                tokens += gamma[chunk * WARP] - alpha[chunk * WARP] if has_column(chunk, topics) else float32(0)
            tokens = warp_sum(tokens)
            if tokens == float32(0):
                continue
            filled += 1.0
            shared += digamma(alpha_total + tokens)
            for chunk in range(chunks):
                if has_column(chunk, topics):
                    weight, prior = float64(gamma[chunk * WARP]), float64(alpha[chunk * WARP])
                    if variational:
                        gains[chunk] += digamma(weight)
                    else:
                        count = max(weight - prior, 1e-12)
                        present = -math.expm1(-count)
                        gains[chunk] += present * (digamma(count / present + prior) - digamma(prior))

        for chunk in range(chunks):
            if has_column(chunk, topics):
                add_atomically(
                    advance(sums, cuda.laneid), chunk * WARP, gains[chunk] - (shared if variational else 0.0)
                )
        if cuda.laneid == 0:
            add_atomically(sums, topics, filled if variational else shared - filled * digamma(alpha_total))

    return Kernel(add_evidence, (topics, variational))
