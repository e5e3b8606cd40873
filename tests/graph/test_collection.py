import gc
import sys
import weakref

from glassnet.graph.collection import without_collections


class Ring:
    def __init__(self):
        self.next = self


def test_cycles_made_without_collections_do_not_pile_up():
    with without_collections():
        first = weakref.ref(Ring())
        kept = [[] for _ in range(50_000)]
    for _ in range(sys.getallocatedblocks() // 50_000 + 2):
        kept.clear()
        with without_collections():
            kept += [[] for _ in range(50_000)]
    assert first() is None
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
