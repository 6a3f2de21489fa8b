import signal
import zlib

import pytest
from hypothesis import settings

from rewritelab.isa import ISAS

settings.register_profile("seeded", derandomize=True, database=None, deadline=None)
settings.load_profile("seeded")

# A shell starts background jobs with these ignored, and every guest would inherit that.
for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP):
    if signal.getsignal(number) == signal.SIG_IGN:
        signal.signal(number, signal.SIG_DFL)


@pytest.fixture(params=ISAS, ids=str)
def isa(request):
    return request.param


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Leaves two ISAs of each `one_isa` case to the full run. Which stays differs by case."""
    names = [isa.name for isa in ISAS]
    for item in items:
        if item.get_closest_marker("one_isa"):
            own = item.callspec.params["isa"].name
            case = item.name.replace(own, "")
            if own != names[zlib.crc32(case.encode()) % len(names)]:
                item.add_marker(pytest.mark.full)
