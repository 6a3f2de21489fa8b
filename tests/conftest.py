import pytest
from hypothesis import settings

from rewritelab.isa import ISAS

settings.register_profile("seeded", derandomize=True, database=None, deadline=None)
settings.load_profile("seeded")


@pytest.fixture(params=ISAS, ids=str)
def isa(request):
    return request.param
