"""Workers that reach each other through proxies on loopback, which can be slowed to the speed of a network link."""

import math
import socket
import threading
import time
from contextlib import suppress

from tests.cluster.nodes import Node, Nodes

_CHUNK_BYTES = 2**18


class _Direction:
    """One direction of a link. Its connections share its speed."""

    def __init__(self, link: "Link") -> None:
        self._link, self._free_at, self._lock = link, 0.0, threading.Lock()

    def carry(self, source: socket.socket, sink: socket.socket) -> None:
        buffer = memoryview(bytearray(_CHUNK_BYTES))
        with suppress(OSError):
            while size := source.recv_into(buffer):
                with self._lock:
                    self._free_at = done = max(self._free_at, time.monotonic()) + 8 * size / self._link.bits_per_second
                time.sleep(max(done - time.monotonic(), 0))
                sink.sendall(buffer[:size])
        with suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)


class Link:
    """A full-duplex link between two new workers. All that is sent to a worker passes through its proxy."""

    def __init__(self, nodes: Nodes) -> None:
        self.bits_per_second = math.inf
        there, back = _Direction(self), _Direction(self)
        self.workers = [self._add_worker(nodes, there, back), self._add_worker(nodes, back, there)]

    def _add_worker(self, nodes: Nodes, inward: _Direction, outward: _Direction) -> Node:
        proxy = socket.create_server(("127.0.0.1", 0))
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]

        def serve() -> None:
            while True:
                caller = proxy.accept()[0]
                with suppress(OSError):
                    worker = socket.create_connection(("127.0.0.1", port))
                    for direction, ends in [(inward, (caller, worker)), (outward, (worker, caller))]:
                        ends[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                        threading.Thread(target=direction.carry, args=ends, daemon=True).start()

        threading.Thread(target=serve, daemon=True).start()
        return nodes.add_worker(port=port, contact_address=f"tcp://127.0.0.1:{proxy.getsockname()[1]}")
