import signal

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
