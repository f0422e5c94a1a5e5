"""A TCP proxy on loopback that adds a round-trip time without limiting the rate."""

import contextlib
import queue
import socket
import threading
import time


def _in_background(function, *arguments):
    threading.Thread(target=function, args=arguments, daemon=True).start()


class DelayProxy:
    def __init__(self, far_port, round_trip):
        self.far_port, self.delay = far_port, round_trip / 2
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.port = self.listener.getsockname()[1]
        self.sockets = [self.listener]

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                near, _ = self.listener.accept()
                far = socket.create_connection(("127.0.0.1", self.far_port))
                self.sockets += [near, far]
                for source, sink in ((near, far), (far, near)):
                    sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    under_way = queue.SimpleQueue()
                    _in_background(self._read, source, under_way)
                    _in_background(self._write, under_way, sink)

    def _read(self, source, under_way):
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 20):
                under_way.put((time.monotonic() + self.delay, data))
        under_way.put(None)

    def _write(self, under_way, sink):
        with contextlib.suppress(OSError):
            for due, data in iter(under_way.get, None):
                time.sleep(max(0, due - time.monotonic()))
                sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)

    def __enter__(self):
        _in_background(self._accept)
        return self

    def __exit__(self, *_):
        for each in self.sockets:
            with contextlib.suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
            each.close()
