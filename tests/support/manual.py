"""The examples in docs/, for tests to run."""

import re

from tests.support.cache import ROOT

ADDER = ROOT / "docs/examples/adder.c"


def blocks(page, language):
    found = re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)
    assert found
    return found
