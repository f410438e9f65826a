"""LDA's pass over documents on a GPU: a warp for each document, lanes across topics."""

import math
from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any

import numpy as np
from numpy import float32

from oocore_kernels.arrays import Array, table
from oocore_kernels.cuda.feeding import Feeder, Launch
from oocore_kernels.cuda.functions import digamma
from oocore_kernels.cuda.runtime import WARP, cuda, device_function, launchable
from oocore_kernels.cuda.topics import Model
from oocore_kernels.cuda.warp import warp_max, warp_sum
from oocore_kernels.lda import DISCOUNT, FLOOR, Bags, Settings


class Pass:
    """Passes over documents, with a model's topics fixed. If it is `learning`, their statistics go to its tally."""

    def __init__(self, model: Model, settings: Settings, learning: bool) -> None:
        self._model, self._settings, self._kernel = model, settings, kernel_for(settings.topics, settings.variational)
        self._statistics = cuda.to_device(table(model.topics.means.shape[0] * learning, settings.topics))
        self._feeder = Feeder()

    def infer(self, batches: Iterable[tuple[Bags, Array]]) -> Iterator[tuple[float, float]]:
        """Fit each batch's table of gamma, a row a document. Yields the loss of its counts and held-out counts."""
        # Long documents go first, so that none is left running alone at the end.
        launches = (
            Launch([*bags, np.argsort(-np.diff(bags.indptr), kind="stable")], [gamma, np.zeros(2)], self._start)
            for bags, gamma in batches
        )
        return ((float(losses[0]), float(losses[1])) for _, losses in self._feeder.run(launches))

    def _start(self, arrays: list[Any], stream: Any) -> None:
        (*inputs, gamma, losses), settings, topics = arrays, self._settings, self._model.topics
        options = np.int64(settings.iterations), float32(settings.tolerance), np.bool_(settings.warm)
        self._kernel[gamma.shape[0], WARP, stream](*topics, *inputs, *options, gamma, self._statistics, losses)
        if self._statistics.shape[0]:
            self._model.absorb(self._statistics, stream)


@cache
def kernel_for(topics: int, variational: bool) -> Any:
    chunks = -(-topics // WARP)

    @device_function
    def load(source: Any, into: Any) -> None:
        for chunk in range(chunks):
            topic = chunk * WARP + cuda.laneid
            into[chunk] = source[topic] if topic < topics else float32(0)

    @device_function
    def dot(a: Any, b: Any) -> Any:
        total = float32(0)
        for chunk in range(chunks):
            total += a[chunk] * b[chunk]
        return warp_sum(total)

    @device_function
    def use_shares(gamma: Any, real: Any, theta: Any) -> Any:
        mass = dot(gamma, real)
        for chunk in range(chunks):
            theta[chunk] = max(float32(FLOOR), gamma[chunk] / mass) * real[chunk]
        return mass

    @device_function
    def use_weights(gamma: Any, real: Any, theta: Any) -> None:
        if not variational:
            use_shares(gamma, real, theta)
            return
        peak = float32(-3e38)
        for chunk in range(chunks):
            theta[chunk] = digamma(gamma[chunk]) if real[chunk] else float32(-3e38)
            peak = max(peak, theta[chunk])
        peak = warp_max(peak)
        for chunk in range(chunks):
            theta[chunk] = max(float32(FLOOR), float32(math.exp(theta[chunk] - peak))) * real[chunk]

    @device_function
    def add_shares(
        row: Any, theta: Any, scale: Any, count: Any, mass: Any, real: Any, statistics: Any, word: int
    ) -> None:
        """Share an entry's count among the topics. Overwrites `row`, the word's weights."""
        probability = dot(row, theta)
        for chunk in range(chunks):
            own = float32(0) if variational else row[chunk] / mass + count * theta[chunk] * scale[chunk]
            row[chunk] *= theta[chunk] / (probability + float32(DISCOUNT) * own)
        ratio = count if variational else count / dot(row, real)
        for chunk in range(chunks):
            if real[chunk]:
                cuda.atomic.add(statistics, (word, chunk * WARP + cuda.laneid), row[chunk] * ratio)

    @launchable
    def infer(
        weights: Any,
        means: Any,
        alphas: Any,
        scales: Any,
        indptr: Any,
        words: Any,
        counts: Any,
        held: Any,
        order: Any,
        iterations: int,
        tolerance: Any,
        warm: bool,
        gammas: Any,
        statistics: Any,
        losses: Any,
    ) -> None:
        real = cuda.local.array(chunks, float32)  # 1 for each topic, 0 for padding
        alpha = cuda.local.array(chunks, float32)
        scale = cuda.local.array(chunks, float32)
        gamma = cuda.local.array(chunks, float32)
        theta = cuda.local.array(chunks, float32)
        shares = cuda.local.array(chunks, float32)
        sums = cuda.local.array(chunks, float32)
        row = cuda.local.array(chunks, float32)
        document, lane = order[cuda.blockIdx.x], cuda.laneid
        start, stop, tokens = indptr[document], indptr[document + 1], float32(0)
        for entry in range(start + lane, stop, WARP):
            tokens += counts[entry]
        tokens = warp_sum(tokens)
        load(alphas, alpha)
        load(scales, scale)
        for chunk in range(chunks):
            real[chunk] = theta[chunk] = float32(1) if chunk * WARP + lane < topics else float32(0)
            gamma[chunk] = alpha[chunk] + real[chunk] * tokens / float32(topics)
        if warm and tokens > float32(0):
            load(gammas[document], gamma)
            use_weights(gamma, real, theta)

        for _ in range(iterations if tokens > float32(0) else 0):
            for chunk in range(chunks):
                sums[chunk] = float32(0)
            for entry in range(start, stop):
                load(weights[words[entry]], row)
                ratio = counts[entry] / dot(row, theta)
                for chunk in range(chunks):
                    sums[chunk] += ratio * row[chunk]
            moved = float32(0)
            for chunk in range(chunks):
                new = theta[chunk] * sums[chunk] + alpha[chunk]
                moved += abs(new - gamma[chunk])
                gamma[chunk] = new
            use_weights(gamma, real, theta)
            if warp_sum(moved) < float32(2) * tolerance * tokens:
                break

        mass, loss, held_loss = use_shares(gamma, real, shares), float32(0), float32(0)
        for entry in range(start, stop):
            load(means[words[entry]], row)
            surprise = -float32(math.log(dot(row, shares)))
            loss += surprise * counts[entry]
            if held.shape[0]:
                held_loss += surprise * held[entry]
            if statistics.shape[0] and counts[entry] > float32(0):
                if variational:
                    load(weights[words[entry]], row)
                add_shares(row, theta, scale, counts[entry], mass, real, statistics, words[entry])
        for chunk in range(chunks):
            if real[chunk]:
                gammas[document, chunk * WARP + lane] = gamma[chunk]
        if lane == 0:
            cuda.atomic.add(losses, 0, loss)
            cuda.atomic.add(losses, 1, held_loss)

    return infer
