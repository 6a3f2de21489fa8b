"""Progress on stderr and styled text on stdout, for a terminal, a pipe or a CI log."""

import os
import shutil
import signal
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Self

import click

_LOG_INTERVAL = 5
_PIPE_WIDTH = 100


def text_width() -> int:
    return shutil.get_terminal_size((_PIPE_WIDTH, 0)).columns


def show(lines: Iterable[str]) -> None:
    plain = os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb"
    text = "\n".join(lines).encode(sys.stdout.encoding, "replace").decode(sys.stdout.encoding)
    click.echo(text, color=False if plain else None)


def leave_on_signals() -> None:
    """Leaving by an exception kills the guest and removes the temporary folder."""
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, lambda caught, _: sys.exit(128 + caught))


@contextmanager
def interrupted_by_signals() -> Iterator[None]:
    """CI cancels a job with SIGTERM, which should keep the finished work as Ctrl-C does."""
    numbers = [n for n in (signal.SIGTERM, signal.SIGHUP) if signal.getsignal(n) == signal.SIG_DFL]
    for number in numbers:
        signal.signal(number, signal.default_int_handler)
    try:
        yield
    finally:
        for number in numbers:
            signal.signal(number, signal.SIG_DFL)


class Progress:
    """One line that is redrawn on a terminal; elsewhere, a new line every few seconds."""

    def __init__(self, total: int, unit: str) -> None:
        self._total, self._unit = total, unit
        self._done = 0
        self._redraw = sys.stderr.isatty() and os.environ.get("TERM") != "dumb"
        self._logged = -float("inf")

    def __enter__(self) -> Self:
        self._draw()
        return self

    def __exit__(self, *exception: object) -> None:
        if self._redraw:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)

    def advance(self) -> None:
        self._done += 1
        self._draw()

    def _draw(self) -> None:
        count = f"{self._done}/{self._total} {self._unit}"
        if self._redraw:
            columns = os.get_terminal_size(sys.stderr.fileno()).columns or _PIPE_WIDTH
            size = max(0, min(30, columns - len(count) - 4))
            bar = ("#" * (size * self._done // self._total)).ljust(size, ".")
            print(f"\r[{bar}] {count}\x1b[K", end="", file=sys.stderr, flush=True)
        elif self._done == self._total or time.monotonic() - self._logged >= _LOG_INTERVAL:
            self._logged = time.monotonic()
            print(f"{count} done", file=sys.stderr, flush=True)
