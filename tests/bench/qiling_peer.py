"""Qiling, the nearest peer, in a virtual environment of its own."""

import subprocess
import sys

from rewritelab.bench.peers import QILING_LAUNCHER
from tests.support.cache import ROOT, cached

REQUIREMENT = "qiling==1.4.6"


def qiling():
    """The start of a command that runs a static program."""

    def install(folder):
        uv = [ROOT / "ci/uv", "--quiet"]
        subprocess.run([*uv, "venv", "--no-project", "-p", sys.executable, folder], check=True)
        target = ["--python", folder / "bin/python", "--compile-bytecode"]
        subprocess.run([*uv, "pip", "install", *target, REQUIREMENT], check=True)

    return [cached("bench", REQUIREMENT, install) / "bin/python", "-c", QILING_LAUNCHER, "/"]
