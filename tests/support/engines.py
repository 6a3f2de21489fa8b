"""Parametrizes a test over the engines."""

import pytest

from rewritelab.emu.engine import ENGINES
from rewritelab.isa import ISAS, host_isa

every_engine = pytest.mark.parametrize(
    ("engine", "isa"),
    [
        (engine, isa)
        for engine in ENGINES
        for isa in ISAS
        if engine != "native" or isa == host_isa()
    ],
    ids=str,
)
"""Each engine with each ISA that it can run."""

each_engine_once = pytest.mark.parametrize("engine", ENGINES)
"""For what does not depend on the ISA; use the host's."""
