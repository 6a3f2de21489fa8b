"""Extension modules, threads, fork, signals, mappings and sockets, from Python."""

import hashlib
import json
import mmap
import os
import selectors
import signal
import socket
import tempfile
import threading
import zlib
from pathlib import Path

text = Path("words").read_bytes()
print(json.dumps([hashlib.sha256(text).hexdigest(), zlib.crc32(zlib.compress(text))]))

with tempfile.TemporaryFile() as file:
    file.truncate(4096)
    shared = mmap.mmap(file.fileno(), 4096)
    if (child := os.fork()) == 0:
        shared[:5] = b"child"
        os._exit(3)
    print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), file.read(5))

signal.signal(signal.SIGUSR1, lambda number, frame: print("signal", number))
signal.raise_signal(signal.SIGUSR1)

one, other = socket.socketpair()
sender = threading.Thread(target=lambda: (one.sendall(text), one.close()))
sender.start()
received = b""
with selectors.DefaultSelector() as selector:
    selector.register(other, selectors.EVENT_READ)
    while selector.select() and (piece := other.recv(30000)):
        received += piece
sender.join()
print(received == text, sorted(map(str, Path("tree").rglob("*"))))
