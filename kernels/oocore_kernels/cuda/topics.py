"""LDA's update on a GPU: a warp for each word, lanes across topics."""

import math
from typing import Any

import numpy as np
from numpy import float32, float64

from oocore_kernels.arrays import Array
from oocore_kernels.cuda.functions import digamma
from oocore_kernels.cuda.runtime import WARP, cuda, launchable, multiprocessors
from oocore_kernels.cuda.warp import warp_max, warp_sum
from oocore_kernels.lda import FLOOR, LEAST_MEAN, MOMENTUM, SOFTNESS, State, Topics, topic_vectors


class Model:
    """A copy of the state on the device, where it stays from update to update."""

    def __init__(self, state: State, eta: float, variational: bool) -> None:
        self._host, self._eta, self._variational = state, eta, variational
        self._device: Any = State(*map(cuda.to_device, state))
        self._means = cuda.device_array(state.counts.shape, np.float32)
        self._weights = cuda.device_array(state.counts.shape, np.float32) if variational else self._means
        self._grid = min(len(state.counts), WARP * multiprocessors()), WARP
        self.topics: Topics

    def prepare(self, alpha: Array, look_ahead: bool) -> None:
        """Make `topics` from the counts, or from where their momentum would take them."""
        counts, eta = self._device.counts, float32(self._eta)
        if look_ahead:
            extrapolate[self._grid](counts, self._device.previous, float32(SOFTNESS * eta), self._means)
            counts = self._means
        sums = cuda.to_device(np.zeros(counts.shape[1]))
        add_columns[self._grid](counts, sums)
        totals = sums.copy_to_host() + self._eta * counts.shape[0]
        padded_alpha, scale, masses = map(cuda.to_device, topic_vectors(alpha, totals))
        if self._variational:
            fill_weights[self._grid](counts, eta, masses, self._weights)
        fill_means[self._grid](counts, eta, scale, self._means)
        cuda.synchronize()  # Passes run on streams of their own.
        self.topics = Topics(self._weights, self._means, padded_alpha, scale)

    def absorb(self, statistics: Any, stream: Any) -> None:
        """Move a pass's float32 sums into the tally."""
        widen[*self._grid, stream](statistics, self._device.tally)

    def update(self, keep: float) -> None:
        """Scale the counts, and move the tally into them."""
        blend[self._grid](*self._device, float32(keep))

    def synchronize(self) -> None:
        """Bring the state's arrays up to date."""
        for device, host in zip(self._device, self._host, strict=True):
            if len(host):
                device.copy_to_host(host)

    def refresh(self) -> None:
        """Take up changes to the state's tally."""
        self._device.tally.copy_to_device(self._host.tally)


@launchable
def widen(part: Any, whole: Any) -> None:
    for word in range(cuda.blockIdx.x, part.shape[0], cuda.gridDim.x):
        for topic in range(cuda.laneid, part.shape[1], WARP):
            whole[word, topic] += part[word, topic]
            part[word, topic] = float32(0)


@launchable
def blend(counts: Any, previous: Any, tally: Any, keep: Any) -> None:
    for word in range(cuda.blockIdx.x, counts.shape[0], cuda.gridDim.x):
        for topic in range(cuda.laneid, counts.shape[1], WARP):
            if previous.shape[0]:
                previous[word, topic] = counts[word, topic]
            mixed = keep * counts[word, topic] + float32(tally[word, topic])
            counts[word, topic], tally[word, topic] = mixed if mixed > float32(LEAST_MEAN) else float32(0), 0


@launchable
def extrapolate(counts: Any, previous: Any, softness: Any, ahead: Any) -> None:
    for word in range(cuda.blockIdx.x, counts.shape[0], cuda.gridDim.x):
        wanted, reached = float32(0), float32(0)
        for topic in range(cuda.laneid, counts.shape[1], WARP):
            count = counts[word, topic]
            ratio = (count + softness) / (previous[word, topic] + softness)
            ahead[word, topic] = count * float32(math.exp(float32(math.log(ratio)) * float32(MOMENTUM)))
            wanted += count
            reached += ahead[word, topic]
        scale = warp_sum(wanted) / (warp_sum(reached) + float32(1e-30))
        for topic in range(cuda.laneid, counts.shape[1], WARP):
            ahead[word, topic] *= scale


@launchable
def add_columns(counts: Any, totals: Any) -> None:
    for topic in range(cuda.laneid, counts.shape[1], WARP):
        total = float64(0)
        for word in range(cuda.blockIdx.x, counts.shape[0], cuda.gridDim.x):
            total += counts[word, topic]
        cuda.atomic.add(totals, topic, total)


@launchable
def fill_means(counts: Any, eta: Any, scale: Any, means: Any) -> None:
    for word in range(cuda.blockIdx.x, counts.shape[0], cuda.gridDim.x):
        for topic in range(cuda.laneid, counts.shape[1], WARP):
            mean = max(float32(LEAST_MEAN), (counts[word, topic] + eta) * scale[topic])
            means[word, topic] = mean if scale[topic] > float32(0) else float32(0)


@launchable
def fill_weights(counts: Any, eta: Any, totals: Any, weights: Any) -> None:
    for word in range(cuda.blockIdx.x, counts.shape[0], cuda.gridDim.x):
        peak = float32(-3e38)
        for topic in range(cuda.laneid, counts.shape[1], WARP):
            if totals[topic] > float32(0):
                weights[word, topic] = digamma(counts[word, topic] + eta) - digamma(totals[topic])
                peak = max(peak, weights[word, topic])
        peak = warp_max(peak)
        for topic in range(cuda.laneid, counts.shape[1], WARP):
            if totals[topic] > float32(0):
                weights[word, topic] = max(float32(FLOOR), float32(math.exp(weights[word, topic] - peak)))
            else:
                weights[word, topic] = float32(0)
