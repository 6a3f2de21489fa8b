"""Runs the lab as a user does, and programs as the outside world does."""

import subprocess
import sys
from pathlib import Path

REWRITELAB = Path(sys.executable).with_name("rewritelab")


def lab(*arguments, stdin=b"", **options):
    return _capture([REWRITELAB, *arguments], stdin, options)


def stock_qemu(isa, *arguments, stdin=b"", **options):
    return _capture([f"qemu-{isa.name}", *arguments], stdin, options)


def natively(*arguments, stdin=b"", **options):
    return _capture(arguments, stdin, options)


def assert_one_line_error(result, code, *words):
    message = result.stderr.decode()
    assert (result.returncode, message.count("\n"), result.stdout) == (code, 1, b""), message
    assert message.startswith("rewritelab: ")
    for word in words:
        assert word in message


def _capture(command, stdin, options):
    options.setdefault("timeout", 300)
    words = [word if isinstance(word, bytes) else str(word) for word in command]
    return subprocess.run(words, input=stdin, capture_output=True, check=False, **options)
