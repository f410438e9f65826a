"""Small programs for numba-cuda, each with a fault that can be planted or left out.

`python -m tests.virtual_card.planted NAME` plants one. Without a name, all run in their sound form, and are checked.
"""

import sys
import threading

import numpy as np

from oocore_kernels.cuda.runtime import cuda

ALL_LANES = 0xFFFFFFFF


@cuda.jit
def double(values, size):
    if cuda.grid(1) < size:
        values[cuda.grid(1)] *= 2


def stream_wait(planted):
    first, second, copied = cuda.stream(), cuda.stream(), cuda.event()
    values = cuda.to_device(np.ones(64), stream=first)
    copied.record(first)
    if not planted:
        copied.wait(second)
    double[2, 32, second](values, 64)
    second.synchronize()
    first.synchronize()
    return values.copy_to_host(), 2


def pinned_buffer(planted):
    stream, pinned = cuda.stream(), cuda.pinned_array(64)
    pinned[:] = 1
    values = cuda.to_device(pinned, stream=stream)
    if not planted:
        stream.synchronize()
    pinned[:] = 5
    return values.copy_to_host(), 1


def bounds(planted):
    values = cuda.to_device(np.ones(60))
    double[2, 32](values, 60 + planted)
    return values.copy_to_host(), 2


def shared_bounds(planted):
    @cuda.jit
    def shift(values, by):
        first, second = cuda.shared.array(32, np.float64), cuda.shared.array(32, np.float64)
        first[cuda.laneid + by], second[cuda.laneid] = values[cuda.laneid], 1
        cuda.syncwarp()
        values[cuda.laneid] = first[31 - cuda.laneid] + second[31 - cuda.laneid]

    values = np.ones(32)  # numba-cuda copies an array of the host both ways.
    shift[1, 32](values, int(planted))
    return values, 2


def _reversal(partner, barrier):
    """Each of four warps' threads takes the value of another thread, through shared memory."""

    @cuda.jit
    def trade(values):
        shared, thread = cuda.shared.array(128, np.float64), cuda.threadIdx.x
        shared[thread] = values[thread]
        if barrier == 1:
            cuda.syncwarp()
        elif barrier == 2:
            cuda.syncthreads()
        values[thread] = shared[thread ^ partner]

    values = cuda.to_device(np.arange(128.0))
    trade[1, 128](values)
    return values.copy_to_host(), np.arange(128) ^ partner


def block_barrier(planted):
    return _reversal(127, 1 if planted else 2)


def warp_barrier(planted):
    return _reversal(31, 0 if planted else 1)


def global_race(planted):
    @cuda.jit
    def count(total):
        if planted:
            total[0] += cuda.threadIdx.x
        else:
            cuda.atomic.add(total, 0, cuda.threadIdx.x)

    total = cuda.to_device(np.zeros(1))
    count[3, 64](total)
    return total.copy_to_host(), 3 * sum(range(64))


def absent_lanes(planted):
    @cuda.jit
    def trade(values, lanes):
        if cuda.laneid < lanes:
            values[cuda.laneid] = cuda.shfl_xor_sync(ALL_LANES, values[cuda.laneid], 16)

    values = cuda.to_device(np.arange(32.0))
    trade[1, 32](values, 16 if planted else 32)
    return values.copy_to_host(), np.arange(32) ^ 16


def split_shuffle(planted):
    @cuda.jit
    def trade(values, others, lanes):
        if cuda.laneid < lanes:
            values[cuda.laneid] = cuda.shfl_xor_sync(ALL_LANES, values[cuda.laneid], 16)
        else:
            cuda.atomic.add(others, 0, cuda.shfl_xor_sync(ALL_LANES, cuda.laneid, 8))

    values = cuda.to_device(np.arange(32, dtype=np.int32))
    trade[1, 32](values, cuda.to_device(np.zeros(1, np.int32)), 16 if planted else 32)
    return values.copy_to_host(), np.arange(32) ^ 16


def context(planted):
    from cuda.bindings import driver

    cuda.current_context()
    _, address = driver.cuMemAlloc(64)
    statuses = []
    thread = threading.Thread(target=lambda: statuses.extend(driver.cuMemFree(address)))
    (thread.start(), thread.join()) if planted else thread.run()
    return statuses, [0]


def feeder_wait(planted):
    """This plants the missing wait in oocore's own feeder."""
    from oocore_kernels.cuda import card, feeding, topics

    if planted:
        card.Event.hold_back = lambda *_: None
    launch = feeding.Launch(
        [np.ones(16, np.float32)], [np.ones(16)], lambda *arrays: topics.widen.launch(1, (1, 16), *arrays)
    )
    try:
        [[sums]] = feeding.Feeder().run([launch])
    finally:
        card.call(card.driver.cuCtxSynchronize)
    return sums, 2


PROGRAMS = [
    stream_wait,
    pinned_buffer,
    bounds,
    shared_bounds,
    block_barrier,
    warp_barrier,
    global_race,
    absent_lanes,
    split_shuffle,
    context,
    feeder_wait,
]

if __name__ == "__main__":
    for program in PROGRAMS:
        if program.__name__ in sys.argv:
            program(True)
        elif len(sys.argv) == 1:
            np.testing.assert_array_equal(*program(False), program.__name__)
