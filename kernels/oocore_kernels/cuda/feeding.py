"""Keeping a card busy: while one batch's kernel runs, the next is prepared and copied through pinned memory."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from oocore_kernels.arrays import Array
from oocore_kernels.cuda.runtime import cuda

clock: Counter[str] = Counter()
"""The card's microseconds so far in this process, in `kernel` and in `transfer`."""


class Launch(NamedTuple):
    """One batch's work."""

    inputs: list[Array]
    outputs: list[Array]  # are copied in too, and filled when the launch is done
    start: Callable[[list[Any], Any], None]  # takes both lists on the device, as one, and a stream


class _Slot:
    """A stream, and buffers that grow to the largest batch."""

    def __init__(self) -> None:
        self._stream, self._buffers = cuda.stream(), dict[int, tuple[Array, Any]]()
        self._begun, self._copied, self._launched, self.computed, self._returned = (cuda.event() for _ in range(5))

    def begin(self, launch: Launch, after: Any) -> None:
        stream, staged = self._stream, [self._staged(*pair) for pair in enumerate(launch.inputs + launch.outputs)]
        self._begun.record(stream)
        for host, device in staged:
            if len(host):
                device.copy_to_device(host, stream=stream)
        self._copied.record(stream)
        if after is not None:  # Two kernels at once would double the warps that update one model.
            after.wait(stream)
        self._launched.record(stream)
        launch.start([device for _, device in staged], stream)
        self.computed.record(stream)
        self._results = list(zip(launch.outputs, staged[len(launch.inputs) :], strict=True))
        for _, (host, device) in self._results:
            device.copy_to_host(host, stream=stream)
        self._returned.record(stream)

    def finish(self) -> list[Array]:
        self._stream.synchronize()
        spans = [(self._begun, self._copied), (self._launched, self.computed), (self.computed, self._returned)]
        for kind, (start, stop) in zip(["transfer", "kernel", "transfer"], spans, strict=True):
            clock[kind] += max(round(1000 * start.elapsed_time(stop)), 0)
        for output, (host, _) in self._results:
            output[:] = host
        return [output for output, _ in self._results]

    def _staged(self, place: int, values: Array) -> tuple[Array, Any]:
        if not len(values):
            return values, cuda.device_array(values.shape, values.dtype)
        if place not in self._buffers or len(self._buffers[place][0]) < len(values):
            shape = (len(values) * 5 // 4, *values.shape[1:])
            self._buffers[place] = cuda.pinned_array(shape, values.dtype), cuda.device_array(shape, values.dtype)
        host, device = (buffer[: len(values)] for buffer in self._buffers[place])
        np.copyto(host, values)
        return host, device


class Feeder:
    def __init__(self) -> None:
        self._slots = _Slot(), _Slot()

    def run(self, launches: Iterable[Launch]) -> Iterator[list[Array]]:
        """Yields each launch's outputs, once the next is under way."""
        running = None
        for number, launch in enumerate(launches):
            slot = self._slots[number % 2]
            slot.begin(launch, running and running.computed)
            if running:
                yield running.finish()
            running = slot
        if running:
            yield running.finish()
