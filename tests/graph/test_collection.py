import gc
import sys
import weakref

from glassnet._support.collection import without_collections


class Ring:
    def __init__(self):
        self.next = self


def test_cycles_that_are_dropped_do_not_pile_up():
    size, alive, most = sys.getallocatedblocks() // 20 + 25_000, weakref.WeakSet(), 0
    for _ in range(24):
        with without_collections():
            ring = Ring()
            ring.load = [[] for _ in range(size)]
        alive.add(ring)
        most = max(most, len(alive))
    assert most <= 12
    assert gc.isenabled()


def test_what_the_user_has_frozen_stays_frozen():
    gc.freeze()
    try:
        with without_collections():
            kept = [[] for _ in range(50_000)]
        assert gc.get_freeze_count() > 10_000
        assert any(each is kept for each in gc.get_objects())
    finally:
        gc.unfreeze()
