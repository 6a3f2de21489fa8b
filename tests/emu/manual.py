"""Refreshes docs/system-calls.md: .venv/bin/python -m tests.emu.manual"""

import subprocess

from rewritelab.emu.unicorn_engine import emulator_path
from tests.support.cache import ROOT

PAGE = ROOT / "docs/system-calls.md"


def current_text():
    return subprocess.check_output([emulator_path(), "--system-calls"], text=True)


if __name__ == "__main__":
    PAGE.write_text(current_text())
