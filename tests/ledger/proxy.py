"""A TCP proxy on loopback that breaks connections in the ways that networks do."""

import contextlib
import re
import socket
import threading
import time

from harness import free_port

RUN_IN_MARK = re.compile(rb"(\x50[\x00-\x09]\xa1)([\x01-\x40])", re.DOTALL)


def spoil_marks(data):
    """Overwrites the run token of each mark, so that the sender can drop no repeat by it."""
    start = data.find(b"busbridge-marks")
    if start < 0:
        return data
    spoilt = bytearray(data)
    for mark in RUN_IN_MARK.finditer(data, start):
        spoilt[mark.end()] = ord("~")
    return bytes(spoilt)


def _shut(*ends):
    for end in ends:
        with contextlib.suppress(OSError):
            end.shutdown(socket.SHUT_RDWR)


class _Flow:
    def __init__(self, near, far):
        self.near, self.far = near, far
        self.stalled_until = 0
        self.deaf = self.mute = False


class Proxy:
    """Dial `url` in place of `far_port`. The faults apply to the connections open at the time.

    `forwarded` counts the bytes towards the far side. `edit` rewrites those that come back.
    """

    def __init__(self, far_port, edit=None):
        self.far_port, self.edit = far_port, edit
        self.port = free_port()
        self.url = f"amqp://127.0.0.1:{self.port}"
        self.listener = socket.create_server(("127.0.0.1", self.port))
        self.flows = []
        self.forwarded = 0
        threading.Thread(target=self._listen, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        _shut(self.listener)
        self.listener.close()
        self.cut()

    def cut(self):
        for flow in self.flows[:]:
            _shut(flow.near, flow.far)

    def stall(self, seconds):
        for flow in self.flows[:]:
            flow.stalled_until = time.monotonic() + seconds

    def deafen(self):
        """Drops what comes back, so that messages arrive and their acceptance does not."""
        for flow in self.flows[:]:
            flow.deaf = True

    def mute(self):
        """The same, the other way round."""
        for flow in self.flows[:]:
            flow.mute = True

    def abandon(self, seconds):
        """Cuts the near side alone. What it had sent reaches the far side after `seconds`."""
        self.stall(seconds)
        time.sleep(min(seconds / 4, 0.02))
        for flow in self.flows[:]:
            flow.deaf = True
            with contextlib.suppress(OSError):
                flow.near.shutdown(socket.SHUT_WR)

    def _listen(self):
        with contextlib.suppress(OSError):
            while True:
                near, _ = self.listener.accept()
                threading.Thread(target=self._serve, args=[near], daemon=True).start()

    def _serve(self, near):
        with (
            near,
            contextlib.suppress(OSError),
            socket.create_connection(("127.0.0.1", self.far_port)) as far,
        ):
            for end in (near, far):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            flow = _Flow(near, far)
            self.flows.append(flow)
            back = threading.Thread(target=self._pump, args=[flow, far, near], daemon=True)
            back.start()
            self._pump(flow, near, far)
            back.join()
            self.flows.remove(flow)

    def _pump(self, flow, source, sink):
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 16):
                time.sleep(max(flow.stalled_until - time.monotonic(), 0))
                if sink is flow.far and not flow.mute:
                    sink.sendall(data)
                    self.forwarded += len(data)
                elif sink is flow.near and not flow.deaf:
                    sink.sendall(self.edit(data) if self.edit else data)
        _shut(source, sink)
