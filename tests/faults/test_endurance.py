"""Shorter runs of benchmarks/endurance.py, with the caches made small enough to fill in them."""

import sys

import pytest
import scripts

SCRIPT = """
import sys, endurance
from glassnet.profiler import _session, _trace
_trace.MOST_EVENTS = 500
_session.session._trace = _trace.Trace()
print(*endurance.growth(sys.argv[1], int(sys.argv[2])))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
@pytest.mark.parametrize(
    ("name", "count"), [("forwards", 6000), ("shapes", 1000), ("executors", 60), ("profile", 2000)]
)
def test_memory_stays_flat(name, count):
    resident, objects = map(int, scripts.run(SCRIPT, name, count, OMP_NUM_THREADS="1").split())
    assert resident < 4 * 2**20
    assert objects < 400
