"""Counts a foreground guest's output, which takes putting a pipe between it and our streams."""

import os
import signal
import threading
from collections.abc import Mapping
from contextlib import suppress

_CHUNK = 1 << 16


class Relay:
    def __init__(self, targets: Mapping[int, int], limit: int) -> None:
        """`targets` says which of our descriptors each of the guest's leads to."""
        self.total = 0
        self._limit = limit
        self._counting = threading.Lock()
        pipes = {target: os.pipe() for target in set(targets.values())}
        self.streams = {stream: pipes[target][1] for stream, target in targets.items()}
        self._threads = [
            threading.Thread(target=self._copy, args=(reader, target), daemon=True)
            for target, (reader, _) in pipes.items()
        ]

    def start(self) -> None:
        """Call it once the guest holds `streams`."""
        for writer in set(self.streams.values()):
            os.close(writer)
        for thread in self._threads:
            thread.start()

    def finish(self, seconds: float | None) -> None:
        for thread in self._threads:
            thread.join(seconds)

    def _copy(self, reader: int, target: int) -> None:
        # If our reader goes away, closing the pipe gives the guest its SIGPIPE.
        with open(reader, "rb", buffering=0) as pipe, suppress(OSError):
            while data := pipe.read(_CHUNK):
                with self._counting:
                    allowed = data[: max(0, self._limit - self.total)]
                    self.total += len(data)
                while allowed:
                    allowed = allowed[os.write(target, allowed) :]
                if self.total > self._limit:
                    os.kill(os.getpid(), signal.SIGCHLD)  # wakes the supervisor
